//! Lets one operator at a time recover a lost group, since two would found two groups.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use slotwise_topology::Address;

const TERM: Duration = Duration::from_secs(20);

/// It outlives the group, as nothing else in the process does.
static CLAIM: Mutex<Option<(Address, Instant)>> = Mutex::new(None);

/// A recovery is known by the first coordinator of its new group. The error is that of another.
pub fn claim(first: Address) -> Result<(), Address> {
    let mut claim = CLAIM.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((other, _)) = claim.as_ref().filter(|(it, at)| *it != first && at.elapsed() < TERM)
    {
        return Err(other.clone());
    }
    *claim = Some((first, Instant::now()));
    Ok(())
}
