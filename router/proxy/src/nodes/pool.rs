//! The links that clients with one login may use.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;

use super::{EndpointId, LinkId, Login};
use crate::client::ClientKey;

pub struct Pool {
    pub login: Login,
    /// Set if its links are a single client's.
    pub tracking: Option<Tracked>,
    /// Two places for each endpoint: the second is for reading from it as a replica.
    pub(super) shared: RefCell<Vec<Option<LinkId>>>,
    pub(super) free: RefCell<HashMap<EndpointId, Vec<LinkId>>>,
}

/// What makes the nodes track keys for one client. It has one link to each, for all its calls.
pub struct Tracked {
    /// Who is told of changes. The default is nobody.
    pub client: Cell<ClientKey>,
    /// The `CLIENT TRACKING` with which each link starts.
    pub request: Vec<u8>,
    pub is_broadcast: bool,
}

impl Pool {
    pub fn new(login: Login, tracking: Option<Tracked>) -> Pool {
        Pool { login, tracking, shared: RefCell::default(), free: RefCell::default() }
    }

    pub fn has_link_to(&self, endpoint: EndpointId) -> bool {
        self.shared.borrow().get(endpoint as usize * 2).is_some_and(Option::is_some)
    }

    pub fn shared_links(&self) -> Vec<LinkId> {
        self.shared.borrow().iter().flatten().copied().collect()
    }
}
