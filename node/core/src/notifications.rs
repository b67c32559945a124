//! The channels and messages of keyspace notifications.

use slotwise_engine::db::Event;

use crate::config::Channels;

/// Each channel that tells of an event, with its message. `key` is as the subscriber knows it.
pub fn messages(channels: Channels, event: &Event, key: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (name, mut messages) = (event.name.as_bytes(), Vec::new());
    let mut add = |channel: Channels, family: &str, suffix: &[&[u8]], message: &[&[u8]]| {
        if channels.contains(channel) {
            let prefix = format!("__{family}@{}__:", event.database);
            messages.push(([prefix.into_bytes(), suffix.concat()].concat(), message.concat()));
        }
    };
    add(Channels::KEYSPACE, "keyspace", &[key], &[name]);
    add(Channels::KEYEVENT, "keyevent", &[name], &[key]);
    if event.subkeys().next().is_some() {
        let subkeys = event.subkeys().map(with_length).collect::<Vec<_>>().join(&b',');
        add(Channels::SUBKEYSPACE, "subkeyspace", &[key], &[name, b"|", &subkeys]);
        add(Channels::SUBKEYEVENT, "subkeyevent", &[name], &[&with_length(key), b"|", &subkeys]);
        // A line break ends the key here, so a key that has one would be misread.
        for subkey in event.subkeys().filter(|_| !key.contains(&b'\n')) {
            add(Channels::SUBKEYSPACE_ITEM, "subkeyspaceitem", &[key, b"\n", subkey], &[name]);
        }
        add(Channels::SUBKEYSPACE_EVENT, "subkeyspaceevent", &[name, b"|", key], &[&subkeys]);
    }
    messages
}

fn with_length(name: &[u8]) -> Vec<u8> {
    [format!("{}:", name.len()).as_bytes(), name].concat()
}
