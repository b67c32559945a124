//! The router's side that faces the nodes: who serves what, and the links to them.

mod connection;
mod greeting;
mod link;
mod login;
mod map;
mod pool;

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use slotmap::SlotMap;
use slotwise_topology::{Address, Topology};
use slotwise_wire::colocation::Colocation;
use slotwise_wire::resp::routed::Limits;
use tokio::sync::mpsc;
use tokio::task::spawn_local;

pub use connection::Connection;
pub use greeting::Fault;
pub use link::{CallId, Link, ReplyTimeout, Use};
pub use login::Login;
pub use map::{EndpointId, Map};
pub use pool::{Pool, Tracked};

use crate::call::{Target, encode};
use crate::router::Router;
use crate::{Options, prefixes};

const PROBE_INTERVAL: Duration = Duration::from_millis(20);
/// A node that has lost its shard and is alive answers what it holds within this time.
const RETIRED_PATIENCE: Duration = Duration::from_millis(50);
const IDLE_LIFE: Duration = Duration::from_secs(30);
/// With more links than this, those that nobody uses do not get to idle for long.
const MANY_LINKS: usize = 1024;
/// How often a link that only waits for invalidations makes sure that its node is there.
const HEARTBEAT: Duration = Duration::from_secs(5);

slotmap::new_key_type! { pub struct LinkId; }

/// Why a call cannot be sent.
pub enum Unavailable {
    ForNow,
    /// It has been so for longer than the hold timeout, and waiting is not worth it.
    ForLong,
}

pub struct Nodes {
    pub map: Map,
    pub links: SlotMap<LinkId, Link>,
    /// Rises whenever a new call could overtake an earlier one for the same key. A client whose
    /// calls are from an earlier generation waits for their replies before it makes more.
    pub generation: u64,
    /// As of the start of the running turn.
    pub now: Instant,
    /// As a node last stated them.
    pub limits: Limits,
    pub colocation: Colocation,
    pools: HashMap<Login, Weak<Pool>>,
    /// The index of the route that [`Target::Any`] tries first.
    preferred_route: usize,
    pubsub_node: Option<EndpointId>,
    suspects: mpsc::Sender<Address>,
    options: Rc<Options>,
    router: Weak<RefCell<Router>>,
}

impl Nodes {
    pub fn new(
        router: Weak<RefCell<Router>>,
        options: Rc<Options>,
        suspects: mpsc::Sender<Address>,
    ) -> Nodes {
        Nodes {
            map: Map::new(),
            links: SlotMap::default(),
            generation: 0,
            now: Instant::now(),
            limits: Limits { argument: 512 << 20, request: u64::MAX, ..Limits::default() },
            colocation: prefixes::in_force(&options, &Topology::default()),
            pools: HashMap::default(),
            preferred_route: 0,
            pubsub_node: None,
            suspects,
            options,
            router,
        }
    }

    pub fn adopt(&mut self, topology: Arc<Topology>) {
        self.now = Instant::now();
        self.generation += 1;
        let colocation = prefixes::in_force(&self.options, &topology);
        if std::mem::replace(&mut self.colocation, colocation) != self.colocation {
            // Their greetings have named the old prefixes.
            self.links.values_mut().for_each(Link::spend);
        }
        let had_new_terms = self.map.has_new_terms;
        let lapsed = self.map.adopt(topology, self.now);
        for (id, link) in &mut self.links {
            if self.map.has_new_terms && !had_new_terms {
                link.ask_for_notices(self.now);
            }
            if lapsed.contains(&link.endpoint) {
                retire(id, link);
                link.quiet_since = self.now;
            } else if link.pool.tracking.is_some() && !self.map.is_primary(link.endpoint) {
                // A replica hears of changes late, or not at all.
                link.spend();
            }
        }
    }

    pub fn pool(&mut self, login: Login) -> Rc<Pool> {
        if let Some(pool) = self.pools.get(&login).and_then(Weak::upgrade) {
            return pool;
        }
        let pool = Rc::new(Pool::new(login, None));
        self.pools.insert(pool.login.clone(), Rc::downgrade(&pool));
        pool
    }

    /// The node to which a call goes now.
    #[inline]
    pub fn resolve(&mut self, target: Target) -> Result<EndpointId, Unavailable> {
        match target {
            Target::Slot(slot) => {
                self.map.owner(slot).map(|it| it.primary).ok_or(Unavailable::ForNow)
            }
            Target::Shard(id) => {
                self.map.route(id).map(|it| it.primary).ok_or(Unavailable::ForLong)
            }
            Target::Node(id) if self.map.endpoint(id).is_down => Err(Unavailable::ForLong),
            Target::Node(id) => Ok(id),
            Target::Any => self.healthy_primary(self.preferred_route),
            Target::PubSub => {
                if self.pubsub_node.is_none_or(|id| !self.map.endpoint(id).is_healthy()) {
                    let pubsub_node = Some(self.healthy_primary(0)?);
                    self.generation += u64::from(
                        std::mem::replace(&mut self.pubsub_node, pubsub_node) != pubsub_node,
                    );
                }
                self.pubsub_node.ok_or(Unavailable::ForNow)
            }
        }
    }

    /// The first from `start` on. If none is healthy, trying one may show that it has recovered.
    fn healthy_primary(&self, start: usize) -> Result<EndpointId, Unavailable> {
        let routes = &self.map.routes;
        let mut primaries = (0..routes.len()).map(|at| routes[(start + at) % routes.len()].primary);
        let healthy = primaries.find(|&id| self.map.endpoint(id).is_healthy());
        healthy.or_else(|| Some(fastrand::choice(routes)?.primary)).ok_or(Unavailable::ForNow)
    }

    #[inline]
    pub fn shared_link(
        &mut self,
        pool: &Rc<Pool>,
        endpoint: EndpointId,
        as_replica: bool,
    ) -> Result<LinkId, Unavailable> {
        let place = endpoint as usize * 2 + usize::from(as_replica);
        let known = pool.shared.borrow().get(place).copied().flatten();
        match known {
            Some(id)
                if self.map.endpoint(endpoint).fenced_since.is_none()
                    && self.links[id].is_open() =>
            {
                Ok(id)
            }
            _ => {
                self.require_reachable(pool, endpoint)?;
                Ok(known.unwrap_or_else(|| self.open_shared(pool, place)))
            }
        }
    }

    #[cold]
    fn open_shared(&mut self, pool: &Rc<Pool>, place: usize) -> LinkId {
        let id = self.open(pool, (place / 2) as EndpointId, Use::Shared(place));
        let mut shared = pool.shared.borrow_mut();
        shared.resize(self.map.endpoints.len() * 2, None);
        shared[place] = Some(id);
        if place % 2 == 1 {
            self.links[id].carry(CallId::default(), &encode(&["READONLY"]), 0, self.now);
        }
        id
    }

    /// A link that no other client uses meanwhile.
    pub fn own_link(
        &mut self,
        pool: &Rc<Pool>,
        endpoint: EndpointId,
        usage: Use,
    ) -> Result<LinkId, Unavailable> {
        self.require_reachable(pool, endpoint)?;
        let free = pool.free.borrow_mut().get_mut(&endpoint).and_then(Vec::pop);
        let id = free.unwrap_or_else(|| self.open(pool, endpoint, usage));
        self.links[id].usage = usage;
        Ok(id)
    }

    /// Ends the watches on a kept link, which is then free for others, or on a tracking client's.
    pub fn give_back(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(id).filter(|link| link.may_watch()) {
            link.carry(CallId::default(), &encode(&["UNWATCH"]), 0, self.now);
            if link.usage == Use::Kept {
                link.usage = Use::Lent;
            }
        }
    }

    pub fn close(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(id) {
            retire(id, link);
            link.abandon();
        }
    }

    fn free(&mut self, id: LinkId) {
        let link = &mut self.links[id];
        (link.usage, link.reply_timeout) = (Use::Free, ReplyTimeout::Usual);
        link.pool.free.borrow_mut().entry(link.endpoint).or_default().push(id);
    }

    /// While a node is out of reach, one link at a time tries it, and calls wait for that.
    pub fn require_reachable(
        &mut self,
        pool: &Rc<Pool>,
        id: EndpointId,
    ) -> Result<(), Unavailable> {
        let endpoint = &mut self.map.endpoints[id as usize];
        let Some(since) = endpoint.failing_since.or(endpoint.fenced_since) else { return Ok(()) };
        if endpoint.failing_since.is_some() && self.now >= endpoint.next_probe {
            endpoint.next_probe = self.now + Duration::from_secs(1);
            let pool = self.pool(pool.login.clone());
            self.open(&pool, id, Use::Retired);
        }
        self.refresh_topology(id);
        match self.now - since > self.options.hold_timeout {
            true => Err(Unavailable::ForLong),
            false => Err(Unavailable::ForNow),
        }
    }

    pub fn dial(&self, id: EndpointId, login: &Login, tracking: Option<&Tracked>) -> Connection {
        let (mut greeting, endpoint) = (login.greeting(&self.colocation), self.map.endpoint(id));
        greeting.settings.extend(tracking.map(|it| it.request.clone()));
        Connection::dial(endpoint.address.clone(), endpoint.process.node, greeting)
    }

    fn open(&mut self, pool: &Rc<Pool>, endpoint: EndpointId, usage: Use) -> LinkId {
        let connection = self.dial(endpoint, &pool.login, pool.tracking.as_ref());
        let id =
            self.links.insert(Link::new(connection, endpoint, Rc::clone(pool), usage, self.now));
        if self.map.has_new_terms {
            // Its first calls leave before the node can say so.
            let is_wanted =
                self.links.values().any(|it| it.endpoint == endpoint && it.wants_senders);
            self.links[id].wants_senders = is_wanted;
            self.links[id].ask_for_notices(self.now);
        }
        let router = self.router.upgrade().expect("the router owns its nodes");
        spawn_local(poll_fn(move |cx| router.borrow_mut().poll_link(id, cx)));
        id
    }

    fn remove(&mut self, id: LinkId, fault: &Fault) -> Link {
        let mut link = self.links.remove(id).expect("only its own task removes a link");
        retire(id, &mut link);
        self.note_fault(link.endpoint, fault);
        link
    }

    pub fn note_fault(&mut self, id: EndpointId, fault: &Fault) {
        let endpoint = &mut self.map.endpoints[id as usize];
        match fault {
            Fault::Unreachable | Fault::Misaddressed => {
                if endpoint.failing_since.is_none() {
                    tracing::warn!("cannot reach {}: {fault}", endpoint.address);
                }
                endpoint.failing_since.get_or_insert(self.now);
                endpoint.next_probe = self.now + PROBE_INTERVAL;
            }
            Fault::Denied(_) => endpoint.failing_since = None,
            Fault::Closed => {}
        }
    }

    /// Has the topology checked, starting with this node.
    pub fn refresh_topology(&self, endpoint: EndpointId) {
        if let Ok(place) = self.suspects.try_reserve() {
            place.send(self.map.endpoint(endpoint).address.clone());
        }
    }

    /// Closes the links that have been silent or unused for too long.
    pub fn check_links(&mut self) {
        let paused = std::mem::replace(&mut self.now, Instant::now()).elapsed();
        let idle_life = if self.links.len() > MANY_LINKS { IDLE_LIFE / 30 } else { IDLE_LIFE };
        self.pools.retain(|_, pool| pool.strong_count() > 0);
        // If we were stopped ourselves, the replies may be there and unread.
        if paused > RETIRED_PATIENCE * 4 {
            return;
        }
        for (id, link) in &mut self.links {
            let (limit, is_its_fault) = match (link.usage, link.reply_timeout) {
                (Use::Retired, _) if link.is_idle() && !link.is_open() => continue,
                (Use::Retired, _) => (RETIRED_PATIENCE, false),
                (Use::Kept, _) if link.is_idle() => continue,
                _ if link.is_idle() && link.pool.tracking.is_some() => {
                    if self.now - link.quiet_since > HEARTBEAT {
                        link.reply_timeout = ReplyTimeout::Usual;
                        link.carry(CallId::default(), &link.pool.login.fence(), 0, self.now);
                    }
                    continue;
                }
                _ if link.is_idle() => (idle_life, false),
                (_, ReplyTimeout::Usual) => (self.options.hold_timeout, true),
                (_, ReplyTimeout::Brief(limit)) => (limit, false),
                (_, ReplyTimeout::Endless) => continue,
            };
            if self.now - link.quiet_since <= limit {
                continue;
            }
            if is_its_fault {
                let endpoint = &mut self.map.endpoints[link.endpoint as usize];
                tracing::warn!("{} has not answered for {limit:?}", endpoint.address);
                endpoint.failing_since.get_or_insert(link.quiet_since);
            }
            if !link.is_idle() {
                let route = self.map.routes.iter().position(|route| route.primary == link.endpoint);
                self.preferred_route = route.map_or(self.preferred_route, |at| at + 1);
                self.generation += 1;
            }
            retire(id, link);
            link.abandon();
        }
    }
}

/// Takes a link out of its pool.
fn retire(id: LinkId, link: &mut Link) {
    match std::mem::replace(&mut link.usage, Use::Retired) {
        Use::Shared(place) => link.pool.shared.borrow_mut()[place] = None,
        Use::Free => {
            let mut free = link.pool.free.borrow_mut();
            free.entry(link.endpoint).or_default().retain(|&other| other != id);
        }
        Use::Lent | Use::Kept | Use::Retired => {}
    }
}
