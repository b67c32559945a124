//! The answer to `CLUSTER SLOTS`, from any Redis-compatible server.

use std::ops::RangeInclusive;
use std::sync::Arc;

use slotwise_wire::resp::Frame;
use slotwise_wire::slot::Slot;

/// At least one slot, and at least one node.
pub struct Assignment {
    pub slots: RangeInclusive<u16>,
    /// The primary comes first.
    pub nodes: Vec<Arc<str>>,
    pub primary_id: Option<String>,
}

impl Assignment {
    pub fn covers(&self, slot: Slot) -> bool {
        self.slots.contains(&slot.number())
    }
}

/// In slot order. `informant` is the address of the node that gave the reply.
pub fn parse(reply: &Frame, informant: &str) -> Option<Vec<Assignment>> {
    let slot = |number: &Frame| number.as_integer().and_then(Slot::new).map(Slot::number);
    let node = |node: &Frame| {
        let [host, port, ..] = node.as_array()? else { return None };
        let address = format!("{}:{}", host.as_str().unwrap_or(""), port.as_integer()?);
        Some(completed(&address, informant))
    };
    let assignment = |range: &Frame| {
        let [first, last, nodes @ ..] = range.as_array()? else { return None };
        let primary_id = nodes.first()?.as_array()?.get(2).and_then(Frame::as_str).map(Into::into);
        let nodes: Vec<_> = nodes.iter().map(node).collect::<Option<_>>()?;
        let slots = slot(first)?..=slot(last)?;
        (!slots.is_empty()).then_some(Assignment { slots, nodes, primary_id })
    };
    let mut map: Vec<_> = reply.as_array()?.iter().map(assignment).collect::<Option<_>>()?;
    map.sort_by_key(|assignment| *assignment.slots.start());
    Some(map)
}

/// An address without a host means the host of the node that gave it.
pub fn completed(address: &str, informant: &str) -> Arc<str> {
    match informant.rsplit_once(':') {
        Some((host, _)) if address.rfind(':') == Some(0) => format!("{host}{address}").into(),
        _ => address.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(first: i64, last: i64) -> Option<Vec<Assignment>> {
        let node = Frame::Array(vec![Frame::Null, Frame::Integer(7002)]);
        let range = Frame::Array(vec![Frame::Integer(first), Frame::Integer(last), node]);
        parse(&Frame::Array(vec![range]), "seed:7001")
    }

    #[test]
    fn a_node_without_a_host_has_that_of_the_informant() {
        assert_eq!(&*parsed(0, 16_383).unwrap()[0].nodes[0], "seed:7002");
    }

    #[test]
    fn a_range_that_is_not_of_slots_is_refused() {
        for (first, last) in [(i64::MIN, -1), (0, 16_384), (9, 3)] {
            assert!(parsed(first, last).is_none(), "{first} to {last}");
        }
    }
}
