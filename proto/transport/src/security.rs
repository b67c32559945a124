//! Who this process is to the rest of its cluster, and whom it lets in.

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use anyhow::{Context, Result, ensure};

use crate::net::Tls;
use slotwise_wire::text;

/// With the cluster secret as its password, this user may do anything on a node. No ACL user can
/// have the name.
pub const INTERNAL_USER: &str = "internal connection";

static CURRENT: LazyLock<RwLock<Arc<Security>>> = LazyLock::new(RwLock::default);

/// A process has one identity, like its user id, so it is set once rather than passed to every call.
#[derive(Clone, Default)]
pub struct Security {
    /// Shared by all processes of the cluster.
    pub secret: Option<Secret>,
    /// Whom `password` belongs to on a node, if not `default`.
    pub user: Option<String>,
    /// What an operator shows to a node, and what a coordinator or a web page asks for.
    pub password: Option<Secret>,
    pub tls: Option<Tls>,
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
    CURRENT.read().unwrap_or_else(PoisonError::into_inner).clone()
}

impl Security {
    pub fn install(self) {
        *CURRENT.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(self);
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
        match &self.password {
            Some(password) if offered.is_some_and(|offered| password.matches(offered)) => Ok(()),
            Some(_) => Err(Denial::Password),
            None if peer.to_canonical().is_loopback() => Ok(()),
            None => Err(Denial::NotLocal),
        }
    }
}

/// Text that cannot be printed by accident.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    const SHORTEST_CLUSTER_SECRET: usize = 16;

    pub fn new(text: impl Into<String>) -> Secret {
        Secret(text.into())
    }

    /// The one line of a file.
    pub fn read(path: &Path) -> Result<Secret> {
        let read = || anyhow::Ok(String::from_utf8(text::read(path)?)?);
        let text = read().with_context(|| format!("cannot read {}", path.display()))?;
        let line = text.trim();
        ensure!(
            line.lines().count() == 1,
            "{} must hold one line, with the secret",
            path.display()
        );
        Ok(Secret::new(line))
    }

    /// Checks that it can travel in a header, and is too long to guess.
    pub fn for_cluster(self) -> Result<Secret> {
        let least = Self::SHORTEST_CLUSTER_SECRET;
        ensure!(
            self.0.len() >= least && self.0.bytes().all(|byte| byte.is_ascii_graphic()),
            "the cluster secret must be at least {least} ASCII characters, without spaces"
        );
        Ok(self)
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        constant_time_eq::constant_time_eq(self.0.as_bytes(), offered)
    }

    pub fn expose(&self) -> &str {
        &self.0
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
    let closed = Security { password: Some(Secret::new("pw")), ..open };
    assert_eq!(closed.admit(near, None), Err(Denial::Password));
    assert_eq!(closed.admit(far, Some(b"pw")), Ok(()));
}
