//! Clients that wait for a key, served in the order in which they came.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use slotwise_engine::db::Expiry;
use slotwise_engine::{Error, Timeout, Wait};
use slotwise_wire::command::Spec;

use crate::acl::Context;
use crate::client::{Client, ClientId, Closing, Suspension};
use crate::dispatch::Refusal;
use crate::node::Node;

/// A blocked command.
pub struct Blocked {
    pub spec: &'static Spec,
    argv: Vec<Vec<u8>>,
    pub wait: Wait,
    was_asking: bool,
}

impl Blocked {
    pub fn argv(&self) -> Vec<&[u8]> {
        self.argv.iter().map(Vec::as_slice).collect()
    }
}

#[derive(Default)]
pub struct Waiters {
    /// For each key, who waits for it and in which database.
    queues: HashMap<Vec<u8>, VecDeque<(usize, ClientId)>>,
    /// Keys that changed while someone waited for them.
    ready: VecDeque<(usize, Vec<u8>)>,
    /// Whose command is being run again; it keeps its place if it blocks once more.
    retrying: Option<ClientId>,
    /// Ready keys whose waiters were held.
    postponed: Vec<(usize, Vec<u8>)>,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.queues.len()
    }

    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    /// True if there were any.
    pub fn resume_postponed(&mut self) -> bool {
        self.ready.extend(self.postponed.drain(..));
        self.has_ready_keys()
    }

    pub fn key_changed(&mut self, database: usize, key: &[u8]) {
        if self.queues.contains_key(key)
            && self.ready.back().is_none_or(|last| (last.0, &last.1[..]) != (database, key))
        {
            self.ready.push_back((database, key.to_vec()));
        }
    }

    pub fn databases_changed(&mut self, affected: impl Fn(usize) -> bool) {
        for (key, queue) in &self.queues {
            let mut databases: Vec<_> =
                queue.iter().map(|(database, _)| *database).filter(|&n| affected(n)).collect();
            databases.dedup();
            self.ready.extend(databases.into_iter().map(|database| (database, key.clone())));
        }
    }

    fn remove(&mut self, id: ClientId, keys: &[Vec<u8>]) {
        for key in keys {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            queue
                .iter()
                .position(|(_, waiter)| *waiter == id)
                .and_then(|place| queue.remove(place));
            if queue.is_empty() {
                self.queues.remove(key);
            }
        }
    }
}

impl Node {
    pub fn block(
        &mut self,
        client: &mut Client,
        spec: &'static Spec,
        argv: &[&[u8]],
        mut wait: Wait,
    ) {
        let argv =
            wait.retry.take().unwrap_or_else(|| argv.iter().map(|word| word.to_vec()).collect());
        if self.waiters.retrying == Some(client.id) {
            client.suspension =
                Some(Suspension::Blocked(Blocked { spec, argv, wait, was_asking: client.asking }));
            return;
        }
        for key in &wait.keys {
            self.waiters
                .queues
                .entry(key.clone())
                .or_default()
                .push_back((client.database, client.id));
        }
        client.tell_router_of_wait(&argv);
        let timeout = match wait.timeout {
            Timeout::Never => None,
            Timeout::At(time) => Some(Duration::from_millis((time - self.db.now).max(0) as u64)),
        };
        client.suspend(
            Suspension::Blocked(Blocked { spec, argv, wait, was_asking: client.asking }),
            timeout,
        );
        self.refresh_interest();
    }

    /// Runs again the commands that waited for keys which have changed. Those may change more.
    pub fn serve_blocked(&mut self) {
        // A replica replays with expired keys visible, but its own clients must not see them.
        let replaying = self.db.expiry == Expiry::Ignore;
        if replaying {
            self.db.expiry = Expiry::Hide;
        }
        while let Some((database, key)) = self.waiters.ready.pop_front() {
            let queue = self.waiters.queues.get(&key).into_iter().flatten();
            let waiting: Vec<_> =
                queue.filter(|(n, _)| *n == database).map(|(_, id)| *id).collect();
            for id in waiting {
                let Some(mut client) = self.clients.check_out(id) else { continue };
                self.retry(&mut client, &key);
                self.clients.check_in(client);
            }
        }
        if replaying {
            self.db.expiry = Expiry::Ignore;
        }
    }

    fn retry(&mut self, client: &mut Client, key: &[u8]) {
        self.db.select(client.database);
        let found = self.db.peek(key).map(|stored| stored.value_type());
        self.db.delete_found_expired();
        let worth_it = |suspension: &mut Suspension| matches!(suspension, Suspension::Blocked(Blocked { wait, .. }) if wait.even_if_gone || found == Some(wait.wanted));
        if client.closing != Closing::No {
            return;
        }
        let Some(Suspension::Blocked(blocked)) = client.suspension.take_if(worth_it) else {
            return;
        };
        let argv = blocked.argv();
        let reply_start = client.reply.bytes.len();
        let routed = match self.route_woken(client, blocked.spec, &argv, blocked.was_asking) {
            Ok(()) => Ok(()),
            Err(Refusal::Error(error)) => Err(error),
            Err(Refusal::Hold) => {
                let ready = (client.database, key.to_vec());
                if !self.waiters.postponed.contains(&ready) {
                    self.waiters.postponed.push(ready);
                }
                (client.asking, client.suspension) = (false, Some(Suspension::Blocked(blocked)));
                return;
            }
        };
        self.waiters.retrying = Some(client.id);
        match routed.and_then(|()| self.authorize(client, blocked.spec, &argv, Context::TopLevel)) {
            // An error is in the reply.
            Ok(()) => _ = self.execute(client, blocked.spec, &argv),
            Err(error) => {
                self.stats.command(blocked.spec.id).rejected += 1;
                self.reply_error(client, &error);
            }
        }
        (self.waiters.retrying, client.asking) = (None, false);
        if client.waits_silently {
            client.reply.bytes.truncate(reply_start);
        }
        self.read_journal();
        if client.suspension.is_none() {
            self.waiters.remove(client.id, &blocked.wait.keys);
            self.refresh_interest();
            (client.offset, client.write_offset) = (self.offset(), self.offset());
            client.resume();
        }
    }

    /// Lets a client go on, without a reply. Returns what it had been waiting for.
    pub fn end_suspension(&mut self, client: &mut Client) -> Option<Suspension> {
        let suspension = client.resume();
        if let Some(Suspension::Blocked(blocked)) = &suspension {
            self.waiters.remove(client.id, &blocked.wait.keys);
            self.refresh_interest();
            self.stats.command(blocked.spec.id).calls += 1;
            self.stats.commands_processed += 1;
        }
        suspension
    }

    /// Gives a suspended client the reply that says that its time is up.
    pub fn time_out(&mut self, client: &mut Client) {
        match self.end_suspension(client) {
            _ if client.waits_silently => {}
            Some(Suspension::Blocked(_)) => client.reply.null_array(),
            Some(Suspension::Awaiting(awaited)) => self.reply_to_wait(client, &awaited),
            Some(Suspension::Held | Suspension::Deferred) | None => {}
        }
    }

    /// Ends a client's wait with an error.
    pub fn interrupt(&mut self, client: &mut Client, error: &Error) {
        if let Some(Suspension::Blocked(blocked)) = self.end_suspension(client) {
            self.stats.command(blocked.spec.id).failed += 1;
        }
        self.stats.count_error(error.text());
        if !client.waits_silently {
            client.reply.error(error.text());
        }
    }

    /// Gives exactly one error to each blocked client for which `verdict` has one.
    pub fn interrupt_blocked(
        &mut self,
        verdict: impl Fn(&Node, &Client, &Blocked) -> Option<Error>,
    ) {
        let interrupted = |client: &Client| match &client.suspension {
            Some(Suspension::Blocked(blocked)) => {
                Some((client.id, verdict(self, client, blocked)?))
            }
            _ => None,
        };
        for (id, error) in self.clients.iter().filter_map(interrupted).collect::<Vec<_>>() {
            if let Some(mut client) = self.clients.check_out(id) {
                self.interrupt(&mut client, &error);
                self.clients.check_in(client);
            }
        }
    }
}
