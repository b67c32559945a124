//! Runs the real coordinators, and the nodes' real logic for leases, failover and moving slots,
//! against a fake clock, network and disk. The storage engine is a model: a shard's data is a list
//! of writes.
//!
//! `SLOTWISE_SEEDS=0..100000 cargo test --release the_promises_hold` runs other seeds. A range of one seed
//! also prints what happened.

mod coordinators;
mod engine;
mod faults;
mod keys;
mod network;
mod nodes;
mod promises;
mod scale;
mod site;
mod store;
mod world;

use std::ops::Range;

use world::{Sabotage, World};

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SLOTWISE_SEEDS") else { return 0..200 };
    let (first, end) = text.split_once("..").expect("SLOTWISE_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_promises_hold_through_random_faults_and_the_cluster_recovers() {
    let (mut promotions, mut moves, mut failed) = (0, 0, Vec::new());
    for seed in seeds() {
        let mut world = World::new(seed, None);
        let outcome = world.run();
        if seeds().count() == 1 {
            println!("{}", world.diary.join("\n"));
        }
        if let Err(fault) = outcome {
            eprintln!("{fault}; replay with SLOTWISE_SEEDS={seed}..{}", seed + 1);
            failed.push(seed);
        }
        promotions += world.promises.promotions();
        moves += world.promises.latest().last_reshard() as usize;
    }
    assert_eq!(failed, [0; 0], "these seeds broke a promise");
    assert!(
        seeds().count() == 1 || promotions.min(moves) >= seeds().count() / 2,
        "only {promotions} promotions and {moves} moves: the faults are too mild"
    );
}

/// In this seed, the answer to a source that has given a slot up takes until the slot is back.
#[test]
fn a_slot_that_has_come_back_is_not_given_up_again() {
    assert_eq!(World::new(8998, None).run(), Ok(()));
}

#[test]
fn a_seed_replays_exactly() {
    let diary = || {
        let mut world = World::new(8, None);
        world.run().unwrap();
        world.diary
    };
    assert_eq!(diary(), diary());
}

fn assert_caught(sabotage: Sabotage, symptom: &str) {
    let shows = |&seed: &u64| {
        World::new(seed, Some(sabotage)).run().is_err_and(|fault| fault.contains(symptom))
    };
    let seed = (0..5000).find(shows).unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
    assert_eq!(World::new(seed, None).run(), Ok(()), "the sabotage is not to blame");
    println!("seed {seed} shows {sabotage:?}");
}

#[test]
fn without_the_lease_check_two_primaries_acknowledge_writes() {
    assert_caught(Sabotage::IgnoreLeases, "two writers");
}

#[test]
fn without_the_version_guard_writes_are_lost() {
    assert_caught(Sabotage::IgnoreVersions, "lost");
}

#[test]
fn without_incarnations_a_restarted_primary_wipes_its_replicas() {
    assert_caught(Sabotage::ReuseIncarnations, "lost");
}

#[test]
fn without_holding_slots_that_change_hands_writes_are_lost() {
    assert_caught(Sabotage::IgnoreHolds, "lost");
}
