//! Proposing changes to whichever coordinator leads.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tonic::{Code, Response, Status};

use super::coordinator_client::CoordinatorClient;
use super::{
    Backoff, CallStream, Channel, CoordinatorState, Empty, Proposal, Verdict, Watching,
    channel_to_coordinator,
};
use slotwise_topology::{Address, Change, Topology};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const GLANCE: Duration = Duration::from_millis(200);
/// Long enough for several elections.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ProposeError {
    #[error("no coordinator can be reached at {0}")]
    Unreachable(String),
    #[error("the coordinators have no leader; a majority of {0} must be running")]
    Leaderless(String),
    #[error("{0}")]
    Foreign(String),
}

/// A client of the coordinator group that remembers who led last.
pub struct Coordinators {
    addresses: Vec<Address>,
    leader: Mutex<Option<Connection>>,
}

#[derive(Clone)]
struct Connection {
    client: CoordinatorClient<Channel>,
    proposals: CallStream<Proposal, Verdict>,
}

impl Connection {
    fn new(channel: Channel) -> Self {
        Connection { client: CoordinatorClient::new(channel), proposals: CallStream::default() }
    }

    async fn propose(&mut self, proposal: &Proposal) -> Result<Verdict, Status> {
        match self.proposals.call(proposal, |stream| self.client.propose_each(stream)).await {
            Some(verdict) => verdict,
            None => self.client.propose(proposal.clone()).await.map(Response::into_inner),
        }
    }
}

impl Coordinators {
    pub fn new(addresses: Vec<Address>) -> Self {
        Coordinators { addresses, leader: Mutex::default() }
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// After an error the change may still be committed. Since it may also be sent twice, a verdict
    /// of [`Refusal::Outdated`] can mean that it was: look at the topology.
    pub async fn propose(&self, cluster_id: u64, change: Change) -> Result<Verdict, ProposeError> {
        self.submit(Proposal { cluster_id, change, is_attached: None }).await
    }

    /// The whole topology of the coordinator that gave the last verdict.
    pub async fn leaders_topology(&self, cluster_id: u64) -> Option<Topology> {
        let mut leader = self.leader.lock().ok()?.clone()?.client;
        let state = tokio::time::timeout(ATTEMPT_TIMEOUT, leader.describe(Empty {})).await;
        Some(state.ok()?.ok()?.into_inner().topology).filter(|it| it.cluster_id == cluster_id)
    }

    /// As [`Self::propose`].
    pub async fn submit(&self, proposal: Proposal) -> Result<Verdict, ProposeError> {
        if let Some(leader) = self.leader.lock().ok().and_then(|leader| leader.clone()) {
            match self.attempt(leader, &proposal).await {
                Ok(verdict) => return Ok(verdict),
                Err(_) => drop(self.leader.lock().map(|mut leader| leader.take())),
            }
        }
        let (start, mut backoff) = (Instant::now(), Backoff::default());
        let mut addresses = self.addresses.clone();
        while start.elapsed() < PATIENCE {
            let (mut reached, mut refusal) = (Vec::new(), None);
            for address in &addresses {
                let Ok(channel) = channel_to_coordinator(address).await else { continue };
                match self.attempt(Connection::new(channel.clone()), &proposal).await {
                    Ok(verdict) => return Ok(verdict),
                    Err(status)
                        if matches!(
                            status.code(),
                            Code::PermissionDenied | Code::Unauthenticated | Code::OutOfRange
                        ) =>
                    {
                        let reason =
                            ProposeError::Foreign(format!("{address}: {}", status.message()));
                        // Another cluster's coordinator may have come by one of the addresses.
                        match status.code() {
                            Code::PermissionDenied => refusal = Some(reason),
                            _ => return Err(reason),
                        }
                    }
                    Err(_) => reached.push(channel),
                }
            }
            if reached.is_empty() {
                return Err(refusal.unwrap_or_else(|| ProposeError::Unreachable(self.list())));
            }
            // The leader may be a member that joined after our list was made.
            for channel in reached {
                let group = group_known_to(channel, proposal.cluster_id).await.unwrap_or_default();
                addresses.retain(|known| !group.contains(known));
                addresses.extend(group);
            }
            backoff.wait().await;
        }
        Err(ProposeError::Leaderless(self.list()))
    }

    async fn attempt(
        &self,
        mut connection: Connection,
        proposal: &Proposal,
    ) -> Result<Verdict, Status> {
        let call = tokio::time::timeout(ATTEMPT_TIMEOUT, connection.propose(proposal));
        let verdict = call.await.map_err(|_| Status::deadline_exceeded("no answer"))??;
        if let Ok(mut leader) = self.leader.lock() {
            *leader = Some(connection);
        }
        Ok(verdict)
    }

    fn list(&self) -> String {
        self.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
    }
}

pub async fn describe_coordinator(
    address: &Address,
    patience: Duration,
) -> anyhow::Result<CoordinatorState> {
    let call = async {
        let mut client = CoordinatorClient::new(channel_to_coordinator(address).await?);
        anyhow::Ok(client.describe(Empty {}).await?.into_inner())
    };
    tokio::time::timeout(patience, call).await?
}

async fn group_known_to(channel: Channel, cluster_id: u64) -> Option<Vec<Address>> {
    let ask = async {
        let topologies = CoordinatorClient::new(channel).watch(Watching { cluster_id }).await;
        topologies.ok()?.into_inner().message().await.ok()?
    };
    Some(tokio::time::timeout(GLANCE, ask).await.ok()??.coordinator_addresses(&[]))
}
