//! Measures a node, a coordinator and the router at rest, and finds what grows with the faults.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::time::sleep;

use super::surroundings::{Info, insist};
use crate::stage::{ProcessIndex, Stage};

/// For closed connections to be noticed, and freed memory to be returned.
const SETTLING: Duration = Duration::from_secs(1);
const IDLING: Duration = Duration::from_secs(2);
const INFO_PATIENCE: Duration = Duration::from_secs(120);
const FEWEST_RESTS: usize = 6;

/// What is measured, and by how much it may grow: caches fill, and pools of threads.
const RESOURCES: [(&str, u64); 5] = [
    ("open descriptors", 8),
    ("threads", 4),
    ("tasks", 8),
    ("idle CPU (thousandths of a core)", 30),
    ("memory (MB)", 24),
];

/// In the order of [`RESOURCES`]. `None` for what the system or the process does not tell.
type Usage = [Option<u64>; 5];

struct Veteran {
    name: &'static str,
    pid: Pid,
    /// Where it answers `INFO`.
    address: Option<String>,
    usages: Vec<Usage>,
}

pub struct Leaks {
    system: System,
    veterans: [Veteran; 3],
    processes: Vec<ProcessIndex>,
}

impl Leaks {
    pub fn new(stage: &mut Stage<'_>, router: &str) -> anyhow::Result<Leaks> {
        let (node, coordinator) = (stage.nodes().start, stage.coordinators().start);
        let veteran =
            |name, pid, address| Veteran { name, pid: Pid::from_u32(pid), address, usages: vec![] };
        let veterans = [
            veteran("the first node", stage.pid(node)?, Some(stage.address(node))),
            veteran("the first coordinator", stage.pid(coordinator)?, None),
            veteran("the router", stage.router_pid()?, Some(router.into())),
        ];
        Ok(Leaks { system: System::new()?, veterans, processes: vec![node, coordinator] })
    }

    /// The processes that must last for the whole run, beside the router.
    pub fn veterans(&self) -> Vec<ProcessIndex> {
        self.processes.clone()
    }

    pub fn rests(&self) -> usize {
        self.veterans[0].usages.len()
    }

    pub fn can_judge(&self) -> bool {
        self.rests() >= FEWEST_RESTS
    }

    pub async fn measure(&mut self) -> anyhow::Result<()> {
        sleep(SETTLING).await;
        let (before, start) = (self.cpu_times(), Instant::now());
        sleep(IDLING).await;
        let (after, elapsed) = (self.cpu_times(), start.elapsed());
        for (index, Veteran { name, pid, address, usages }) in self.veterans.iter_mut().enumerate()
        {
            let process = self.system.process(*pid).with_context(|| format!("{name} has ended"))?;
            let mut info = Info::default();
            if let Some(address) = address {
                let reply = insist(address, &["INFO"], INFO_PATIENCE).await;
                info = Info::of(&reply.with_context(|| format!("{name} does not answer"))?);
            }
            // A node's data comes and goes with its slots, so it counts only what the node holds
            // beside it. The router's INFO adds up the nodes.
            let data = info.key_count().filter(|_| index == 0).unwrap_or(0);
            let memory = match info.number("used_memory").filter(|_| index == 0) {
                Some(used) => used.saturating_sub(data * super::BALLAST_VALUE_LEN as u64),
                None => process.memory(),
            };
            // The router has a task for each connection, and no others that come and go.
            let connections = ["connected_clients", "router_node_connections"];
            let tasks = info.number("tasks").or(connections.iter().map(|it| info.number(it)).sum());
            usages.push([
                process.open_files().map(|count| count as u64),
                process.tasks().map(|threads| threads.len() as u64),
                tasks,
                Some(
                    after[index].saturating_sub(before[index]) * 1000 / elapsed.as_millis() as u64,
                ),
                Some(memory >> 20),
            ]);
        }
        Ok(())
    }

    pub fn judge(&self) -> anyhow::Result<()> {
        for Veteran { name, usages, .. } in self.veterans.iter().filter(|_| self.can_judge()) {
            for (index, (resource, slack)) in RESOURCES.into_iter().enumerate() {
                let series = Vec::from_iter(usages.iter().filter_map(|usage| usage[index]));
                if grows(&series, slack) {
                    bail!("{name} leaks: from rest to rest its {resource} went {series:?}");
                }
            }
        }
        Ok(())
    }

    /// In milliseconds.
    fn cpu_times(&mut self) -> [u64; 3] {
        let pids = self.veterans.each_ref().map(|veteran| veteran.pid);
        let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory().with_tasks();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, wanted);
        pids.map(|pid| self.system.process(pid).map_or(0, |it| it.accumulated_cpu_time()))
    }
}

/// Whether all of the last third lies well above all of the first, which no mere change of roles
/// or of the machine's load brings about.
fn grows(series: &[u64], slack: u64) -> bool {
    let third = series.len() / 3;
    let (early, late) = (series[..third].iter().max(), series[series.len() - third..].iter().min());
    early.zip(late).is_some_and(|(early, late)| *late > early + slack)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_is_a_leak_but_a_peak_or_a_filling_cache_is_not() {
        assert!(grows(&[20, 24, 28, 32, 36, 40], 8));
        assert!(!grows(&[20, 21, 20, 60, 70, 22], 8));
        assert!(!grows(&[10, 30, 31, 32, 31, 32], 8));
        assert!(!grows(&[], 8));
    }
}
