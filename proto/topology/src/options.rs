//! The node options that hold on every node. Only nodes know what they mean.

use prost::Message;

use super::change::{Notice, Refusal, invalid};
use super::{Feature, LastingOption, OptionChange, Topology};

/// Every update of the topology carries them whole.
const MOST_BYTES: usize = 8 << 10;

impl Topology {
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|option| option.name == name).map(|option| option.value.as_str())
    }

    pub(super) fn change_options(&mut self, change: &OptionChange) -> Result<Notice, Refusal> {
        self.require(Feature::LastingOptions)?;
        let (mut options, mut news) = (self.options.clone(), Vec::new());
        let removed = options.extract_if(.., |option| change.unset.contains(&option.name));
        news.extend(removed.map(|option| format!("{} is each node's own again", option.name)));
        for option @ LastingOption { name, value, .. } in &change.set {
            if change.resets_nodes || self.option(name) != Some(value) {
                options.retain(|old| old.name != *name);
                options.push(LastingOption { revision: Some(self.revision), ..option.clone() });
                news.push(format!("{name} is {value:?} on every node"));
            }
            if options.iter().map(Message::encoded_len).sum::<usize>() > MOST_BYTES {
                return invalid("a cluster's lasting settings may take 8 KB in all");
            }
        }
        options.sort_by(|a, b| a.name.cmp(&b.name));
        self.options = options;
        Ok((!news.is_empty()).then(|| ("configured", news.join("; "))))
    }
}
