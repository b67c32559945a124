//! Moving data in and out: `import`, `backup` and `restore`.
//!
//! All three speak Redis's own protocols, so either end may be Slotwise, Redis or Valkey, as a
//! cluster or a single server. They block, so call them outside any runtime.

mod assignments;
mod backup;
mod follow;
mod import;
mod layout;
mod progress;
mod snapshot;
mod target;

pub use backup::{back_up, restore};
pub use import::{LiveImport, import_files};
pub use progress::{Counter, Notice, Progress};
pub use snapshot::Selection;

/// Runs each job on a thread of its own. Returns when all have ended, with the first one's error.
fn in_parallel<T: Send>(
    jobs: impl IntoIterator<Item = T>,
    run: impl Fn(T) -> anyhow::Result<()> + Sync,
) -> anyhow::Result<()> {
    let run = &run;
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.into_iter().map(|job| scope.spawn(move || run(job))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
