//! The subcommands of SCRIPT and FUNCTION.

use slotwise_engine::script::{Host, Libraries};
use slotwise_engine::{Args, Db, Error, Outcome};
use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::resp::Reply;

use super::Scripting;
use super::host::Loader;
use crate::clock::Clock;
use crate::session::{Kind, Session};

/// An interpreter to close on another thread, and how many scripts or functions it has.
pub type Garbage = (Box<dyn Send>, usize);

type Install = fn(&mut Libraries, Args, &mut dyn Host, &mut Reply) -> Outcome;

impl Scripting {
    /// SCRIPT LOAD script
    pub fn script_load(&mut self, db: &mut Db, session: &mut Session, args: &mut Args) -> Outcome {
        let (sha, is_new) = self.scripts.borrow_mut().pin(args.bytes()?)?;
        if is_new {
            db.count_change();
        }
        db.record_keyless(args.all());
        session.reply.bulk(sha.0);
        Ok(())
    }

    /// SCRIPT EXISTS sha1...
    pub fn script_exists(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        let mut scripts = self.scripts.borrow_mut();
        session.reply.array(args.len());
        args.rest().iter().for_each(|sha| session.reply.flag(scripts.find(sha).is_some()));
        Ok(())
    }

    /// SCRIPT SHOW sha1
    pub fn script_show(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let scripts = self.scripts.borrow();
        session.reply.bulk(scripts.source(args.bytes()?).ok_or("NOSCRIPT No matching script.")?);
        Ok(())
    }

    /// SCRIPT FLUSH [ASYNC | SYNC]
    pub fn script_flush(
        &mut self,
        db: &mut Db,
        session: &mut Session,
        args: &mut Args,
    ) -> Result<Option<Garbage>, Error> {
        let is_async = flush_mode(args).ok_or("ERR SCRIPT FLUSH only support SYNC|ASYNC option")?;
        let old = self.scripts.take();
        record_change(db, args);
        session.reply.ok();
        let count = old.count();
        Ok(is_async.then(|| (Box::new(old) as _, count)))
    }

    /// SCRIPT KILL and FUNCTION KILL
    pub fn kill(&mut self, spec: &Spec, session: &mut Session) -> Outcome {
        let busy = self.busy.as_mut().ok_or("NOTBUSY No scripts in execution right now.")?;
        if busy.has_written {
            return Err("UNKILLABLE Sorry the script already executed write commands against the \
                    dataset. You can either wait the script termination or kill the server in a \
                    hard way using the SHUTDOWN NOSAVE command."
                .into());
        }
        if busy.is_function != (spec.id == CommandId::FunctionKill) {
            return Err(busy.refusal());
        }
        busy.is_killed = true;
        session.reply.ok();
        Ok(())
    }

    /// FUNCTION LOAD and FUNCTION RESTORE
    pub fn install(
        &mut self,
        db: &mut Db,
        clock: &Clock,
        session: &mut Session,
        args: &mut Args,
        command: Install,
    ) -> Outcome {
        let mut loader =
            Loader { stopwatch: (session.kind == Kind::Normal).then(|| clock.slice()) };
        command(&mut self.libraries.borrow_mut(), *args, &mut loader, &mut session.reply)?;
        record_change(db, args);
        Ok(())
    }

    /// FUNCTION DELETE library
    pub fn function_delete(
        &mut self,
        db: &mut Db,
        session: &mut Session,
        args: &mut Args,
    ) -> Outcome {
        if !self.libraries.borrow_mut().delete(args.bytes()?) {
            return Err("ERR Library not found".into());
        }
        record_change(db, args);
        session.reply.ok();
        Ok(())
    }

    /// FUNCTION FLUSH [ASYNC | SYNC]
    pub fn function_flush(
        &mut self,
        db: &mut Db,
        session: &mut Session,
        args: &mut Args,
    ) -> Result<Option<Garbage>, Error> {
        if args.len() > 1 {
            return Err(args.subcommand_syntax_error());
        }

        let is_async =
            flush_mode(args).ok_or("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")?;
        let old = self.libraries.take();
        record_change(db, args);
        session.reply.ok();
        let count = old.function_count();
        Ok(is_async.then(|| (Box::new(old) as _, count)))
    }

    /// FUNCTION DUMP
    pub fn function_dump(&self, session: &mut Session) -> Outcome {
        session.reply.bulk(self.libraries.borrow().dump());
        Ok(())
    }

    /// FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]
    pub fn function_list(&self, session: &mut Session, args: &mut Args) -> Outcome {
        self.libraries.borrow().list_command(*args, &mut session.reply)
    }

    /// FUNCTION STATS
    pub fn function_stats(&self, clock: &Clock, session: &mut Session) -> Outcome {
        let (reply, libraries) = (&mut session.reply, self.libraries.borrow());
        reply.map(2);
        reply.bulk("running_script");
        match &self.busy {
            None => reply.null(),
            Some(busy) if !busy.is_function => return Err(busy.refusal()),
            Some(busy) => {
                reply.map(3);
                reply.bulk("name");
                reply.bulk(&busy.name);
                reply.bulk("command");
                reply.bulks(&busy.command);
                reply.bulk("duration_ms");
                reply.integer(clock.since(busy.started).as_millis() as i64);
            }
        }
        reply.bulk("engines");
        reply.map(1);
        reply.bulk("LUA");
        reply.map(2);
        reply.bulk("libraries_count");
        reply.count(libraries.iter().len());
        reply.bulk("functions_count");
        reply.count(libraries.function_count());
        Ok(())
    }
}

/// SCRIPT DEBUG YES | SYNC | NO
pub fn debug(session: &mut Session, args: &mut Args) -> Outcome {
    match args.keyword().as_deref() {
        Some(b"NO") => session.reply.ok(),
        Some(b"YES" | b"SYNC") => return Err("ERR Slotwise has no Lua debugger".into()),
        _ => return Err("ERR Use SCRIPT DEBUG YES/SYNC/NO".into()),
    }
    Ok(())
}

/// Whether a flush is to be asynchronous; `None` if the arguments make no sense.
fn flush_mode(args: &mut Args) -> Option<bool> {
    let is_async = args.accept("ASYNC");
    if !is_async {
        args.accept("SYNC");
    }
    args.is_empty().then_some(is_async)
}

fn record_change(db: &mut Db, command: &Args) {
    db.count_change();
    db.record_keyless(command.all());
}
