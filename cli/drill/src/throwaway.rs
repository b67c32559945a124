//! Starts a cluster for one drill, and removes it afterwards.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, ensure};
use slotwise_admin::credentials;
use slotwise_admin::formation::Policy;
use slotwise_admin::interruptions::Interruptions;
use slotwise_admin::local::{Child, Layout, LocalCluster};
use slotwise_transport::client::Dialer;
use tokio::time::sleep;

use super::CALM;
use super::application::{Application, Command};
use super::chaos::Chaos;
use super::network::{self, FORWARDER_OFFSET, Network};
use super::report::Evidence;
use super::scenario::Scenario;
use super::session::Session;
use super::stage::Stage;
use super::workload::Plan;
use super::{hosts, mixed};

/// Where to look for free ports, a block at a time.
const USUAL_PORTS: std::ops::Range<u16> = 8001..9001;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum WorkloadKind {
    /// Appends to one list on each shard, which shows the fate of every write
    Lists,
    /// Commands of every family, checked against an unclustered node during moves and faults
    Mixed,
}

pub struct Setup {
    pub workload: WorkloadKind,
    pub shards: u16,
    /// Per shard.
    pub replicas: u16,
    /// The workload goes through a router.
    pub router: bool,
    /// The first of 100 ports.
    pub port: Option<u16>,
    pub dashboard_port: Option<u16>,
    pub network: Option<network::Kind>,
    pub node_options: Vec<String>,
    /// A user's own, beside the workload. It is then this that `router` is about.
    pub application: Option<Command>,
    /// Each fault waits for Enter.
    pub is_stepped: bool,
}

impl Setup {
    pub fn network(&self, scenario: Scenario) -> anyhow::Result<network::Kind> {
        let usual = match scenario.cuts_the_network() {
            true => network::Kind::Forwarders,
            false => network::Kind::Direct,
        };
        let is_too_plain =
            self.network == Some(network::Kind::Direct) && scenario.cuts_the_network();
        ensure!(!is_too_plain, "this scenario cuts links, which --network direct cannot do");
        ensure!(
            !(self.has_router() || self.dashboard_port.is_some())
                || self.network != Some(network::Kind::Namespaces),
            "--router, --run, --workload mixed and --dashboard-port do not work with --network namespaces"
        );
        Ok(self.network.unwrap_or(usual))
    }

    fn has_router(&self) -> bool {
        self.router || self.workload == WorkloadKind::Mixed || self.application.is_some()
    }

    fn layout(&self, kind: network::Kind) -> anyhow::Result<Layout> {
        let (nodes, most) =
            (self.shards * (self.replicas + 1), FORWARDER_OFFSET - Layout::COORDINATORS - 1);
        ensure!(nodes <= most, "that is {nodes} nodes, and a drill runs at most {most}");
        let at = |port| {
            let mut layout = kind.layout(port, self.shards, self.replicas)?;
            layout.router_port =
                self.has_router().then(|| port.saturating_add(Layout::COORDINATOR_OFFSET - 1));
            if kind != network::Kind::Namespaces {
                layout
                    .require_free_ports()
                    .context("a port is not free; choose others with --port")?;
            }
            Ok(layout)
        };
        match self.port {
            Some(port) => at(port),
            None => USUAL_PORTS
                .step_by(100)
                .map(at)
                .find(Result::is_ok)
                .unwrap_or_else(|| at(USUAL_PORTS.start)),
        }
    }
}

pub struct Drill<'a> {
    pub scenario: Scenario,
    pub setup: &'a Setup,
    pub policy: Policy,
    pub chaos: Chaos,
    pub rate: u32,
}

impl Drill<'_> {
    pub async fn run(&self, directory: &Path) -> anyhow::Result<Evidence> {
        ensure!(
            self.scenario != Scenario::KillDuringReshard || self.setup.shards > 1,
            "slots need a second shard to move to"
        );
        ensure!(
            self.scenario != Scenario::LoseHost || self.setup.shards > 1,
            "the lost host needs a replica of another shard; use --shards 2 or more"
        );
        ensure!(
            self.scenario != Scenario::LoseZone
                || !self
                    .setup
                    .node_options
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(hosts::ZONE_OPTION)),
            "with every node in one zone no shard would survive; leave out {}, as this drill \
             assigns the zones",
            hosts::ZONE_OPTION
        );
        let kind = self.setup.network(self.scenario)?;
        let mut layout = self.setup.layout(kind)?;
        let remote = (kind == network::Kind::Namespaces).then_some(["--protected-mode", "no"]);
        let options = self.scenario.node_options().iter().chain(remote.iter().flatten());
        let is_mixed = self.setup.workload == WorkloadKind::Mixed;
        let options = options.copied().chain(mixed::NODE_OPTIONS.split(' ').filter(|_| is_mixed));
        layout.node_options =
            options.map(String::from).chain(self.setup.node_options.clone()).collect();
        let places = layout.nodes.iter().chain(&layout.coordinators).cloned().collect();
        let mut network = Network::new(kind, places).await?;
        let onlookers = self.setup.application.as_ref().and_then(|_| network.expect_application());
        let mut local = LocalCluster::new(layout, directory);
        if self.scenario == Scenario::LoseZone {
            hosts::assign_zones(&mut local);
        }
        for (process, child) in local.nodes.iter_mut().chain(&mut local.coordinators).enumerate() {
            child.launcher = network.launcher(process);
            network.open(process)?;
        }
        if let Some((router, source)) = local.router.as_mut().zip(network.client_address()) {
            router.launcher = network::calling_from(source);
        }
        if let Some(port) = self.setup.dashboard_port {
            let coordinators =
                local.layout.coordinators.iter().map(|it| it.bound.clone()).collect();
            let seeds = local.layout.nodes.iter().map(|it| it.bound.clone()).collect();
            let host = slotwise_monitor::Host { coordinators, seeds, own: None };
            slotwise_monitor::serve("127.0.0.1", port, host)?;
        }
        let mut interruptions = Interruptions::new()?;
        let evidence = tokio::select! {
            evidence = self.perform(&mut local, &mut network, onlookers, directory) => evidence,
            () = interruptions.next() => Err(anyhow::anyhow!("interrupted")),
        };
        local.kill().await;
        evidence
    }

    async fn perform(
        &self,
        local: &mut LocalCluster,
        network: &mut Network,
        onlookers: Option<Ipv4Addr>,
        directory: &Path,
    ) -> anyhow::Result<Evidence> {
        let cluster = local.start(self.policy).await?;
        let entry = &local.layout.nodes[0].announced;
        // The nodes could not tell the workload from an application behind the same router.
        let router_port = local.layout.router_port.filter(|_| self.setup.application.is_none());
        let plan = Plan {
            entry: entry.to_string(),
            roaming: Dialer { source: network.client_address(), ..Dialer::of_member() },
            pinned: Dialer { source: onlookers, ..Dialer::of_member() },
            router: router_port.map(|port| format!("{}:{port}", entry.host).into()),
            rate: self.rate,
        };
        if self.setup.workload == WorkloadKind::Mixed {
            let cast = self.cast(&local.layout, &plan, directory)?;
            let (mut session, mut summary) =
                (Session::with_lists_on(vec![], cluster, plan).await, mixed::Summary::default());
            let mut stage = Stage::new(&mut session, local, network);
            let outcome = mixed::play(&mut stage, cast, self.chaos, &mut summary).await;
            return Ok(Evidence { mixed: Some(summary), ..session.finish(outcome).await });
        }
        // It goes first, as it may begin by emptying the cluster.
        let application = match &self.setup.application {
            None => None,
            Some(command) => {
                let (layout, topology) = (&local.layout, &cluster.topology);
                Some(
                    Application::start(command, layout, self.setup.router, topology, &plan.pinned)
                        .await?,
                )
            }
        };
        let mut session = Session::start(cluster, plan).await?;
        (session.application, session.is_stepped) = (application, self.setup.is_stepped);
        session.settle().await?;
        sleep(CALM).await;
        let mut stage = Stage::new(&mut session, local, network);
        let outcome = self.scenario.play(&mut stage, self.chaos).await;
        if outcome.is_err() {
            // What was lost can only be counted in a cluster that answers.
            stage.heal().await.ok();
            stage.end_exposure();
        }
        sleep(CALM).await;
        Ok(session.finish(outcome).await)
    }

    fn cast(&self, layout: &Layout, plan: &Plan, directory: &Path) -> anyhow::Result<mixed::Cast> {
        // No node or coordinator has the last port before the forwarders'.
        let port = layout.nodes[0].bound.port + u32::from(FORWARDER_OFFSET) - 1;
        let arguments = ["node", "--port", &port.to_string(), "--save", ""].map(String::from);
        let model = Child::new("the model".into(), directory.join("model"), arguments.into());
        Ok(mixed::Cast {
            model: model.with_node_options(credentials::tls_options(port)),
            model_address: format!("127.0.0.1:{port}"),
            router: plan.router.as_deref().context("the drill has no router")?.into(),
            routes_all: self.setup.router,
            dialer: plan.roaming.clone(),
            rate: self.rate,
        })
    }
}
