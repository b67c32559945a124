//! The coordinators' list of events, which must fit in one gRPC message beside the topology.

use crate::Event;
use crate::control::Ledger;

const KEPT_EVENTS: usize = 1000;
const LONGEST_TEXT: usize = 1024;
const ELLIPSIS: &str = "...";

impl Ledger {
    pub fn record(&mut self, mut event: Event) {
        event.shorten();
        self.events.push(event);
        self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS));
    }

    /// Reads a checkpoint. An earlier release kept texts of any length.
    pub fn from_checkpoint(bytes: &[u8]) -> Result<Ledger, prost::DecodeError> {
        let mut ledger: Ledger = prost::Message::decode(bytes)?;
        ledger.events.iter_mut().for_each(Event::shorten);
        Ok(ledger)
    }
}

impl Event {
    fn shorten(&mut self) {
        if self.text.len() > LONGEST_TEXT {
            let kept = self.text.floor_char_boundary(LONGEST_TEXT - ELLIPSIS.len());
            self.text = [&self.text[..kept], ELLIPSIS].concat();
        }
    }
}

#[test]
fn events_are_bounded_in_number_and_length_wherever_they_come_from() {
    use prost::Message;

    let long = Event { text: "é".repeat(5000), ..Event::default() };
    let old = Ledger { events: vec![long.clone(); KEPT_EVENTS], ..Ledger::default() };
    let mut ledger = Ledger::from_checkpoint(&old.encode_to_vec()).unwrap();
    ledger.record(long);
    assert_eq!(ledger.events.len(), KEPT_EVENTS);
    assert!(
        ledger.events.iter().all(|it| it.text.len() <= LONGEST_TEXT && it.text.ends_with("é..."))
    );
}
