//! What a connection to a node is set up with, and so what the clients that share it have in common.

use slotwise_transport::security;
use slotwise_wire::colocation::Colocation;

use super::greeting::Greeting;
use crate::call::encode;

/// A node takes ten words from a client that has not logged in yet.
const PREFIXES_WITH_LOGIN: usize = 2;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    /// The router's own password file had that password when the client gave it. Such a client
    /// stays logged in through a rotation, as it would on a node.
    pub follows_file: bool,
    pub is_resp3: bool,
    pub database: usize,
    /// `CLIENT NO-TOUCH`
    pub no_touch: bool,
}

/// That of a new client. It is good only while the default user needs no password.
impl Default for Login {
    fn default() -> Login {
        let (user, password) = (b"default".into(), Vec::new());
        Login { user, password, follows_file: false, is_resp3: false, database: 0, no_touch: false }
    }
}

impl Login {
    pub fn with_credentials(self, user: &[u8], password: &[u8]) -> Login {
        let is_in_file =
            security::current().password.as_ref().is_some_and(|it| it.matches(password));
        let follows_file = user == b"default" && is_in_file;
        Login { user: user.into(), password: password.into(), follows_file, ..self }
    }

    fn version(&self) -> &'static [u8] {
        if self.is_resp3 { b"3" } else { b"2" }
    }

    /// The request that states some of a router's terms.
    pub fn terms(&self, terms: &[&[u8]]) -> Vec<u8> {
        encode(&[&[b"HELLO", self.version(), b"ROUTED"], terms].concat())
    }

    /// Tells the node that we know of all that it has turned away so far.
    pub fn fence(&self) -> Vec<u8> {
        self.terms(&[])
    }

    pub fn select(&self) -> Vec<u8> {
        encode(&["SELECT", &self.database.to_string()])
    }

    /// The same user and protocol, with nothing else set.
    pub fn bare(&self) -> Login {
        Login { database: 0, no_touch: false, ..self.clone() }
    }

    pub(super) fn greeting(&self, colocation: &Colocation) -> Greeting {
        let options: Vec<&[u8]> =
            colocation.prefixes().flat_map(|prefix| [&b"COLOCATE"[..], prefix]).collect();
        let (early, late) = options.split_at(options.len().min(2 * PREFIXES_WITH_LOGIN));
        let security = self.follows_file.then(security::current);
        let present =
            security.as_ref().and_then(|it| Some(it.password.as_ref()?.expose().as_bytes()));
        let hello = |password: &[u8]| {
            let login: &[&[u8]] =
                &[b"HELLO", self.version(), b"AUTH", &self.user, password, b"ROUTED"];
            encode(&[login, early].concat())
        };
        let passwords =
            present.filter(|&it| it != self.password).into_iter().chain([&*self.password]);
        let mut settings = Vec::from_iter((!late.is_empty()).then(|| self.terms(late)));
        settings.extend((self.database != 0).then(|| self.select()));
        settings.extend(self.no_touch.then(|| encode(&["CLIENT", "NO-TOUCH", "ON"])));
        Greeting { hellos: passwords.map(hello).collect(), settings }
    }
}
