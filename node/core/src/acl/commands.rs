//! The subcommands of ACL that only look.

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::{self, ResolveError};
use slotwise_wire::resp::Reply;

use super::Acl;
use crate::session::Session;
use crate::user::{Selector, User};

impl Acl {
    /// ACL GETUSER name
    pub fn get_user(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let reply = &mut session.reply;
        let Some(user) = self.user(args.bytes()?) else {
            reply.null();
            return Ok(());
        };
        // Only where it matters, so that other users look as they do on Redis.
        let shows_databases = user.limits_databases();
        let permissions = |reply: &mut Reply, selector: &Selector| {
            let rules = [selector.command_rules(), selector.key_rules(), selector.channel_rules()];
            for (name, rules) in ["commands", "keys", "channels"].iter().zip(rules) {
                reply.bulk(name);
                reply.bulk(rules.join(&b' '));
            }
            if shows_databases {
                reply.bulk("databases");
                reply.bulk(
                    Some(selector.database_rule())
                        .filter(|it| it != b"resetdbs")
                        .unwrap_or_default(),
                );
            }
        };
        reply.map(6 + usize::from(shows_databases));
        reply.bulk("flags");
        reply.set(user.flags().len());
        user.flags().iter().for_each(|flag| reply.bulk(flag));
        reply.bulk("passwords");
        reply.bulks(user.password_hashes());
        permissions(reply, &user.selectors[0]);
        reply.bulk("selectors");
        reply.array(user.selectors.len() - 1);
        for selector in &user.selectors[1..] {
            reply.map(3 + usize::from(shows_databases));
            permissions(reply, selector);
        }
        Ok(())
    }

    /// ACL LIST
    pub fn list(&self, session: &mut Session) -> Outcome {
        let line = |user: &User| [&b"user"[..], &user.name, &user.rules().join(&b' ')].join(&b' ');
        session.reply.bulks(self.users().map(line));
        Ok(())
    }

    /// ACL USERS
    pub fn user_names(&self, session: &mut Session) -> Outcome {
        session.reply.bulks(self.users().map(|user| &user.name));
        Ok(())
    }

    /// ACL DRYRUN name command [argument...]
    pub fn dry_run(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let (name, argv) = (args.bytes()?, args.rest());
        let missing =
            |what, name| format!("ERR {what} '{:.128}' not found", String::from_utf8_lossy(name));
        let user = self.user(name).ok_or_else(|| missing("User", name))?;
        let spec = command::resolve(argv).map_err(|error| match error {
            ResolveError::Unknown(_) => missing("Command", argv[0]).into(),
            ResolveError::WrongArity(spec) => Error::arity(spec.name),
        })?;
        match user.check(Some(session.database), spec, argv) {
            Ok(()) => session.reply.ok(),
            Err(denial) => session.reply.bulk(denial.explain(&user.name, spec, argv)),
        }
        Ok(())
    }

    /// ACL LOG [count | RESET]
    pub fn show_log(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        self.log.answer(args, &mut session.reply)
    }
}
