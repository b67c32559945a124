//! The `FUNCTION` subcommands that need nothing but the libraries.

use slotwise_wire::glob;
use slotwise_wire::resp::Reply;

use super::{Function, Host, Libraries, OnConflict};
use crate::codec::format::opcode;
use crate::rdb::{Source, payload, write};
use crate::{Args, Error, Outcome};

impl Libraries {
    /// FUNCTION LOAD [REPLACE] code
    pub fn load_command(
        &mut self,
        mut args: Args,
        host: &mut dyn Host,
        reply: &mut Reply,
    ) -> Outcome {
        let mut on_conflict = OnConflict::Fail;
        while args.len() > 1 {
            if !args.accept("REPLACE") {
                return Err(format!("ERR Unknown option given: {}", args.text()?).into());
            }
            on_conflict = OnConflict::Replace;
        }
        let source = args.bytes()?;
        if let Some(name) = self.installed_name(source).filter(|_| on_conflict == OnConflict::Fail)
        {
            return Err(format!("ERR Library '{name}' already exists").into());
        }
        self.load(&[source], on_conflict, host)?.iter().for_each(|name| reply.bulk(name));
        Ok(())
    }

    /// FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]
    pub fn list_command(&self, mut args: Args, reply: &mut Reply) -> Outcome {
        let (mut pattern, mut with_code) = (None, false);
        while let Some(word) = args.keyword() {
            match &*word {
                b"WITHCODE" if !with_code => with_code = true,
                b"LIBRARYNAME" if pattern.is_none() => {
                    pattern =
                        Some(args.optional().ok_or("ERR library name argument was not given")?);
                }
                _ => return Err(format!("ERR Unknown argument {word}").into()),
            }
        }
        let wanted =
            |name: &str| glob::matches_ignoring_case(pattern.unwrap_or(b"*"), name.as_bytes());
        let libraries: Vec<_> = self.iter().filter(|library| wanted(&library.name)).collect();
        reply.array(libraries.len());
        for library in libraries {
            reply.map(3 + usize::from(with_code));
            for word in ["library_name", &library.name, "engine", "LUA", "functions"] {
                reply.bulk(word);
            }
            reply.array(library.functions.len());
            library.functions.iter().for_each(|function| describe(function, reply));
            if with_code {
                reply.bulk("library_code");
                reply.bulk(&library.source);
            }
        }
        Ok(())
    }

    /// Writes the libraries as a snapshot holds them.
    pub fn save(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|library| write::function(out, &library.source));
    }

    /// What FUNCTION DUMP gives.
    pub fn dump(&self) -> Vec<u8> {
        let mut dump = Vec::new();
        self.save(&mut dump);
        payload::seal(&mut dump, crate::rdb::Version::Plain);
        dump
    }

    /// FUNCTION RESTORE payload [FLUSH | APPEND | REPLACE]
    pub fn restore_command(
        &mut self,
        mut args: Args,
        host: &mut dyn Host,
        reply: &mut Reply,
    ) -> Outcome {
        let (dump, policy) = (args.bytes()?, args.keyword());
        args.finish().map_err(|_| args.subcommand_syntax_error())?;
        match policy.as_deref() {
            None | Some(b"APPEND") => self.load(&sources_in(dump)?, OnConflict::Fail, host)?,
            Some(b"REPLACE") => self.load(&sources_in(dump)?, OnConflict::Replace, host)?,
            Some(b"FLUSH") => {
                let mut fresh = Libraries::default();
                let names = fresh.load(&sources_in(dump)?, OnConflict::Fail, host)?;
                *self = fresh;
                names
            }
            Some(_) => {
                return Err(
                    "ERR Wrong restore policy given, value should be either FLUSH, APPEND \
                            or REPLACE."
                        .into(),
                );
            }
        };
        reply.ok();
        Ok(())
    }
}

fn describe(function: &Function, reply: &mut Reply) {
    reply.map(3);
    ["name", &function.name, "description"].iter().for_each(|word| reply.bulk(word));
    reply.optional_bulk(function.description.as_ref());
    reply.bulk("flags");
    let flags: Vec<_> = function.callable.flags.unwrap_or_default().names().collect();
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.simple(flag));
}

fn sources_in(dump: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let (body, _) = payload::open(dump).or(Err(Error::BAD_PAYLOAD))?;
    let (mut source, mut sources) = (Source::new(body), Vec::new());
    while source.offset() < body.len() as u64 {
        if source.byte().ok() != Some(opcode::FUNCTION) {
            return Err("ERR given type is not a function".into());
        }
        sources.push(source.string().or(Err("ERR Failed loading library payload"))?);
    }
    Ok(sources)
}
