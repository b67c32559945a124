//! Runs the real coordinators and the real lease and failover logic of the nodes against a fake
//! clock, network and disk. The storage engine is a model: a shard's data is a list of writes.
//!
//! `SLOTWISE_SEEDS=0..100000 cargo test --release simulator` runs other seeds. A range of one seed
//! also prints what happened.

mod engine;
mod faults;
mod network;
mod promises;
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
    let mut promotions = 0;
    for seed in seeds() {
        let mut world = World::new(seed, None);
        let outcome = world.run();
        if seeds().count() == 1 {
            println!("{}", world.diary.join("\n"));
        }
        assert_eq!(outcome, Ok(()), "replay with SLOTWISE_SEEDS={seed}..{}", seed + 1);
        promotions += world.promises.promotions();
    }
    assert!(
        promotions >= seeds().count() / 2,
        "only {promotions} promotions: the faults are too mild"
    );
}

#[test]
fn a_seed_replays_exactly() {
    let diary = || {
        let mut world = World::new(7, None);
        world.run().unwrap();
        world.diary
    };
    assert_eq!(diary(), diary());
}

fn assert_caught(sabotage: Sabotage, symptom: &str) {
    let mut faults = (0..1000).filter_map(|seed| World::new(seed, Some(sabotage)).run().err());
    assert!(faults.any(|fault| fault.contains(symptom)), "{sabotage:?} went unnoticed");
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
