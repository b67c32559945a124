//! Faults that a user puts on a local cluster by hand.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use slotwise_transport::net::Partition;

use super::{Child, LocalCluster};

/// A place in [`LocalCluster::children`].
type ProcessIndex = usize;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Kill,
    Freeze,
    Isolate { inbound: bool, outbound: bool },
    Heal,
}

/// The faults that are in place.
#[derive(Default)]
pub struct Faults(BTreeMap<ProcessIndex, Harm>);

#[derive(Clone, Copy, Default, PartialEq)]
struct Harm {
    is_killed: bool,
    is_frozen: bool,
    is_deaf: bool,
    is_mute: bool,
}

impl Faults {
    /// If so, it must stay down.
    pub fn has_killed(&self, process: ProcessIndex) -> bool {
        self.of(process).is_killed
    }

    /// For a process that has ended by other means. It is started again unfrozen.
    pub fn note_end(&mut self, process: ProcessIndex) {
        self.0.entry(process).or_default().is_frozen = false;
    }

    /// Does nothing unless every name is right. No name means every process. Returns a line for
    /// each one that was acted on.
    pub async fn apply(
        &mut self,
        cluster: &mut LocalCluster,
        action: Action,
        names: &[String],
    ) -> anyhow::Result<Vec<String>> {
        let chosen = choose(cluster, names)?;
        let is_chosen = |(process, _): &(ProcessIndex, &mut Child)| chosen.contains(process);
        for (_, child) in cluster.children().enumerate().filter(is_chosen) {
            ensure!(
                action != Action::Freeze || child.is_running(),
                "{} is not running, so it cannot be frozen; heal it first",
                label(child)
            );
        }
        let mut lines = Vec::new();
        for (process, child) in cluster.children().enumerate().filter(is_chosen) {
            let before = self.of(process);
            let after = before.after(action);
            match action {
                Action::Kill => child.signal(Signal::SIGKILL),
                Action::Freeze => child.signal(Signal::SIGSTOP),
                Action::Isolate { .. } => {}
                Action::Heal => child.signal(Signal::SIGCONT),
            }
            if action != Action::Heal || after != before || !child.is_running() {
                lines.push(format!("{} is {}", label(child), after.describe()));
            }
            self.0.insert(process, after);
        }
        self.impose_partitions(cluster).await?;
        for (_, child) in cluster.children().enumerate().filter(is_chosen) {
            match action {
                Action::Kill => drop(child.wait().await),
                Action::Heal if !child.is_running() => child.start()?,
                _ => {}
            }
        }
        Ok(lines)
    }

    fn of(&self, process: ProcessIndex) -> Harm {
        self.0.get(&process).copied().unwrap_or_default()
    }

    async fn impose_partitions(&self, cluster: &mut LocalCluster) -> anyhow::Result<()> {
        let places = cluster.layout.coordinators.iter().chain(&cluster.layout.nodes);
        let ports = places.map(|it| [it.announced.port as u16, it.announced.control_port as u16]);
        let ports: Vec<_> = ports.collect();
        for (process, child) in cluster.children().enumerate() {
            let (own, mut partition) = (self.of(process), Partition::default());
            for (peer, ports) in ports.iter().enumerate().filter(|&(peer, _)| peer != process) {
                if own.is_mute || self.of(peer).is_deaf {
                    partition.outbound.extend(ports);
                }
                if own.is_deaf || self.of(peer).is_mute {
                    partition.inbound.extend(ports);
                }
            }
            child.impose(partition).await?;
            if !own.is_frozen {
                child.await_partition().await;
            }
        }
        Ok(())
    }
}

impl Harm {
    fn after(self, action: Action) -> Harm {
        match action {
            Action::Kill => Harm { is_killed: true, is_frozen: false, ..self },
            Action::Freeze => Harm { is_frozen: true, ..self },
            Action::Isolate { inbound, outbound } => {
                Harm { is_deaf: inbound, is_mute: outbound, ..self }
            }
            Action::Heal => Harm::default(),
        }
    }

    fn describe(self) -> String {
        let conditions = [
            (self == Harm::default(), "healed"),
            (self.is_killed, "killed"),
            (self.is_frozen, "frozen"),
            (self.is_deaf && self.is_mute, "isolated"),
            (self.is_deaf && !self.is_mute, "isolated inbound"),
            (self.is_mute && !self.is_deaf, "isolated outbound"),
        ];
        Vec::from_iter(conditions.iter().filter(|it| it.0).map(|it| it.1)).join(" and ")
    }
}

fn choose(cluster: &mut LocalCluster, names: &[String]) -> anyhow::Result<BTreeSet<ProcessIndex>> {
    let children: Vec<&Child> = cluster.children().map(|child| &*child).collect();
    if names.is_empty() {
        return Ok((0..children.len()).collect());
    }
    let find = |name: &String| {
        children.iter().position(|child| is_called(child, name)).with_context(|| {
            let known = Vec::from_iter(children.iter().map(|child| label(child))).join(", ");
            format!("no process is called {name:?}; there are {known}")
        })
    };
    names.iter().map(find).collect()
}

/// By its directory, its address or its port.
fn is_called(child: &Child, name: &str) -> bool {
    let name = name.trim().to_lowercase().replace("localhost:", "127.0.0.1:");
    // `CLUSTER NODES` adds the control port, and a shell completes a directory with a slash.
    let name = name.split('@').next().unwrap_or_default().trim_end_matches('/');
    let address = address(child);
    child.directory.ends_with(name) && !name.is_empty()
        || address == name
        || address.rsplit_once(':').is_some_and(|(_, port)| port == name)
}

fn address(child: &Child) -> &str {
    child.name.rsplit(' ').next().unwrap_or_default()
}

/// Such as `node-1 (127.0.0.1:7001)`.
fn label(child: &Child) -> String {
    format!("{} ({})", child.directory.file_name().unwrap_or_default().display(), address(child))
}
