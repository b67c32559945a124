use super::*;

fn process(number: u16, incarnation: u64) -> Process {
    Process { node: NodeId { high: 0, middle: 0, low: number.into() }, incarnation }
}

fn identity(number: u16, incarnation: u64) -> Identity {
    let address = Address::new("127.0.0.1", 7000 + number).unwrap();
    Identity { process: process(number, incarnation), address, ..Identity::default() }
}

fn step(topology: &mut Topology, shard: ShardId, step: Step) -> Result<Option<Event>, Refusal> {
    let change = topology.shard(shard).unwrap().change(step);
    topology.apply(&change.into(), 0)
}

/// Nodes 1 and 2 are the primaries of shards 1 and 2; node 3 is in sync with node 1.
fn two_shards() -> Topology {
    let mut topology = Topology::default();
    let joins = [
        Join { identity: identity(1, 1), replica_of: None, slots: vec![SlotRange::share(0, 2)] },
        Join { identity: identity(2, 1), replica_of: None, slots: vec![SlotRange::share(1, 2)] },
        Join { identity: identity(3, 1), replica_of: Some(process(1, 1).node), slots: vec![] },
    ];
    for join in joins {
        topology.apply(&ChangeKind::Join(join).into(), 0).unwrap();
    }
    step(&mut topology, 1, Step::SetInSync(Processes { processes: vec![process(3, 1)] })).unwrap();
    topology
}

#[test]
fn of_commit_and_abort_only_the_first_applies() {
    let mut topology = two_shards();
    step(&mut topology, 1, Step::BeginSwitchover(process(3, 1))).unwrap();
    let commit = topology.shards[0].change(Step::CommitSwitchover(7));
    let abort = topology.shards[0].change(Step::AbortSwitchover("too slow".into()));
    topology.apply(&commit.into(), 0).unwrap();
    let committed = topology.clone();

    assert_eq!(topology.apply(&abort.into(), 0), Err(Refusal::Outdated));
    assert_eq!(topology, committed);
    assert_eq!(topology.shards[0].primary, process(3, 1));
    assert_eq!(topology.shards[0].in_sync, [process(1, 1)]);
}

#[test]
fn a_restarted_replica_cannot_be_handed_the_shard() {
    let mut topology = two_shards();
    topology.apply(&ChangeKind::Register(identity(3, 2)).into(), 0).unwrap();
    for incarnation in [1, 2] {
        assert!(step(&mut topology, 1, Step::BeginSwitchover(process(3, incarnation))).is_err());
    }
}

#[test]
fn slots_that_move_at_random_keep_one_owner_and_merged_ranges() {
    let (mut topology, mut random) = (two_shards(), fastrand::Rng::with_seed(1));
    for _ in 0..2000 {
        let slot = random.u32(8170..8210);
        let from = topology.owner(slot).unwrap().id;
        let slot_move = SlotMove { slots: vec![SlotRange::single(slot)], to_shard: 3 - from };
        step(&mut topology, from, Step::YieldSlots(slot_move)).unwrap();

        assert_eq!(topology.owner(slot).unwrap().id, 3 - from);
        assert_eq!(topology.shards.iter().map(Shard::slot_count).sum::<u32>(), 16_384);
        for shard in &topology.shards {
            assert!(shard.slots.windows(2).all(|pair| pair[0].last + 1 < pair[1].first));
        }
    }
}

fn order(topology: &mut Topology, slots: &str, mode: Mode) -> Result<Option<Event>, Refusal> {
    let moves = vec![SlotMove { slots: vec![slots.parse().unwrap()], to_shard: 2 }];
    let orders =
        ReshardOrders { moves, mode: mode.into(), bytes_per_second: None, allow_eviction: None };
    topology.apply(&ChangeKind::BeginReshards(orders).into(), 0)
}

#[test]
fn a_handover_ends_the_attempt_at_an_atomic_move() {
    let mut topology = two_shards();
    order(&mut topology, "8000-9000", Mode::Atomic).unwrap();
    assert_eq!(order(&mut topology, "8100", Mode::Atomic), Ok(None), "it is under way");
    assert!(order(&mut topology, "8100", Mode::Keys).is_err());
    let commit = |topology: &Topology| {
        topology.reshards[0].change(ReshardStep::Commit(topology.reshards[0].attempt))
    };
    let before = commit(&topology);
    step(&mut topology, 1, Step::BeginSwitchover(process(3, 1))).unwrap();
    let during = commit(&topology);
    assert_eq!(topology.apply(&during, 0), Err(Refusal::Outdated));
    step(&mut topology, 1, Step::CommitSwitchover(0)).unwrap();
    for late in [before, during] {
        assert_eq!(topology.apply(&late, 0), Err(Refusal::Outdated));
    }

    topology.apply(&commit(&topology), 0).unwrap();
    assert_eq!(topology.shards[1].slots, ["8000-16383".parse().unwrap()]);
    assert!(topology.reshards.is_empty());
}

#[test]
fn a_stopped_move_by_keys_finishes_its_open_slots_and_opens_no_more() {
    let mut topology = two_shards();
    order(&mut topology, "0-9", Mode::Keys).unwrap();
    let slots = |text: &str| SlotMove { slots: vec![text.parse().unwrap()], to_shard: 2 };
    step(&mut topology, 1, Step::OpenMigration(slots("0-3"))).unwrap();
    topology.apply(&topology.reshards[0].change(ReshardStep::Stop("enough".into())), 0).unwrap();
    assert!(step(&mut topology, 1, Step::OpenMigration(slots("4"))).is_err());

    let event = step(&mut topology, 1, Step::YieldSlots(slots("0-3"))).unwrap().unwrap();
    assert_eq!(event.text, "reshard 1 of slots 4-9 from shard 1 to 2 was stopped: enough");
    assert!(topology.reshards.is_empty() && topology.migrations.is_empty());
}

#[test]
fn a_slot_is_not_opened_for_a_job_that_was_stopped_first() {
    let mut topology = two_shards();
    order(&mut topology, "0", Mode::Keys).unwrap();
    let slots = SlotMove { slots: vec![SlotRange::single(0)], to_shard: 2 };
    let late = topology.shards[0].change(Step::OpenMigration(slots));
    topology.apply(&topology.reshards[0].change(ReshardStep::Stop("enough".into())), 0).unwrap();
    assert_eq!(topology.apply(&late.into(), 0), Err(Refusal::Outdated));
}

#[test]
fn an_owned_slot_cannot_be_added_again() {
    let ranges = vec![SlotRange { first: 8190, last: 8200 }];
    let refusal = step(&mut two_shards(), 2, Step::AddSlots(Slots { ranges })).unwrap_err();
    assert_eq!(refusal.to_string(), "Slot 8190 is already busy");
}

#[test]
fn names_survive_being_written_and_read() {
    let id = NodeId { high: 0xab, middle: u64::MAX, low: 7 };
    assert_eq!(id.to_string().parse(), Ok(id));
    for text in ["db1:7001@17001", "::1:7001@9"] {
        assert_eq!(text.parse::<Address>().unwrap().in_full(), text);
    }
    assert_eq!(" [::1]:7001 ".parse::<Address>().unwrap().in_full(), "::1:7001@17001");
    for text in ["7001", ":7001", "host:0", "host:60000", "redis://host:7001"] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
}

#[test]
fn a_primary_leaves_only_without_slots_and_neither_its_id_nor_its_shards_comes_back() {
    let mut topology = two_shards();
    let remove = |topology: &mut Topology, number| {
        topology.apply(&ChangeKind::Remove(process(number, 1).node).into(), 0).map(drop)
    };
    assert!(remove(&mut topology, 2).unwrap_err().to_string().contains("with slots"));
    let slots = SlotMove { slots: vec![SlotRange::share(1, 2)], to_shard: 1 };
    step(&mut topology, 2, Step::YieldSlots(slots)).unwrap();
    let reassignment = Reassignment { node: process(3, 1).node, shard: 2 };
    topology.apply(&ChangeKind::Reassign(reassignment).into(), 0).unwrap();
    assert!(topology.shards[0].in_sync.is_empty());
    assert_eq!([2, 2].map(|number| remove(&mut topology, number)), [Ok(()), Ok(())]);
    assert_eq!(topology.members(1).count(), 2, "its replica has found another shard");

    let join = |number| ChangeKind::Join(Join { identity: identity(number, 9), ..Join::default() });
    assert!(topology.apply(&join(2).into(), 0).is_err());
    topology.apply(&join(4).into(), 0).unwrap();
    assert_eq!(topology.shards.iter().map(|shard| shard.id).collect::<Vec<_>>(), [1, 3]);
}

#[test]
fn a_sentinel_name_waits_for_every_member_and_is_one_word() {
    let mut topology = two_shards();
    let name = |topology: &mut Topology, name: &str| {
        topology.apply(&ChangeKind::SentinelName(name.into()).into(), 0).is_ok()
    };
    assert!(!name(&mut topology, "mymaster"));
    topology.level = Some(LEVEL);
    assert!(name(&mut topology, "mymaster"));
    for bad in ["two words", "a,b", "line\r\n", "shard-2", &"x".repeat(129)] {
        assert!(!name(&mut topology, bad), "{bad}");
    }
    assert_eq!(topology.sentinel_name(), "mymaster");
    assert!(name(&mut topology, "") && topology.sentinel_name.is_none());
}
