//! The address from which this process makes its connections.

use std::net::IpAddr;
use std::sync::{PoisonError, RwLock};

/// A drill gives each of its processes an address to connect from, to tell their traffic apart.
pub const SOURCE_VARIABLE: &str = "SLOTWISE_SOURCE_ADDRESS";

static CHOSEN: RwLock<Option<IpAddr>> = RwLock::new(None);

/// For connections that are made from now on.
pub fn set_source(address: Option<IpAddr>) {
    *CHOSEN.write().unwrap_or_else(PoisonError::into_inner) = address;
}

/// `None` leaves it to the kernel.
pub(super) fn source() -> Option<IpAddr> {
    let chosen = *CHOSEN.read().unwrap_or_else(PoisonError::into_inner);
    chosen.or_else(|| std::env::var(SOURCE_VARIABLE).ok()?.parse().ok())
}
