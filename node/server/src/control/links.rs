//! The streams that a node keeps open: to every coordinator, and to its primary.

use slotwise_topology::{Address, Identity, UpdateReader};
use slotwise_transport::control::coordinator_client::CoordinatorClient;
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{self, Backoff, LeaseGrant, Report};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use super::mailbox::{Input, Mailbox};

pub async fn to_coordinator(
    address: Address,
    report: watch::Receiver<Option<Report>>,
    mailbox: Mailbox,
) {
    let (mut backoff, mut complaint) = (Backoff::default(), String::new());
    loop {
        let attachment = async {
            let reports = WatchStream::new(report.clone())
                .filter_map(|report| Some(Report { takes_deltas: Some(true), ..report? }));
            let mut client =
                CoordinatorClient::new(control::channel_to_coordinator(&address).await?);
            let mut updates = client.attach(reports).await?.into_inner();
            let mut reader = UpdateReader::default();
            while let Some(update) = updates.message().await? {
                complaint.clear();
                if let Some(topology) = reader.read(update)? {
                    mailbox.post(Input::Topology(topology)).await;
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = backoff.during(attachment).await
            && std::mem::replace(&mut complaint, error.root_cause().to_string()) != complaint
        {
            tracing::info!("not attached to coordinator {address}: {complaint}");
        }
        backoff.wait().await;
    }
}

/// The end of this stream, followed by a refusal, is what sets off a fast failover.
pub async fn to_primary(
    primary: Identity,
    greeting: LeaseGrant,
    grant: watch::Receiver<Option<LeaseGrant>>,
    mailbox: Mailbox,
) {
    let mut backoff = Backoff::default();
    loop {
        let link = async {
            let grants = tokio_stream::once(greeting)
                .chain(WatchStream::new(grant.clone()).filter_map(|it| it));
            let mut client = NodeClient::new(control::channel_to_node(&primary).await?);
            let mut requests = client.lease(grants).await?.into_inner();
            while let Some(request) = requests.message().await? {
                mailbox.post(Input::Request(request)).await;
            }
            anyhow::Ok(())
        };
        backoff.during(link).await.ok();
        if control::is_refused(&primary.address).await {
            mailbox.post(Input::Refused(primary.process)).await;
        }
        backoff.wait().await;
    }
}
