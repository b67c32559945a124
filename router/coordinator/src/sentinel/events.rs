//! Sentinel's events, read off the difference between one topology and the next.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use slotwise_topology::{Address, Topology};

use super::Sentinel;
use super::services::{Service, endpoint, services};

pub struct Event {
    pub channel: &'static str,
    pub text: String,
}

pub async fn publish(sentinel: &Sentinel) {
    let (mut topologies, mut attachments) = (sentinel.topology.clone(), sentinel.attached.clone());
    let (mut topology, mut attached) = (sentinel.topology(), HashSet::new());
    loop {
        let events = tokio::select! {
            Ok(()) = topologies.changed() => {
                let next = Arc::clone(&topologies.borrow_and_update());
                let before = std::mem::replace(&mut topology, next);
                match sentinel.events.receiver_count() {
                    0 => continue,
                    _ => of_services(&before, &topology),
                }
            }
            Ok(()) = attachments.changed() => {
                let before = std::mem::replace(&mut attached, attachments.borrow_and_update().clone());
                of_peers(&before, &attached, &topology)
            }
            else => return,
        };
        if !events.is_empty() {
            sentinel.events.send(events.into()).ok();
        }
    }
}

fn place(address: &Address) -> String {
    format!("{} {}", address.host, address.port)
}

/// A service as events name it.
fn subject(service: &Service) -> String {
    format!("{} {}", service.name, place(&endpoint(service.primary)))
}

fn of_services(before: &Topology, now: &Topology) -> Vec<Event> {
    let mut events = Vec::new();
    let mut emit = |channels: &[&'static str], text: String| {
        events.extend(channels.iter().map(|&channel| Event { channel, text: text.clone() }));
    };
    let mut unmatched: BTreeMap<_, _> = services(before).map(|it| (it.name.clone(), it)).collect();
    for service in services(now) {
        let Some(earlier) = unmatched.remove(&service.name) else {
            emit(&["+monitor"], format!("master {}", subject(&service)));
            continue;
        };
        let has_switched = endpoint(earlier.primary) != endpoint(service.primary);
        let master = format!("master {}", subject(&earlier));
        match (earlier.is_down(), service.is_down()) {
            (false, true) if !has_switched => emit(&["+sdown", "+odown"], master.clone()),
            (true, false) if !has_switched => emit(&["-sdown", "-odown"], master.clone()),
            _ => {}
        }
        if earlier.shard.handover.is_none() && (service.shard.handover.is_some() || has_switched) {
            emit(&["+try-failover", "+elected-leader"], master.clone());
        }
        if has_switched {
            emit(&["+failover-end"], master);
            let (from, to) = (subject(&earlier), place(&endpoint(service.primary)));
            emit(&["+switch-master"], format!("{from} {to}"));
        }
        for replica in service.replicas() {
            let address = endpoint(replica);
            let text = format!("slave {address} {} @ {}", place(&address), subject(&service));
            let known =
                before.node(replica.id()).filter(|it| endpoint(it) == address && !has_switched);
            if known.is_none() {
                emit(&["+slave"], text.clone());
            }
            if known.is_some_and(|known| known.down) != replica.down {
                emit(&[if replica.down { "+sdown" } else { "-sdown" }], text.clone());
            }
            if service.is_in_sync(replica) && (has_switched || !earlier.is_in_sync(replica)) {
                if replica.id() == earlier.primary.id() {
                    emit(&["+convert-to-slave"], text.clone());
                }
                emit(&["+slave-reconf-done", "+replica-reconf-done"], text);
            }
        }
    }
    for gone in unmatched.values() {
        emit(&["-monitor"], format!("master {}", subject(gone)));
    }
    events
}

fn of_peers(before: &HashSet<Address>, now: &HashSet<Address>, topology: &Topology) -> Vec<Event> {
    let mut events = Vec::new();
    for peer in before.symmetric_difference(now) {
        let channels = if now.contains(peer) { &["+sentinel", "-sdown"][..] } else { &["+sdown"] };
        for service in services(topology) {
            let id = super::records::coordinator_id(topology, peer);
            let text = format!("sentinel {id} {} @ {}", place(peer), subject(&service));
            events.extend(channels.iter().map(|&channel| Event { channel, text: text.clone() }));
        }
    }
    events
}
