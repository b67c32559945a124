//! MONITOR: a copy of every command, for clients that ask.

use std::fmt::Write;
use std::rc::Rc;

use slotwise_engine::Outcome;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::quoted;

use crate::config::Known;
use crate::session::{Kind, Session, SessionId, Sessions};

#[derive(Default)]
pub struct Monitors(Vec<SessionId>);

impl Monitors {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&mut self, session: &mut Session) {
        if std::mem::take(&mut session.monitoring) {
            self.0.retain(|id| *id != session.id);
        }
    }

    /// MONITOR
    pub fn add(&mut self, session: &mut Session) -> Outcome {
        if !session.may_block() {
            return Err("ERR MONITOR isn't allowed for DENY BLOCKING client".into());
        }
        if !std::mem::replace(&mut session.monitoring, true) {
            self.0.push(session.id);
            session.reply.ok();
        }
        Ok(())
    }

    pub fn show(
        &self,
        sessions: &mut Sessions,
        session: &Session,
        spec: &Spec,
        argv: &[&[u8]],
        micros: i64,
    ) {
        if spec.flags.contains(Flags::ADMIN) {
            return;
        }
        let source = if session.kind == Kind::Internal { "lua".into() } else { session.address() };

        let mut line = format!(
            "{}.{:06} [{} {source}]",
            micros / 1_000_000,
            micros % 1_000_000,
            session.database
        );
        for word in redacted(spec, argv) {
            write!(line, " {}", quoted(word)).expect("writing to a string cannot fail");
        }
        let line = Rc::new(line);
        for &id in &self.0 {
            let line = line.clone();
            sessions.deliver(id, move |monitor| monitor.reply.simple(&*line));
        }
    }
}

/// The command with its passwords hidden.
pub fn redacted<'a>(spec: &Spec, argv: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let follows = |at: usize, distance: usize, words: &[&str]| {
        at > distance
            && words.iter().any(|word| argv[at - distance].eq_ignore_ascii_case(word.as_bytes()))
    };
    let is_secret = |at: usize| match spec.id {
        CommandId::Auth => at > 0,
        CommandId::AclSetuser
        | CommandId::AclGetuser
        | CommandId::AclDeluser
        | CommandId::AclDryrun => at > 1,
        CommandId::Hello => follows(at, 1, &["auth"]) || follows(at, 2, &["auth"]),
        CommandId::Migrate => {
            at > 6 && (follows(at, 1, &["auth", "auth2"]) || follows(at, 2, &["auth2"]))
        }
        CommandId::ConfigSet => {
            let option = || Known::find(str::from_utf8(argv[at - 1]).ok()?);
            at % 2 == 1 && option().is_some_and(Known::is_secret)
        }
        _ => false,
    };
    argv.iter()
        .enumerate()
        .map(|(at, word)| if is_secret(at) { &b"(redacted)"[..] } else { word })
        .collect()
}

#[test]
fn a_secret_option_is_hidden_under_any_of_its_names() {
    let names = "requirepass MasterAuth primaryauth masteruser primaryuser tls-key-file-pass \
                 tls-client-key-file-pass";
    for name in names.split(' ') {
        let request = format!("CONFIG SET timeout 5 {name} hunter2");
        let argv = Vec::from_iter(request.split(' ').map(str::as_bytes));
        let shown = redacted(CommandId::ConfigSet.spec(), &argv).join(&b' ');
        assert_eq!(shown, request.replace("hunter2", "(redacted)").as_bytes(), "{name}");
    }
}
