//! Sentinel's events, read off the difference between one topology and the next.

use std::collections::HashSet;
use std::sync::Arc;

use slotwise_topology::{Address, Node, Shard, Topology};

use super::Sentinel;
use super::records::{is_down, service_name, services};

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
fn subject(shard: &Shard, primary: &Node) -> String {
    format!("{} {}", service_name(shard), place(primary.address()))
}

fn of_services(before: &Topology, now: &Topology) -> Vec<Event> {
    let mut events = Vec::new();
    let mut emit = |channels: &[&'static str], text: String| {
        events.extend(channels.iter().map(|&channel| Event { channel, text: text.clone() }));
    };
    for (shard, primary) in services(before).filter(|(shard, _)| now.shard(shard.id).is_none()) {
        emit(&["-monitor"], format!("master {}", subject(shard, primary)));
    }
    for (shard, primary) in services(now) {
        let Some((earlier, old_primary)) = before.shard(shard.id).zip(before.primary_of(shard.id))
        else {
            emit(&["+monitor"], format!("master {}", subject(shard, primary)));
            continue;
        };
        let has_switched = old_primary.address() != primary.address();
        let master = format!("master {}", subject(earlier, old_primary));
        match (is_down(earlier, old_primary), is_down(shard, primary)) {
            (false, true) if !has_switched => emit(&["+sdown", "+odown"], master.clone()),
            (true, false) if !has_switched => emit(&["-sdown", "-odown"], master.clone()),
            _ => {}
        }
        if earlier.handover.is_none() && (shard.handover.is_some() || has_switched) {
            emit(&["+try-failover", "+elected-leader"], master.clone());
        }
        if has_switched {
            emit(&["+failover-end"], master);
            let (from, to) = (subject(earlier, old_primary), place(primary.address()));
            emit(&["+switch-master"], format!("{from} {to}"));
        }
        for replica in now.members(shard.id).filter(|node| node.id() != primary.id()) {
            let (address, service) = (replica.address(), subject(shard, primary));
            let text = format!("slave {address} {} @ {service}", place(address));
            let known =
                before.node(replica.id()).filter(|it| it.address() == address && !has_switched);
            if known.is_none() {
                emit(&["+slave"], text.clone());
            }
            if known.is_some_and(|known| known.down) != replica.down {
                emit(&[if replica.down { "+sdown" } else { "-sdown" }], text.clone());
            }
            let is_in_sync = |shard: &Shard| shard.in_sync.contains(&replica.process());
            if is_in_sync(shard) && (has_switched || !is_in_sync(earlier)) {
                if replica.id() == old_primary.id() {
                    emit(&["+convert-to-slave"], text.clone());
                }
                emit(&["+slave-reconf-done", "+replica-reconf-done"], text);
            }
        }
    }
    events
}

fn of_peers(before: &HashSet<Address>, now: &HashSet<Address>, topology: &Topology) -> Vec<Event> {
    let mut events = Vec::new();
    for peer in before.symmetric_difference(now) {
        let channels = if now.contains(peer) { &["+sentinel", "-sdown"][..] } else { &["+sdown"] };
        for (shard, primary) in services(topology) {
            let id = super::records::coordinator_id(topology, peer);
            let text = format!("sentinel {id} {} @ {}", place(peer), subject(shard, primary));
            events.extend(channels.iter().map(|&channel| Event { channel, text: text.clone() }));
        }
    }
    events
}
