//! Whether a coordinator with an empty directory founds a group or joins one.
//!
//! It may have lost a log, and with it a vote. So it takes a founder's id only if, during this run,
//! no founder's log had any entry. It then waits until the others have found the same, so that the
//! slowest is not taken for one that lost its log.

use slotwise_topology::Address;
use slotwise_transport::control::CoordinatorState;

#[derive(Debug, PartialEq)]
pub enum Course {
    /// The cluster with this id.
    Join(u64),
    /// For this reason.
    Wait(String),
    BeWilling,
    Found,
}

/// `peers` are the other founders, each with its answer.
pub fn choose_course(
    own: &CoordinatorState,
    peers: &[(Address, Option<CoordinatorState>)],
) -> Course {
    let states = || peers.iter().filter_map(|(_, state)| state.as_ref());
    let members = states().filter(|state| state.topology.cluster_id != 0);
    if let Some(member) = members.max_by_key(|state| state.leading) {
        return Course::Join(member.topology.cluster_id);
    }
    let silent = peers.iter().filter(|(_, state)| state.is_none()).map(|(it, _)| it.to_string());
    let silent = Vec::from_iter(silent).join(", ");
    let is_undecided = |state: &CoordinatorState| state.is_waiting() && !state.is_willing();
    if states().chain([own]).any(|state| state.has_foreign_callers()) {
        Course::Wait(
            "nodes call that belong to a cluster which no coordinator knows. Bring back the \
             coordinators' directories, or run `slotwise recover-coordinators`"
                .into(),
        )
    } else if !silent.is_empty() {
        Course::Wait(format!(
            "a group is founded only when all its members answer; not yet: {silent}"
        ))
    } else if !own.is_willing() && states().any(|state| state.has_history()) {
        Course::Wait("a group exists, and has no leader yet".into())
    } else if !own.is_willing() {
        Course::BeWilling
    } else if states().any(is_undecided) {
        Course::Wait("the other founders are not ready yet".into())
    } else {
        Course::Found
    }
}

#[test]
fn a_group_is_founded_only_by_members_that_all_answer_and_never_voted() {
    let state = |word: &str| {
        let mut state = CoordinatorState {
            is_waiting: Some(["empty", "willing", "called"].contains(&word)),
            is_willing: Some(word == "willing"),
            has_history: Some(["voted", "member"].contains(&word)),
            has_foreign_callers: Some(word == "called"),
            ..CoordinatorState::default()
        };
        state.topology.cluster_id = if word == "member" { 7 } else { 0 };
        (word != "silent").then_some(state)
    };
    let course = |own, peers: [&str; 2]| {
        let peers = peers.map(|word| (Address::default(), state(word)));
        match choose_course(&state(own).unwrap(), &peers) {
            Course::Wait(_) => None,
            course => Some(course),
        }
    };
    assert_eq!(course("empty", ["empty", "willing"]), Some(Course::BeWilling));
    assert_eq!(course("willing", ["empty", "willing"]), None);
    assert_eq!(course("willing", ["started", "willing"]), Some(Course::Found));
    assert_eq!(course("willing", ["voted", "voted"]), Some(Course::Found));
    assert_eq!(course("empty", ["silent", "member"]), Some(Course::Join(7)));
    for peers in [["empty", "silent"], ["empty", "voted"], ["empty", "called"]] {
        assert_eq!(course("empty", peers), None);
    }
    assert_eq!(course("called", ["empty", "empty"]), None);
}
