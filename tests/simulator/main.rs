//! Runs real nodes and coordinators on a simulated clock, network and disk, under the mixed workload.
//!
//! `scheduler`, `network`, `socket` and `disk` are the simulated machines. A `server` is a node's
//! core on them, a `node` adds its control thread, and the `world` holds those and the
//! `coordinator`s, which send them `updates`. A `story` inflicts `faults` on it while its `clients`
//! work, and `promises` says what each failover may lose. `shapes` adds what a cluster with a shape
//! lives through.
//!
//! `SLOTWISE_SEEDS=0..1000` chooses the seeds. A range of one seed also prints what happened.

mod clients;
mod coordinator;
mod diary;
mod disk;
mod faults;
mod network;
mod node;
mod promises;
mod scale;
mod scheduler;
mod server;
mod shapes;
mod socket;
mod story;
mod updates;
mod world;

use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use slotwise_workload::Tally;

use story::Ending;
use world::Sabotage;

/// A third of a seed's time would go to the system's allocator.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const DEFAULT_SEEDS: Range<u64> = 0..200;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SLOTWISE_SEEDS") else { return DEFAULT_SEEDS };
    let (first, end) = text.split_once("..").expect("SLOTWISE_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<Ending, String> {
    world::in_isolation(seed, move || story::tell(seed, sabotage))
}

#[test]
fn the_promises_hold_through_random_faults_and_the_cluster_recovers() {
    if seeds().count() == 1 {
        let seed = seeds().start;
        let outcome = world::in_isolation(seed, move || diary::printed(|| story::tell(seed, None)));
        return outcome.map(drop).unwrap_or_else(|fault| panic!("{fault}"));
    }
    let (left, outcomes) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let work = || {
        while let Some(seed) = { left.lock().unwrap().next() } {
            let outcome = simulate(seed, None).map_err(|fault| {
                eprintln!("{fault}\nReplay that with SLOTWISE_SEEDS={seed}..{}\n", seed + 1);
                seed
            });
            outcomes.lock().unwrap().push(outcome);
        }
    };
    let workers = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));

    let (mut failed, mut requests, mut failovers, mut moves) = (vec![], Tally::default(), 0, 0);
    let mut releases = 0;
    for outcome in outcomes.into_inner().unwrap() {
        match outcome {
            Ok(ending) => {
                requests += ending.requests;
                releases += ending.releases;
                (failovers, moves) = (failovers + ending.failovers, moves + ending.moves);
            }
            Err(seed) => failed.push(seed),
        }
    }
    println!(
        "seeds {:?}: {failovers} failovers, {moves} moves, {releases} releases, {requests:?}",
        seeds()
    );
    assert_eq!(failed, [0; 0], "these seeds broke a promise");
    let Tally { transactions, scripts, blocking, across_slots, unknown, .. } = requests;
    let counts =
        [failovers, moves, releases, transactions, scripts, blocking, across_slots, unknown];
    let is_harsh = counts.iter().all(|&count| count >= seeds().count() as u64 / 2);
    assert!(requests.detours >= seeds().count() as u64 / 20, "too few detours were taken");
    assert!(is_harsh, "the faults or the workload are too mild");
}

/// A spare is asked about a whole database, and spares are released before they hear of joining.
#[test]
fn rare_paths_of_spares_are_taken() {
    for seed in [689, 897, 953] {
        simulate(seed, None).unwrap();
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..4 {
        assert_eq!(simulate(seed, None).unwrap(), simulate(seed, None).unwrap());
    }
}

/// A search is slow without optimisation, so it starts at a seed that is known to show the fault.
/// When a change makes that another, run this with `--profile simulator` and take the one it prints.
fn assert_caught(sabotage: Sabotage, known_seed: u64) {
    let shows = |&seed: &u64| {
        simulate(seed, Some(sabotage)).is_err_and(|fault| fault.contains("differ from the model"))
    };
    let mut seeds = [known_seed].into_iter().chain(0..2000);
    let seed = seeds.find(shows).unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
    assert_eq!(simulate(seed, None).err(), None, "the sabotage is not to blame");
    println!("seed {seed} shows {sabotage:?}");
}

#[test]
fn with_leases_that_never_end_two_primaries_acknowledge_writes() {
    assert_caught(Sabotage::IgnoreLeases, 24);
}

#[test]
fn without_the_version_guard_writes_are_lost() {
    assert_caught(Sabotage::IgnoreVersions, 3);
}

#[test]
fn without_incarnations_a_restarted_primary_wipes_its_replicas() {
    assert_caught(Sabotage::ReuseIncarnations, 0);
}
