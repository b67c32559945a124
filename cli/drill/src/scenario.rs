//! The faults that a drill can rehearse, and what the cluster must do meanwhile.

use anyhow::ensure;
use clap::ValueEnum;
use slotwise_topology::ShardId;
use tokio::time::sleep;

use super::chaos::{self, Chaos};
use super::stage::{Direction, Stage};
use super::{hosts, reshard};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Kill a primary
    KillPrimary,
    /// Stop a primary with SIGSTOP, and thaw it once it has been replaced
    FreezePrimary,
    /// Kill a replica
    KillReplica,
    /// Kill the leading coordinator together with a primary
    KillLeader,
    /// Kill every coordinator
    LoseCoordinators,
    /// Kill a primary and start it again at once, without its data
    RestartEmpty,
    /// Stop every process cleanly, and start them again
    RestartAll,
    /// Kill every process of a cluster that has append-only files, and start them again
    PowerCut,
    /// Cut a primary and some of its clients off from everything else
    IsolatePrimary,
    /// Drop all that a primary sends; then all that is sent to its successor
    OneWayPartition,
    /// Hold back a primary's replication stream, then lose the primary
    LaggingReplica,
    /// Lose a host with a primary, a replica of another shard and the leading coordinator
    LoseHost,
    /// Lose one of three zones, with its nodes and the leading coordinator
    LoseZone,
    /// Hand every shard to a replica and back
    Switchover,
    /// Restart every node and coordinator in turn
    RollingRestart,
    /// Move slots in both modes, killing each party to the move in turn
    KillDuringReshard,
    /// Random faults, several at a time
    Chaos,
}

impl Scenario {
    pub fn cuts_the_network(self) -> bool {
        use Scenario::*;
        matches!(
            self,
            IsolatePrimary | OneWayPartition | LaggingReplica | LoseHost | LoseZone | Chaos
        )
    }

    pub fn is_random(self) -> bool {
        matches!(self, Scenario::KillDuringReshard | Scenario::Chaos)
    }

    pub fn node_options(self) -> &'static [&'static str] {
        match self {
            Scenario::PowerCut => &["--appendonly", "yes"],
            _ => &[],
        }
    }

    /// `None` for those that announce each of their faults themselves.
    fn opening_fault(self) -> Option<String> {
        use Scenario::*;
        let is_series = matches!(self, Switchover | RollingRestart | KillDuringReshard | Chaos);
        let description = Some(self.description()).filter(|_| !is_series)?;
        Some(description[..1].to_lowercase() + &description[1..])
    }

    /// As `--help` has it.
    pub fn description(self) -> String {
        let value = self.to_possible_value();
        value.and_then(|it| it.get_help().map(ToString::to_string)).unwrap_or_default()
    }

    pub async fn play(self, stage: &mut Stage<'_>, chaos: Chaos) -> anyhow::Result<()> {
        // The shard that suffers. The others must not notice.
        let application = stage.session.application.as_ref();
        let victim = application.and_then(|it| it.busiest_shard()).unwrap_or(1);
        if let Some(fault) = self.opening_fault() {
            stage.session.cue(&fault).await?;
        }
        match self {
            Scenario::KillPrimary
            | Scenario::FreezePrimary
            | Scenario::KillLeader
            | Scenario::RestartEmpty
            | Scenario::IsolatePrimary
            | Scenario::LaggingReplica => {
                lose_primary(stage, victim, self, Direction::Both).await?
            }
            Scenario::OneWayPartition => {
                lose_primary(stage, victim, self, Direction::Outbound).await?;
                stage.recover().await?;
                stage.session.cue("drop all that is sent to its successor").await?;
                lose_primary(stage, victim, self, Direction::Inbound).await?;
            }
            Scenario::KillReplica => kill_replica(stage, victim).await?,
            Scenario::LoseCoordinators => {
                stage.kill(&Vec::from_iter(stage.coordinators())).await;
                sleep(2 * stage.session.failure_timeout()).await;
                stage.session.await_progress(&stage.session.workload.shards()).await?;
            }
            Scenario::RestartAll => stage.stop_all().await?,
            Scenario::PowerCut => {
                stage.expose(&stage.session.workload.shards()).await?;
                stage.kill(&Vec::from_iter(0..stage.coordinators().end)).await;
            }
            Scenario::LoseHost => hosts::lose_host(stage, victim).await?,
            Scenario::LoseZone => hosts::lose_zone(stage, victim).await?,
            Scenario::Switchover => stage.session.switch_every_shard().await?,
            Scenario::RollingRestart => {
                for process in 0..stage.coordinators().end {
                    stage.session.cue("restart the next process").await?;
                    stage.stop(process).await?;
                    stage.recover().await?;
                }
            }
            Scenario::KillDuringReshard => reshard::play(stage, chaos).await?,
            Scenario::Chaos => chaos::play(stage, chaos).await?,
        }
        stage.recover().await
    }
}

async fn lose_primary(
    stage: &mut Stage<'_>,
    victim: ShardId,
    how: Scenario,
    direction: Direction,
) -> anyhow::Result<()> {
    stage.expose(&[victim]).await?;
    let (leader, primary) = (stage.leader().await?, stage.primary(victim)?);
    let before = stage.session.shard(victim)?.primary.node;
    match how {
        Scenario::FreezePrimary => stage.freeze(primary),
        Scenario::KillLeader => stage.kill(&[leader, primary]).await,
        Scenario::IsolatePrimary | Scenario::OneWayPartition => {
            stage.isolate(primary, direction).await?
        }
        Scenario::RestartEmpty => {
            stage.kill(&[primary]).await;
            stage.wipe(primary);
            stage.heal().await?;
        }
        Scenario::LaggingReplica => {
            stage.starve(primary, &stage.replicas(victim)?).await?;
            sleep(stage.session.failure_timeout().min(std::time::Duration::from_secs(1)) / 2).await;
            stage.kill(&[primary]).await;
        }
        _ => stage.kill(&[primary]).await,
    }
    let failure = "got no new primary";
    stage.session.await_shard(victim, failure, |shard| shard.primary.node != before).await?;
    await_service(stage, victim).await
}

async fn kill_replica(stage: &mut Stage<'_>, victim: ShardId) -> anyhow::Result<()> {
    let before = stage.session.shard(victim)?.clone();
    stage.kill(&stage.replicas(victim)?[..1]).await;
    let failure = "did not give up its dead replica";
    stage
        .session
        .await_shard(victim, failure, |it| it.in_sync.len() < before.in_sync.len())
        .await?;
    await_service(stage, victim).await?;
    let is_unchanged = stage.session.shard(victim)?.primary == before.primary;
    ensure!(is_unchanged, "the death of a replica cost shard {victim} its primary");
    Ok(())
}

/// With one member gone, every shard must serve, unless it needs a replica and has none.
async fn await_service(stage: &mut Stage<'_>, victim: ShardId) -> anyhow::Result<()> {
    let may_write = !stage.session.cluster.topology.settings.is_replicated()
        || stage.replicas(victim)?.len() > 1;
    let mut shards = stage.session.workload.shards();
    shards.retain(|&shard| shard != victim || may_write);
    stage.session.await_progress(&shards).await
}
