use std::rc::Rc;

use futures_util::FutureExt;
use slotwise_wire::slot::Slot;

use super::*;
use crate::environment::Loss;
use crate::keys::Key;
use crate::request::Form;

/// Every request adds one to each key that it touches, and answers with their sum.
struct Counters;

impl Oracle for Counters {
    async fn run(&mut self, before: &State, request: &Request) -> anyhow::Result<(Frame, State)> {
        let mut counts = before.clone().map(|value| value.contents[0].as_integer().unwrap());
        request.touches.iter().for_each(|key| counts[key as usize] += 1);
        let sum = request.touches.iter().map(|key| counts[key as usize]).sum();
        Ok((Frame::Integer(sum), state(counts)))
    }
}

fn state(counts: [i64; 5]) -> State {
    counts.map(|it| Rc::new(Value { contents: vec![Frame::Integer(it)], ..Value::default() }))
}

fn span(seconds: Range<u64>) -> Range<Time> {
    Time::from_secs(seconds.start)..Time::from_secs(seconds.end)
}

fn attempt(keys: &[Key], seconds: Range<u64>, outcome: Outcome) -> Attempt {
    let touches = keys.iter().fold(KeySet::default(), |set, &key| set | key.into());
    let request =
        Request { form: Form::Plain, commands: vec![], touches, first_key: vec![], lapse: None };
    Attempt { request, outcome, span: span(seconds), is_confirmed: false }
}

fn answered(sum: i64) -> Outcome {
    Outcome::Answered(Frame::Integer(sum))
}

const SLOTS: [u16; 2] = [1, 2];

/// The first two keys were both raised at 10, 20 and 30 s.
fn history(confirmed: Option<i64>) -> History {
    let mut history = History::new(SLOTS.map(|it| Slot::new(it).unwrap()), state([0; 5]));
    for count in 1..=3 {
        let at = count as u64 * 10;
        history.push(state([count, count, 0, 0, 0]), &span(at..at + 1), confirmed == Some(count));
    }
    history
}

fn failover(slot: u16, at: u64, loss: Loss) -> Failover {
    let (mut slots, slot) = (slotwise_wire::slot::SlotSet::default(), Slot::new(slot).unwrap());
    slots.insert(slot, slot);
    Failover { slots, at: Time::from_secs(at), loss, splits_slots: false, tears_values: false }
}

fn unreplicated(since: u64) -> Loss {
    Loss::Unreplicated { since: Time::from_secs(since) }
}

/// Whether something was lost, or `None` if the judge objects. The keys are read at 100 s.
fn verdict(
    history: &History,
    attempts: &[Attempt],
    found: [i64; 5],
    failovers: &[Failover],
) -> Option<bool> {
    let found = found.map(|count| vec![Frame::Integer(count)]);
    let observation = Observation { attempts, found: &found, span: span(100..101) };
    let explanation = explain(&mut Counters, history, &observation, failovers).now_or_never();
    explanation.unwrap().unwrap().map(|it| it.has_loss)
}

#[test]
fn a_wrong_reply_a_lost_write_and_a_doubled_one_all_fail() {
    let judge = |reply, first| {
        let attempts = [attempt(&[Key::First], 40..41, answered(reply))];
        verdict(&history(None), &attempts, [first, 3, 0, 0, 0], &[])
    };
    assert_eq!(judge(4, 4), Some(false));
    assert_eq!([judge(5, 4), judge(4, 3), judge(4, 5)], [None; 3]);
}

#[test]
fn a_refusal_must_have_had_no_effect() {
    let attempts = [attempt(&[Key::First], 40..41, Outcome::Refused("TRYAGAIN".into()))];
    assert_eq!(verdict(&history(None), &attempts, [3, 3, 0, 0, 0], &[]), Some(false));
    assert_eq!(verdict(&history(None), &attempts, [4, 3, 0, 0, 0], &[]), None);
}

#[test]
fn a_request_in_doubt_has_all_of_its_effect_or_none() {
    let attempts = [attempt(&[Key::First, Key::Remote], 40..41, Outcome::InDoubt)];
    let judge = |first, remote| verdict(&history(None), &attempts, [first, 3, 0, 0, remote], &[]);
    assert_eq!([judge(3, 0), judge(4, 1)], [Some(false); 2]);
    assert_eq!([judge(4, 0), judge(3, 1), judge(5, 2)], [None; 3]);
}

#[test]
fn only_requests_that_overlap_may_change_places() {
    let judge = |second| {
        let attempts = [(40..50, 5), (second, 4)];
        let attempts = attempts.map(|(time, reply)| attempt(&[Key::First], time, answered(reply)));
        verdict(&history(None), &attempts, [5, 3, 0, 0, 0], &[])
    };
    assert_eq!([judge(45..46), judge(50..51)], [Some(false), None]);
}

#[test]
fn a_failover_may_lose_only_what_the_replicas_were_not_known_to_have() {
    let judge = |count, loss| {
        verdict(&history(None), &[], [count, count, 0, 0, 0], &[failover(1, 35, loss)])
    };
    assert_eq!([judge(2, unreplicated(15)), judge(1, unreplicated(15))], [Some(true); 2]);
    assert_eq!(judge(0, unreplicated(15)), None);
    assert_eq!(judge(2, Loss::Nothing), None);
}

#[test]
fn a_failover_excuses_neither_later_writes_nor_those_of_other_slots() {
    let judge = |failover| verdict(&history(None), &[], [2, 2, 0, 0, 0], &[failover]);
    assert_eq!(judge(failover(1, 25, unreplicated(0))), None);
    assert_eq!(judge(failover(2, 35, unreplicated(0))), None);
}

#[test]
fn what_wait_has_confirmed_lasts_while_a_replica_does() {
    let judge = |count, loss| {
        verdict(&history(Some(2)), &[], [count, count, 0, 0, 0], &[failover(1, 35, loss)])
    };
    assert_eq!([judge(2, unreplicated(0)), judge(1, unreplicated(0))], [Some(true), None]);
    assert_eq!(judge(1, Loss::Unsaved { since: Time::ZERO }), Some(true));
}

#[test]
fn the_keys_of_a_slot_go_back_together_unless_it_was_on_two_shards() {
    let judge = |splits_slots| {
        let failover = Failover { splits_slots, ..failover(1, 35, unreplicated(0)) };
        verdict(&history(None), &[], [3, 2, 0, 0, 0], &[failover])
    };
    assert_eq!([judge(false), judge(true)], [None, Some(true)]);
}

#[test]
fn a_request_may_run_on_what_a_failover_has_left_but_not_before_it() {
    let attempts = [attempt(&[Key::First], 40..41, answered(2))];
    let judge = |at| {
        verdict(&history(None), &attempts, [2, 1, 0, 0, 0], &[failover(1, at, unreplicated(15))])
    };
    assert_eq!([judge(35), judge(45)], [Some(true), None]);
}

#[test]
fn a_history_forgets_only_what_is_safe() {
    let mut history = history(None);
    history.forget_before(Time::from_secs(15));
    let failovers = [failover(1, 35, unreplicated(0))];
    let judge = |count| verdict(&history, &[], [count, count, 0, 0, 0], &failovers);
    assert_eq!([judge(1), judge(0)], [Some(true), None]);
}

#[test]
fn a_write_in_doubt_that_did_not_show_may_return_only_from_a_disk() {
    let mut history = history(None);
    history.note_vanished(state([4, 3, 0, 0, 0]), &span(40..41));
    let judge = |loss| verdict(&history, &[], [4, 3, 0, 0, 0], &[failover(1, 50, loss)]);
    assert_eq!(
        [judge(Loss::Nothing), judge(Loss::Unsaved { since: Time::ZERO })],
        [None, Some(true)]
    );
}
