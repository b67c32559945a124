//! Runs that a seed repeats exactly, for simulations and tests.

use std::cell::Cell;

thread_local! {
    static IS_REPEATABLE: Cell<bool> = const { Cell::new(false) };
}

/// Makes all that the collections do on this thread, from now on, follow from `seed`: their hash
/// functions, their orders and their random choices. They also start no thread.
///
/// Hash functions are no longer secret then, so a client could choose keys that collide. A node
/// that serves real clients must never call this.
pub fn make_repeatable(seed: u64) {
    IS_REPEATABLE.set(true);
    fastrand::seed(seed);
}

pub(crate) fn is_repeatable() -> bool {
    IS_REPEATABLE.get()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Seed;

    #[test]
    fn only_a_repeatable_thread_hashes_alike_in_every_process() {
        fastrand::seed(1);
        let secret = Seed::default().hash(b"key");
        make_repeatable(1);
        let known = Seed::default().hash(b"key");
        assert_eq!(known, 11_308_247_086_792_636_225);
        assert_ne!(secret, known);
    }
}
