//! The process and its host.

use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

/// What the system says, where it does.
#[derive(Clone, Copy, Default)]
pub struct HostMemory {
    /// How much of the process is in swap.
    pub swapped: Option<usize>,
    pub total_and_freeable: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    pub system: Duration,
    pub user: Duration,
}

pub trait System {
    /// The bytes in this node's live allocations, exactly. `maxmemory` is compared with it.
    fn used_memory(&self) -> usize;

    fn resident_memory(&self) -> usize;

    fn host_memory(&self) -> HostMemory;

    /// Of the whole process, and of the node's own thread.
    fn cpu_time(&self) -> [Option<CpuTime>; 2];

    /// The tasks that the node's thread has.
    fn task_count(&self) -> usize;

    fn process_id(&self) -> u32;

    fn executable(&self) -> PathBuf;

    /// Good enough for passwords.
    fn fill_randomly(&self, bytes: &mut [u8]);

    /// Makes room for this many connections, or says how many there is room for.
    fn allow_clients(&self, count: usize, io_threads: usize) -> Result<(), usize>;

    fn set_log_level(&self, level: Option<LevelFilter>);

    /// Ends the process. If this returns, no task of the node runs again.
    fn exit(&self);
}

impl dyn System {
    /// Forty random hexadecimal digits.
    pub(crate) fn random_id(&self) -> String {
        let mut bytes = [0; 20];
        self.fill_randomly(&mut bytes);
        hex::encode(bytes)
    }
}
