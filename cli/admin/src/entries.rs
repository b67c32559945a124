//! The addresses through which an operator's command finds a cluster. Each may be a node's, a
//! coordinator's or a router's.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use slotwise_topology::{Address, InvalidName};
use slotwise_transport::client::{Dialer, info_field};
use slotwise_wire::resp::Frame;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(2);

/// Never empty. The first that answers is used.
#[derive(Clone, Debug)]
pub struct Entries(Vec<Address>);

/// What answers on a client port.
pub enum Role {
    /// A node, or any other Redis server.
    Server,
    /// With the nodes that it knows.
    Router(Vec<Address>),
    Coordinator(Vec<Address>),
}

impl Role {
    pub async fn at(address: &Address) -> Option<Role> {
        let ask = async {
            let mut client = Dialer::of_client().connect(&address.to_string()).await.ok()?;
            let info = client.call(&["INFO", "server", "router"]).await.ok()?;
            if let Some(nodes) = nodes_behind_router(&info) {
                return Some(Role::Router(nodes));
            }
            let primaries = client.call(&["SENTINEL", "MASTERS"]);
            match info_field::<String>(&info, "redis_mode").as_deref() {
                Some("sentinel") => {
                    let primaries = primaries.await.ok()?;
                    Some(Role::Coordinator(primaries.as_array()?.iter().flat_map(named).collect()))
                }
                _ => Some(Role::Server),
            }
        };
        timeout(PATIENCE, ask).await.ok()?
    }
}

/// From a reply to `INFO` that has the section `router`. `None` unless a router gave it.
pub fn nodes_behind_router(info: &Frame) -> Option<Vec<Address>> {
    let nodes: String = info_field(info, "router_nodes")?;
    Some(nodes.split(' ').flat_map(str::parse).collect())
}

/// The address in one of Sentinel's records.
fn named(record: &Frame) -> Option<Address> {
    let field = |name| {
        let mut pairs = record.as_array()?.chunks_exact(2);
        pairs.find(|pair| pair[0].as_str() == Some(name))?[1].as_str()
    };
    Address::new(field("ip")?, field("port")?.parse().ok()?).ok()
}

impl Entries {
    /// A node or a single server that answers, also behind a router or a coordinator. If there is
    /// none, this is the first entry, so that the caller can say why.
    pub async fn server(&self) -> Address {
        for entry in &self.0 {
            let nodes = match Role::at(entry).await {
                Some(Role::Server) => return entry.clone(),
                Some(Role::Router(nodes) | Role::Coordinator(nodes)) => nodes,
                None => continue,
            };
            for node in nodes {
                if Role::at(&node).await.is_some() {
                    return node;
                }
            }
        }
        self.0[0].clone()
    }
}

impl AsRef<[Address]> for Entries {
    fn as_ref(&self) -> &[Address] {
        &self.0
    }
}

impl From<Address> for Entries {
    fn from(address: Address) -> Self {
        Entries(vec![address])
    }
}

impl FromStr for Entries {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let list = text.trim().trim_end_matches(',');
        list.split(',').map(str::parse).collect::<Result<_, _>>().map(Entries)
    }
}

impl fmt::Display for Entries {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Address::to_string)).join(","))
    }
}

#[test]
fn the_nodes_behind_a_router_are_dialled_without_their_control_ports() {
    let info = Frame::Bulk(b"# Router\r\nrouter_nodes:a:7001@17001 b:7002@9000\r\n".into());
    let nodes = nodes_behind_router(&info).unwrap();
    assert_eq!(Vec::from_iter(nodes.iter().map(Address::to_string)), ["a:7001", "b:7002"]);
}
