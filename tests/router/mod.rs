//! Plain clients, through a router.

mod access;
mod administration;
mod arrays_and_streams;
mod budgets;
mod caching;
mod commands;
mod connections;
mod databases;
mod drain;
mod failover;
mod json;
mod limits;
mod load;
mod resharding;
mod scripts;

use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::support::{Client, Cluster, slotwise, wait_until};

impl Cluster {
    /// A connection to the router that `up` started.
    fn plain(&self) -> Client {
        Client::connect(self.router_port())
    }

    /// The same, once the features that version 0.1 lacks are on.
    fn plain_in(&self, database: usize) -> Client {
        let mut client = self.plain();
        wait_until("the router to have databases", || client.text("SELECT 1") == "OK");
        let mut client = self.plain();
        assert_eq!(client.text(&format!("SELECT {database}")), "OK");
        client
    }

    fn reshard(&self, slots: &str, to_shard: usize, mode: &str) {
        let node = self.primary(to_shard).text("CLUSTER MYID");
        self.operate(&format!("reshard --slots {slots} --to {node} --mode {mode}"));
    }

    /// A second router, which finds the cluster through its first node.
    fn another_router(&self, options: &str) -> Router {
        let (port, entry) = (self.ports.first + 98, format!("127.0.0.1:{}", self.ports.first));
        let mut command = slotwise();
        command.args(["router", "--port", &port.to_string(), "--cluster", &entry]);
        let process =
            command.args(options.split_whitespace()).stdout(Stdio::null()).spawn().unwrap();
        let router = Router { port, process };
        wait_until("the router to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        router
    }
}

struct Router {
    port: u16,
    process: Child,
}

impl Router {
    fn client(&self) -> Client {
        Client::connect(self.port)
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

impl Client {
    /// The words of the reply, in byte order.
    fn sorted(&mut self, command: &str) -> String {
        let reply = self.text(command);
        let mut words: Vec<_> = reply.split(' ').collect();
        words.sort_unstable();
        words.join(" ")
    }

    /// The reply to `EXEC`.
    #[track_caller]
    fn transact(&mut self, commands: &[&str]) -> String {
        assert_eq!(self.text("MULTI"), "OK");
        commands.iter().for_each(|command| assert_eq!(self.text(command), "QUEUED"));
        self.text("EXEC")
    }

    #[track_caller]
    fn await_figure(&mut self, field: &str, value: u64) {
        wait_until(&format!("{field} to be {value}"), || self.figure(field) == value);
    }

    /// The next cursor, and the keys.
    fn scan(&mut self, cursor: &str, options: &str) -> (String, Vec<String>) {
        let reply = self.text(&format!("SCAN {cursor} {options}"));
        let mut words = reply.split_whitespace().map(String::from);
        let next = words.next().filter(|next| next.parse::<u64>().is_ok_and(|it| it < 1 << 53));
        (next.unwrap_or_else(|| panic!("{reply}")), words.collect())
    }

    fn scan_all(&mut self, options: &str) -> Vec<String> {
        let (mut cursor, mut keys) = self.scan("0", options);
        while cursor != "0" {
            let (next, found) = self.scan(&cursor, options);
            cursor = next;
            keys.extend(found);
        }
        keys.sort();
        keys
    }
}
