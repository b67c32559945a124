//! The network between a drill's processes and clients, and the ways of breaking it.

mod forwarders;
mod namespaces;

use std::net::Ipv4Addr;

use slotwise_admin::local::{Layout, Place};
use slotwise_topology::Address;
use slotwise_transport::net::SOURCE_VARIABLE;

use forwarders::Forwarders;
use namespaces::Namespaces;
pub use namespaces::enter_sandbox;

/// The distance from a process's port to its forwarder's, and so the most processes.
pub const FORWARDER_OFFSET: u16 = 50;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Plain loopback, which cannot be partitioned
    Direct,
    /// Through forwarders in the drill, which hold traffic back
    Forwarders,
    /// A network namespace for each process, where nftables drops packets
    Namespaces,
}

/// One end of a connection. The drill's own looks at the cluster and its pinned clients are nobody,
/// so no cut applies to them. Only a lost host is silent to them too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Party {
    /// Nodes are counted first, then coordinators.
    Process(usize),
    /// The clients that follow redirections.
    Clients,
}

/// Nothing that `from` sends reaches `to`.
#[derive(Clone, Copy, PartialEq)]
pub struct Cut {
    pub from: Party,
    pub to: Party,
    /// Only what leaves `from`'s RESP port, such as a primary's replication stream.
    pub only_data: bool,
}

pub enum Network {
    Direct,
    Forwarders(Forwarders),
    Namespaces(Namespaces),
}

/// The command through which a process makes its connections from `source`.
pub fn calling_from(source: Ipv4Addr) -> Vec<String> {
    vec!["env".into(), format!("{SOURCE_VARIABLE}={source}")]
}

impl Kind {
    /// Ports are consecutive from `port`.
    pub fn layout(self, port: u16, shards: u16, replicas: u16) -> anyhow::Result<Layout> {
        let nodes = shards * (replicas + 1);
        let addresses = |index: u16| {
            let host = match self {
                Kind::Namespaces => namespaces::host(index.into()).to_string(),
                _ => Ipv4Addr::LOCALHOST.to_string(),
            };
            let detour = if self == Kind::Forwarders { FORWARDER_OFFSET } else { 0 };
            let at = |offset: u16| Address::new(&host, port.saturating_add(index + offset));
            anyhow::Ok((at(0)?, at(detour)?))
        };
        let all: Vec<_> =
            (0..nodes + Layout::COORDINATORS).map(addresses).collect::<Result<_, _>>()?;
        let peers: Vec<_> = all[nodes.into()..].iter().map(|(_, seen)| seen.clone()).collect();
        let place = |(bound, announced)| Place { bound, announced, coordinators: peers.clone() };
        let mut places: Vec<_> = all.into_iter().map(place).collect();
        let coordinators = places.split_off(nodes.into());
        Ok(Layout {
            nodes: places,
            coordinators,
            router_port: None,
            interface: None,
            is_protected: true,
            shards: shards.into(),
            node_options: Vec::new(),
        })
    }
}

impl Network {
    pub async fn new(kind: Kind, places: Vec<Place>) -> anyhow::Result<Network> {
        Ok(match kind {
            Kind::Direct => Network::Direct,
            Kind::Forwarders => Network::Forwarders(Forwarders::new(places)),
            Kind::Namespaces => Network::Namespaces(Namespaces::new(places).await?),
        })
    }

    /// The address that makes a connection one of [`Party::Clients`].
    pub fn client_address(&self) -> Option<Ipv4Addr> {
        match self {
            Network::Direct => None,
            Network::Forwarders(_) => Some(forwarders::CLIENTS),
            Network::Namespaces(_) => Some(namespaces::CLIENTS),
        }
    }

    /// Makes connections from the usual address those of [`Party::Clients`], and returns the address
    /// for those to which no cut applies. To be called before any process is opened.
    pub fn expect_application(&mut self) -> Option<Ipv4Addr> {
        let Network::Forwarders(forwarders) = self else { return None };
        forwarders.expect_application();
        Some(forwarders::ONLOOKERS)
    }

    /// The command through which a process must be started.
    pub fn launcher(&self, process: usize) -> Vec<String> {
        match self {
            Network::Namespaces(_) => namespaces::launcher(process),
            Network::Forwarders(_) => calling_from(forwarders::source(process)),
            Network::Direct => Vec::new(),
        }
    }

    /// To be called before a process starts, so that no connection to a live one is refused.
    pub fn open(&mut self, process: usize) -> anyhow::Result<()> {
        match self {
            Network::Forwarders(forwarders) => forwarders.open(process),
            _ => Ok(()),
        }
    }

    /// To be called once a process has ended.
    pub async fn close(&mut self, process: usize) {
        if let Network::Forwarders(forwarders) = self {
            forwarders.close(process).await;
        }
    }

    /// Drops every packet to and from these processes, whoever the other end is.
    pub async fn lose(&mut self, processes: &[usize]) -> anyhow::Result<()> {
        match self {
            Network::Direct => anyhow::bail!("this network cannot lose a host"),
            Network::Forwarders(forwarders) => forwarders.lose(processes),
            Network::Namespaces(namespaces) => namespaces.lose(processes).await,
        }
    }

    /// Brings back the host of a lost process, which has forgotten its connections. The process is
    /// then as after [`Self::close`].
    pub async fn reboot(&mut self, process: usize) -> anyhow::Result<()> {
        match self {
            Network::Direct => {}
            Network::Forwarders(forwarders) => forwarders.reboot(process).await,
            Network::Namespaces(namespaces) => namespaces.reboot(process).await?,
        }
        Ok(())
    }

    /// Replaces all earlier cuts.
    pub async fn impose(&mut self, cuts: &[Cut]) -> anyhow::Result<()> {
        match self {
            Network::Direct => anyhow::ensure!(cuts.is_empty(), "this network cannot be cut"),
            Network::Forwarders(forwarders) => forwarders.impose(cuts),
            Network::Namespaces(namespaces) => namespaces.impose(cuts).await?,
        }
        Ok(())
    }
}
