//! The name under which Sentinel clients ask for a cluster of one shard.

use super::change::{Notice, Refusal, invalid};
use super::{Feature, Topology};

const LONGEST_NAME: usize = 128;

/// The name must stay one word in Sentinel's events and in `INFO`, and no shard's own.
pub fn check_sentinel_name(name: &str) -> Result<(), Refusal> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if name.len() > LONGEST_NAME || !name.bytes().all(is_plain) {
        return invalid(format!(
            "a Sentinel name has up to {LONGEST_NAME} letters, digits, dots, hyphens and underscores"
        ));
    }
    match name.strip_prefix("shard-").is_some_and(|id| id.parse::<u32>().is_ok()) {
        true => invalid("each shard has such a name already; choose another, such as mymaster"),
        false => Ok(()),
    }
}

impl Topology {
    /// An empty name takes the present one away.
    pub(super) fn name_for_sentinel(&mut self, name: &str) -> Result<Notice, Refusal> {
        self.require(Feature::SentinelName)?;
        check_sentinel_name(name)?;
        let (text, name) = match name {
            "" => ("the cluster has no Sentinel name any more".into(), None),
            _ => (format!("Sentinel clients find the cluster as {name}"), Some(name.into())),
        };
        let changed = self.sentinel_name != name;
        self.sentinel_name = name;
        Ok(changed.then_some(("configured", text)))
    }
}
