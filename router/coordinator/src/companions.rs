//! The routers, archives and followers that have announced themselves. They are no members, so
//! this is kept in memory only, and only for showing.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use slotwise_transport::control::Companion;
use slotwise_transport::control::companion::Kind;

const MOST_COMPANIONS: usize = 256;
const LONGEST_TEXT: usize = 256;
/// Routers come and go, but an archive that has stopped is news for long.
const ROUTER_MEMORY: Duration = Duration::from_secs(10);
const COPY_MEMORY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default)]
pub struct Companions(Arc<Mutex<Vec<(Instant, Companion)>>>);

impl Companions {
    pub fn note(&self, now: Instant, mut new: Companion) {
        for text in [&mut new.host, &mut new.subject, &mut new.version] {
            *text = text[..text.floor_char_boundary(LONGEST_TEXT)].into();
        }
        // A copy that comes back on another host is the same copy.
        let is_same = |old: &Companion| {
            (old.kind, &old.subject) == (new.kind, &new.subject)
                && (old.host == new.host || new.kind() != Kind::Router)
        };
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(heard, old)| !is_same(old) && is_remembered(old, now - *heard));
        if all.len() < MOST_COMPANIONS {
            all.push((now, new));
        }
    }

    pub fn list(&self, now: Instant) -> Vec<Companion> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let remembered = all.iter().filter(|(heard, it)| is_remembered(it, now - *heard));
        let with_silence = |(heard, it): &(Instant, Companion)| Companion {
            silent_ms: Some((now - *heard).as_millis() as u64),
            ..it.clone()
        };
        let mut list = Vec::from_iter(remembered.map(with_silence));
        list.sort_by_cached_key(|it| (it.kind, it.host.clone(), it.subject.clone()));
        list
    }
}

fn is_remembered(companion: &Companion, silence: Duration) -> bool {
    silence < if companion.kind() == Kind::Router { ROUTER_MEMORY } else { COPY_MEMORY }
}

#[test]
fn a_silent_router_is_forgotten_and_a_silent_archive_is_not() {
    let (companions, start) = (Companions::default(), Instant::now());
    let on = |kind: Kind, host: &str| Companion {
        kind: kind.into(),
        host: host.into(),
        ..Companion::default()
    };
    for (kind, host) in
        [Kind::Router, Kind::Archive].into_iter().flat_map(|it| [(it, "a"), (it, "b")])
    {
        companions.note(start, on(kind, host));
    }
    assert_eq!(companions.list(start).len(), 3);
    let archive = Companion { silent_ms: Some(60_000), ..on(Kind::Archive, "b") };
    assert_eq!(companions.list(start + Duration::from_secs(60)), [archive]);
    (0..1000).for_each(|number| companions.note(start, on(Kind::Router, &number.to_string())));
    assert_eq!(companions.list(start).len(), MOST_COMPANIONS);
}
