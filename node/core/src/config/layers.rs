//! Values that lie over a node's own: the cluster's lasting settings, and a password from outside
//! the configuration. They are in force, but never written to the node's file.

use std::collections::BTreeMap;

use slotwise_topology::LastingOption;

use super::{Config, Known, Setting, lasting};

#[derive(Clone, Debug, Default)]
pub(super) struct Layers {
    /// The node's own values that are not in force.
    covered: BTreeMap<String, Vec<u8>>,
    /// The lasting settings that have been taken up.
    lasting: BTreeMap<String, LastingOption>,
    /// What options would be but for `CONFIG SET` on this node alone.
    expected: BTreeMap<String, Vec<u8>>,
}

impl Layers {
    /// The value in force is the node's own from now on.
    pub fn forget_covered(&mut self, setting: &Setting) {
        self.covered.remove(&setting.name());
    }
}

impl Config {
    /// Puts a value in force that `CONFIG REWRITE` must not write.
    pub fn cover(&mut self, name: &str, value: &[u8]) -> Result<(), String> {
        let Some(Known::Effective(setting)) = Known::find(name) else {
            return Err("this version has no such option".into());
        };
        let own = self.own_value(setting);
        let mut values = self.values.clone();
        (setting.parse)(&mut values, &own)?;
        (setting.parse)(&mut values, value)?;
        self.values = values;
        self.layers.covered.insert(setting.name(), own);
        Ok(())
    }

    fn uncover(&mut self, name: &str) -> Result<(), String> {
        match self.layers.covered.remove(name).zip(Known::find(name)) {
            Some((own, option)) => self.set(option, &own),
            None => Ok(()),
        }
    }

    pub(super) fn own_value(&self, setting: &Setting) -> Vec<u8> {
        self.layers.covered.get(&setting.name()).cloned().unwrap_or_else(|| (setting.render)(self))
    }

    /// The names of the lasting settings that have been set or unset since they were taken up.
    pub fn outdated_by(&self, options: &[LastingOption]) -> Vec<String> {
        let taken = &self.layers.lasting;
        let unset = taken.keys().filter(|name| options.iter().all(|it| it.name != **name));
        let set = options.iter().filter(|it| taken.get(&it.name) != Some(it));
        unset.chain(set.map(|option| &option.name)).cloned().collect()
    }

    /// Gives an option its value among `options`, or else the node's own.
    pub fn take_lasting(&mut self, name: &str, options: &[LastingOption]) -> Result<(), String> {
        self.layers.expected.remove(name);
        let Some(option) = options.iter().find(|option| option.name == name) else {
            self.layers.lasting.remove(name);
            return self.uncover(name);
        };
        self.layers.lasting.insert(name.into(), option.clone());
        lasting::setting(name)?;
        let outcome = self.cover(name, option.value.as_bytes());
        let expected = self.get(name).filter(|_| outcome.is_ok());
        self.layers.expected.insert(name.into(), expected.unwrap_or(option.value.clone().into()));
        outcome
    }

    /// [`Config::set`] for a running node, which may then differ from the others.
    pub fn set_locally(&mut self, option: Known, value: &[u8]) -> Result<(), String> {
        if let Known::Effective(setting) = option
            && lasting::setting(&setting.name()).is_ok()
        {
            let before = (setting.render)(self);
            self.layers.expected.entry(setting.name()).or_insert(before);
        }
        self.set(option, value)
    }

    /// `name=value` for each option that this node alone may have at that value.
    pub fn local_values(&self) -> Vec<String> {
        let differs = |(name, expected): (&String, &Vec<u8>)| {
            let value = self.get(name).filter(|value| value != expected)?;
            Some(format!("{name}={}", value.escape_ascii()))
        };
        self.layers.expected.iter().filter_map(differs).collect()
    }
}
