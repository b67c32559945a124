//! All connected clients. One that is running is checked out, so that its command can have both
//! it and the rest of the node.

use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;

use slotwise_transport::net::Listener;

use super::{Client, ClientId, Closing, Kind, Suspension};
use crate::config::Config;
use crate::node::Node;

type Errand = Box<dyn FnOnce(&mut Client)>;

#[derive(Default)]
pub struct Clients {
    /// `None` while checked out.
    all: BTreeMap<ClientId, Option<Box<Client>>>,
    last_id: u64,
    /// Whose command or reply waits for the node's state to change.
    held: Vec<ClientId>,
    /// For clients that were checked out at the time.
    errands: Vec<(ClientId, Errand)>,
    /// Every connection reads into this, so an idle one needs no buffer of its own.
    pub read_buffer: Vec<u8>,
    pub reply_buffer: Vec<u8>,
    pub listeners: Vec<Rc<Listener>>,
}

impl Clients {
    pub fn next_id(&mut self) -> ClientId {
        self.last_id += 1;
        ClientId(self.last_id)
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn contains(&self, id: ClientId) -> bool {
        self.all.contains_key(&id)
    }

    #[inline]
    pub fn check_out(&mut self, id: ClientId) -> Option<Box<Client>> {
        self.all.get_mut(&id)?.take()
    }

    /// Adds a new client, or returns one that was checked out.
    #[inline]
    pub fn check_in(&mut self, mut client: Box<Client>) {
        self.run_errands(&mut client);
        self.all.insert(client.id, Some(client));
    }

    /// `None` also for a client that is checked out.
    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.all.get_mut(&id)?.as_deref_mut()
    }

    /// Those that are not checked out.
    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.all.values().filter_map(Option::as_deref)
    }

    /// Those that are not checked out.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Client> {
        self.all.values_mut().filter_map(Option::as_deref_mut)
    }

    /// Applies `errand` to a client now or, if it is running, right after its command's reply.
    pub fn deliver(&mut self, id: ClientId, errand: impl FnOnce(&mut Client) + 'static) {
        match self.all.get_mut(&id) {
            Some(Some(client)) => {
                errand(client);
                client.waker.wake_by_ref();
            }
            Some(None) => self.errands.push((id, Box::new(errand))),
            None => {}
        }
    }

    pub fn deliver_to_all(&mut self, errand: impl Fn(&mut Client) + Clone + 'static) {
        for (id, client) in &mut self.all {
            match client {
                Some(client) => errand(client),
                None => self.errands.push((*id, Box::new(errand.clone()))),
            }
        }
    }

    #[inline]
    pub fn run_errands(&mut self, client: &mut Client) {
        if !self.errands.is_empty() {
            let id = client.id;
            self.errands.extract_if(.., |(to, _)| *to == id).for_each(|(_, errand)| errand(client));
            client.waker.wake_by_ref();
        }
    }

    pub fn hold(&mut self, id: ClientId) {
        self.held.push(id);
    }

    /// Lets every held command and reply try again.
    pub fn wake_held(&mut self) {
        for id in mem::take(&mut self.held) {
            self.deliver(id, |client| {
                client.suspension.take_if(|suspension| matches!(suspension, Suspension::Held));
            });
        }
    }
}

impl Client {
    /// Keeps one command from building a reply that is far past the hard limit.
    #[inline]
    pub fn limit_output(&mut self, config: &Config) {
        let hard = config.client_output_buffer_limit[self.output_class()].hard as usize;
        let is_limited = hard > 0 && self.kind == Kind::Normal;
        self.reply.set_limit(if is_limited { self.sent.saturating_add(hard) } else { usize::MAX });
    }

    #[inline]
    fn output_class(&self) -> usize {
        match self.kind {
            Kind::Replica => 1,
            // A monitor's output, like a subscriber's, is not paced by its own requests.
            _ if !self.subscribed.is_empty() || self.monitoring => 2,
            _ => 0,
        }
    }

    /// Closes a client that has more output waiting than its class allows. True if it did.
    pub fn enforce_output_limit(&mut self, config: &Config, also_waiting: usize) -> bool {
        let class = self.output_class();
        let (limit, waiting) =
            (config.client_output_buffer_limit[class], (self.unsent() + also_waiting) as u64);
        // A replica that resumes is given all that it has missed at once.
        let resumable = if self.kind == Kind::Replica { config.repl_backlog_size } else { 0 };
        let above_hard = limit.hard > 0 && waiting >= limit.hard.max(resumable as u64);
        let above_soft = limit.soft > 0 && waiting >= limit.soft;
        let since = self.above_soft_limit_since.take();
        self.above_soft_limit_since =
            above_soft.then(|| since.unwrap_or_else(crate::clock::Moment::now));
        let too_long = self
            .above_soft_limit_since
            .is_some_and(|since| since.elapsed().as_secs() > limit.soft_seconds);
        let exceeded = (too_long || above_hard) && self.closing != Closing::Now;
        if exceeded {
            tracing::warn!(
                client = self.address(),
                waiting,
                "closing a client past client-output-buffer-limit"
            );
            self.close(Closing::Now);
        }
        exceeded
    }
}

impl Node {
    /// Part of its output has been dropped, so the rest would make no sense.
    #[inline]
    pub fn close_if_overflowed(&mut self, client: &mut Client) {
        if client.reply.has_overflowed() {
            tracing::warn!(
                client = client.address(),
                "closing a client past client-output-buffer-limit"
            );
            self.stats.output_limit_disconnections += 1;
            (client.reply, client.sent) = Default::default();
            client.close(Closing::Now);
        }
    }
    /// Forgets a checked-out client and everything that refers to it.
    pub fn remove_client(&mut self, mut client: Box<Client>) {
        self.end_suspension(&mut client);
        self.reset_client(&mut client);
        self.replication.forget_client(client.id);
        self.clients.run_errands(&mut client);
        self.clients.all.remove(&client.id);
    }

    /// Ends a client's transaction, watches, subscriptions, tracking and monitoring.
    pub fn reset_client(&mut self, client: &mut Client) {
        client.transaction = None;
        self.unwatch(client);
        self.unsubscribe_from_all(client);
        self.stop_tracking(client);
        self.monitors.remove(client);
    }

    /// Closes idle clients and those past their output limits, and frees unused buffers.
    pub fn tend_clients(&mut self) {
        let (now, timeout) = (self.clock.moment, self.config.timeout);
        for client in self.clients.iter_mut() {
            let idle = now.since(client.last_active).as_secs();
            let waits =
                client.suspension.is_some() || !client.subscribed.is_empty() || client.monitoring;
            if timeout > 0 && idle > timeout && client.kind == Kind::Normal && !waits {
                client.close(Closing::Now);
            }
            if client.unsent() > 0 {
                self.stats.output_limit_disconnections +=
                    u64::from(client.enforce_output_limit(&self.config, 0));
            } else if idle >= 2 {
                client.reply.bytes.shrink_to_fit();
                client.input.shrink_to_fit();
            }
        }
    }
}
