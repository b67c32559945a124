//! The letters of `notify-keyspace-events`.

use bitflags::bitflags;
use slotwise_engine::db::EventClass;

use super::codec::{Codec, Text};

bitflags! {
    /// The families of channels that notifications are published on.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Channels: u8 {
        const KEYSPACE = 1;
        const KEYEVENT = 1 << 1;
        const SUBKEYSPACE = 1 << 2;
        const SUBKEYEVENT = 1 << 3;
        const SUBKEYSPACE_ITEM = 1 << 4;
        const SUBKEYSPACE_EVENT = 1 << 5;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notifications {
    pub classes: EventClass,
    pub channels: Channels,
    /// What the keyspace must record for them, worked out once rather than for each command.
    pub recorded: EventClass,
}

/// What `A` stands for.
const USUAL_LETTERS: [(u8, EventClass); 11] = [
    (b'g', EventClass::GENERIC),
    (b'$', EventClass::STRING),
    (b'l', EventClass::LIST),
    (b's', EventClass::SET),
    (b'h', EventClass::HASH),
    (b'z', EventClass::ZSET),
    (b'x', EventClass::EXPIRED),
    (b'e', EventClass::EVICTED),
    (b't', EventClass::STREAM),
    (b'd', EventClass::MODULE),
    (b'a', EventClass::ARRAY),
];

/// In the order in which Redis shows them.
const OTHER_LETTERS: [(u8, EventClass, Channels); 10] = [
    (b'n', EventClass::NEW, Channels::empty()),
    (b'o', EventClass::OVERWRITTEN, Channels::empty()),
    (b'c', EventClass::TYPE_CHANGED, Channels::empty()),
    (b'K', EventClass::empty(), Channels::KEYSPACE),
    (b'E', EventClass::empty(), Channels::KEYEVENT),
    (b'm', EventClass::KEY_MISS, Channels::empty()),
    (b'S', EventClass::empty(), Channels::SUBKEYSPACE),
    (b'T', EventClass::empty(), Channels::SUBKEYEVENT),
    (b'I', EventClass::empty(), Channels::SUBKEYSPACE_ITEM),
    (b'V', EventClass::empty(), Channels::SUBKEYSPACE_EVENT),
];

fn usual_classes() -> EventClass {
    USUAL_LETTERS.iter().map(|&(_, class)| class).collect()
}

fn letters() -> impl Iterator<Item = (u8, EventClass, Channels)> {
    let usual = [(b'A', usual_classes())].into_iter().chain(USUAL_LETTERS);
    usual.map(|(letter, class)| (letter, class, Channels::empty())).chain(OTHER_LETTERS)
}

impl Codec<Notifications> for Text {
    fn parse(&self, text: &[u8], value: &mut Notifications) -> Result<(), String> {
        *value = Notifications::default();
        for &letter in text {
            let (_, classes, channels) = letters()
                .find(|&(known, ..)| known == letter)
                .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
            value.classes |= classes;
            value.channels |= channels;
        }
        if !value.channels.is_empty() {
            let of_subkeys = value.channels - Channels::KEYSPACE - Channels::KEYEVENT;
            value.recorded = value.classes;
            value.recorded.set(EventClass::SUBKEYS, !of_subkeys.is_empty());
        }
        Ok(())
    }

    fn render(&self, value: &Notifications) -> Vec<u8> {
        let (mut unnamed, mut text) = (value.classes, Vec::new());
        for (letter, classes, channels) in letters() {
            if unnamed.contains(classes) && value.channels.contains(channels) {
                unnamed -= classes;
                text.push(letter);
            }
        }
        text
    }
}
