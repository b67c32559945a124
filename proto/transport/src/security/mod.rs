//! Who this process is to the rest of its cluster, and whom it lets in.

mod reload;
mod secret;

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use tokio::sync::watch;

pub use reload::follow_files;
pub use secret::Secret;

use crate::net::Tls;

/// With the cluster secret as its password, this user may do anything on a node. No ACL user can
/// have the name.
pub const INTERNAL_USER: &str = "internal connection";

static CURRENT: LazyLock<watch::Sender<Arc<Security>>> = LazyLock::new(watch::Sender::default);

/// A process has one identity, like its user id, so it is set once rather than passed to every call.
#[derive(Clone, Default)]
pub struct Security {
    /// Shared by all processes of the cluster.
    pub secret: Option<Secret>,
    /// Whom `password` belongs to on a node, if not `default`.
    pub user: Option<String>,
    /// What an operator shows to a node, and what a coordinator or a web page asks for.
    pub password: Option<Secret>,
    /// Protected mode is off, so other machines are admitted while there is no password.
    pub is_unprotected: bool,
    pub tls: Option<Tls>,
    /// A node may speak TLS to its clients alone.
    pub tls_for_clients: Option<Tls>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("the password is missing or wrong")]
    Password,
    #[error(
        "this process has no password, so it serves only its own machine; start it with --password-file"
    )]
    NotLocal,
}

pub fn current() -> Arc<Security> {
    CURRENT.borrow().clone()
}

pub fn update(change: impl FnOnce(&mut Security)) {
    CURRENT.send_modify(|security| change(Arc::make_mut(security)));
}

/// Tells of each new password or secret from now on.
pub fn changes() -> watch::Receiver<Arc<Security>> {
    CURRENT.subscribe()
}

impl Security {
    pub fn install(self) {
        CURRENT.send_replace(Arc::new(self));
    }

    pub fn any_tls(&self) -> Option<&Tls> {
        self.tls.as_ref().or(self.tls_for_clients.as_ref())
    }

    /// When this process took the present contents of each kind of file.
    pub(crate) fn load_times(&self) -> impl Iterator<Item = (&'static str, SystemTime)> {
        let time =
            |it: &Option<Secret>| it.as_ref().filter(|it| it.file().is_some()).map(|it| it.loaded);
        let tls = self.any_tls().map(Tls::load_time);
        let times =
            [("password", time(&self.password)), ("secret", time(&self.secret)), ("tls", tls)];
        times.into_iter().filter_map(|(kind, time)| Some((kind, time?)))
    }

    /// The command with which this process's own connections to nodes begin.
    pub fn login(&self) -> Option<[&[u8]; 3]> {
        let (user, password) = match (&self.secret, &self.password) {
            (Some(secret), _) => (INTERNAL_USER, secret),
            (None, password) => (self.user.as_deref().unwrap_or("default"), password.as_ref()?),
        };
        Some([b"AUTH", user.as_bytes(), password.expose().as_bytes()])
    }

    /// For the ports that have no users of their own.
    pub fn admit(&self, peer: IpAddr, offered: Option<&[u8]>) -> Result<(), Denial> {
        self.admit_caller(peer.to_canonical().is_loopback(), offered)
    }

    pub(crate) fn admit_caller(
        &self,
        is_local: bool,
        offered: Option<&[u8]>,
    ) -> Result<(), Denial> {
        match &self.password {
            Some(password) if offered.is_some_and(|offered| password.matches(offered)) => Ok(()),
            Some(_) => Err(Denial::Password),
            None if self.is_unprotected || is_local => Ok(()),
            None => Err(Denial::NotLocal),
        }
    }
}

#[test]
fn without_a_password_only_loopback_is_admitted() {
    let [near, mapped, far] =
        ["127.0.0.2", "::ffff:127.0.0.1", "192.0.2.1"].map(|ip| ip.parse().unwrap());
    let open = Security::default();
    assert_eq!(
        [near, mapped, far].map(|ip| open.admit(ip, Some(b""))),
        [Ok(()), Ok(()), Err(Denial::NotLocal)]
    );
    let open = Security { is_unprotected: true, ..open };
    assert_eq!(open.admit(far, None), Ok(()));
    let closed = Security { password: Some(Secret::new("pw")), ..open };
    assert_eq!(closed.admit(near, None), Err(Denial::Password));
    assert_eq!(closed.admit(far, Some(b"pw")), Ok(()));
}
