//! Node ids and addresses as text.

use std::fmt;
use std::str::FromStr;

use super::{Address, NodeId, Process};

/// A process's gRPC port is this far above its RESP port unless its address says otherwise.
pub const CONTROL_PORT_OFFSET: u16 = 10_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidName {
    #[error("a node id is 40 hexadecimal digits")]
    NodeId,
    #[error("'{0}' is not an address; write HOST:PORT, or HOST:PORT@CONTROL-PORT")]
    Address(String),
    #[error("write a slot, or FIRST-LAST in rising order, from 0 to 16383")]
    Slots,
    #[error("port {0} leaves no room for a control port {CONTROL_PORT_OFFSET} above it")]
    PortTooHigh(u16),
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}{:016x}{:08x}", self.high, self.middle, self.low)
    }
}

impl FromStr for NodeId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let mut bytes = [0; 20];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| InvalidName::NodeId)?;
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let (high, middle, low) =
            (number(&bytes[..8]), number(&bytes[8..16]), number(&bytes[16..]));
        Ok(NodeId { high, middle, low: low as u32 })
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.incarnation)
    }
}

impl FromStr for Process {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (node, incarnation) = text.split_once('/').ok_or(InvalidName::NodeId)?;
        let incarnation = incarnation.parse().map_err(|_| InvalidName::NodeId)?;
        Ok(Process { node: node.parse()?, incarnation })
    }
}

impl Address {
    /// An address with the usual control port.
    pub fn new(host: &str, port: u16) -> Result<Self, InvalidName> {
        let control =
            port.checked_add(CONTROL_PORT_OFFSET).ok_or(InvalidName::PortTooHigh(port))?;
        Ok(Address { host: host.into(), port: port.into(), control_port: control.into() })
    }

    /// Where to connect for gRPC.
    pub fn control(&self) -> (&str, u16) {
        (&self.host, self.control_port as u16)
    }

    /// The form that parses back to this address.
    pub fn in_full(&self) -> String {
        format!("{self}@{}", self.control_port)
    }
}

/// `host:port` with no brackets around an IPv6 address, as Redis writes it in redirections.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}:{}", self.host, self.port))
    }
}

/// For whatever takes one address or several.
impl AsRef<[Address]> for Address {
    fn as_ref(&self) -> &[Address] {
        std::slice::from_ref(self)
    }
}

impl FromStr for Address {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let invalid = || InvalidName::Address(text.into());
        let number = |digits: &str| digits.parse().ok().filter(|&port| port > 0u16);
        let (host, ports) = text.trim().rsplit_once(':').ok_or_else(invalid)?;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        if host.is_empty() || host.contains(['/', ' ', ',', '@']) {
            return Err(invalid());
        }
        let Some((port, control)) = ports.split_once('@') else {
            return Address::new(host, number(ports).ok_or_else(invalid)?);
        };
        let (port, control) = number(port).zip(number(control)).ok_or_else(invalid)?;
        Ok(Address { host: host.into(), port: port.into(), control_port: control.into() })
    }
}
