//! MONITOR: a copy of every command, for clients that ask.

use std::fmt::Write;
use std::rc::Rc;

use slotwise_engine::Outcome;
use slotwise_wire::command::{CommandId, Flags, Group, Spec};
use slotwise_wire::resp::quoted;

use crate::client::{Client, ClientId, Kind};
use crate::dispatch::Request;
use crate::node::Node;

#[derive(Default)]
pub struct Monitors(Vec<ClientId>);

impl Monitors {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&mut self, client: &mut Client) {
        if std::mem::take(&mut client.monitoring) {
            self.0.retain(|id| *id != client.id);
        }
    }
}

/// MONITOR
pub fn monitor(Request { node, client, .. }: &mut Request) -> Outcome {
    if !client.may_block() {
        return Err("ERR MONITOR isn't allowed for DENY BLOCKING client".into());
    }
    if !std::mem::replace(&mut client.monitoring, true) {
        node.monitors.0.push(client.id);
        client.reply.ok();
    }
    Ok(())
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
            let secrets = [
                "requirepass",
                "masterauth",
                "masteruser",
                "tls-key-file-pass",
                "tls-client-key-file-pass",
            ];
            at % 2 == 1 && follows(at, 1, &secrets)
        }
        _ => false,
    };
    argv.iter()
        .enumerate()
        .map(|(at, word)| if is_secret(at) { &b"(redacted)"[..] } else { word })
        .collect()
}

impl Node {
    /// Shows a script ahead of the commands that it runs. False for any other command.
    pub fn show_before(&mut self, client: &Client, spec: &Spec, argv: &[&[u8]]) -> bool {
        let is_script = spec.group == Group::Scripting && spec.has_keys();
        if is_script {
            self.show(client, spec, argv);
        }
        is_script
    }

    pub fn show(&mut self, client: &Client, spec: &Spec, argv: &[&[u8]]) {
        if spec.flags.contains(Flags::ADMIN) {
            return;
        }
        let source = if client.kind == Kind::Internal { "lua".into() } else { client.address() };
        let micros = self.clock.unix_micros();
        let mut line = format!(
            "{}.{:06} [{} {source}]",
            micros / 1_000_000,
            micros % 1_000_000,
            client.database
        );
        for word in redacted(spec, argv) {
            write!(line, " {}", quoted(word)).expect("writing to a string cannot fail");
        }
        let line = Rc::new(line);
        for &id in &self.monitors.0 {
            let line = line.clone();
            self.clients.deliver(id, move |monitor| monitor.reply.simple(&*line));
        }
    }
}
