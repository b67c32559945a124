//! What a large cluster asks of its coordinators.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use slotwise_topology::{
    Appointment, Cause, Change, ChangeKind, Failover, Join, Position, Processes, Reachability,
    Settings, SlotMove, SlotRange, Step, Topology, User, Users,
};

use crate::coordinator::{CoordinatorHost, Load};
use crate::network::Host;
use crate::node::NodeHost;
use crate::scheduler::{Scheduler, Thread};
use crate::updates::Streams;
use crate::world::{Drift, FAILURE_TIMEOUT_MS, FOUNDERS, World, in_isolation};

const IDLE: Duration = Duration::from_secs(2);
/// From all coordinators together, which makes 4 MB at 2,000 nodes.
const MOST_BYTES_PER_CHANGE_AND_NODE: u64 = 2000;

fn bytes_to_nodes(world: &World) -> u64 {
    world.coordinators.borrow().iter().map(|host| host.load.borrow().bytes_to_nodes).sum()
}

fn require_few_bytes(what: &str, bytes: u64, changes: u64, nodes: usize) -> anyhow::Result<()> {
    println!("{what}: {} bytes per change to {nodes} nodes", bytes / changes);
    let expected = 1..MOST_BYTES_PER_CHANGE_AND_NODE * nodes as u64;
    ensure!(expected.contains(&(bytes / changes)), "{what}: {bytes} bytes for {changes} changes");
    Ok(())
}

fn leader(world: &World) -> Rc<CoordinatorHost> {
    world.coordinators.borrow().iter().find(|host| host.is_leading.get()).unwrap().clone()
}

fn take_leaders_load(world: &World) -> Load {
    leader(world).load.take()
}

#[test]
fn a_large_cluster_idles_without_commits_and_replaces_many_primaries_at_once() {
    let nodes: usize = std::env::var("SLOTWISE_NODES").map_or(40, |text| text.parse().unwrap());
    let plot = async move |world: Rc<World>| {
        // As on real streams: a report that came after its successor would stand for a second.
        world.network.fixed_delay.set(Some(Duration::from_millis(3)));
        let shards = nodes as u32 / 2;
        let slots = Vec::from_iter((0..shards).map(|index| vec![SlotRange::share(index, shards)]));
        let settings = Settings { failure_timeout_ms: FAILURE_TIMEOUT_MS, ..Settings::default() };
        world.form(settings, &slots).await?;
        take_leaders_load(&world);
        world.scheduler.sleep(IDLE).await;
        let idle = take_leaders_load(&world);
        println!("{nodes} nodes, the leader in {IDLE:?} of rest: {idle:?}");
        let work = (idle.syncs, idle.topologies, idle.bytes_to_nodes);
        ensure!(work == (0, 0, 0), "the coordinators do not rest");

        let (bytes, revision) = (bytes_to_nodes(&world), world.topology().revision);
        world.order(ChangeKind::SentinelClients(true));
        world.scheduler.sleep(IDLE / 2).await;
        ensure!(world.topology().revision == revision + 1, "there was not exactly one change");
        require_few_bytes("one change", bytes_to_nodes(&world) - bytes, 1, nodes)?;
        take_leaders_load(&world);
        let (bytes, revision) = (bytes_to_nodes(&world), world.topology().revision);

        let (victims, start) = (10.max(nodes / 20), world.scheduler.now());
        (0..victims).for_each(|index| world.kill_node(index));
        while world.promises.borrow().failovers.len() < victims {
            let took = world.scheduler.now() - start;
            ensure!(took < Duration::from_secs(1), "not all have failed over");
            world.scheduler.sleep(Duration::from_millis(5)).await;
        }
        let (took, load) = (world.scheduler.now() - start, *leader(&world).load.borrow());
        println!("{victims} primaries replaced in {took:?}, the leader meanwhile: {load:?}");
        // The other coordinators send later.
        world.scheduler.sleep(IDLE / 2).await;
        let changes = world.topology().revision - revision;
        require_few_bytes("the failovers", bytes_to_nodes(&world) - bytes, changes, nodes)
    };
    let options = vec![("save", ""), ("repl-backlog-size", "16kb")];
    in_isolation(1, move || World::new(Scheduler::new(1), nodes, options).run(plot)).unwrap();
}

/// The nodes here are only the ends of their streams, which is quick enough for every test run.
#[test]
fn a_change_sends_under_4_mb_to_2000_nodes() {
    const NODES: usize = 2000;
    const SHARDS: usize = NODES / 2;
    let identity = |index| NodeHost::new(index, Drift::default()).identity();
    let join = |index: usize| {
        let replica_of = (index >= SHARDS).then(|| identity(index % SHARDS).process.node);
        let share = (index < SHARDS).then(|| SlotRange::share(index as u32, SHARDS as u32));
        ChangeKind::Join(Join {
            identity: identity(index),
            replica_of,
            slots: Vec::from_iter(share),
        })
    };
    let in_sync = |index| Step::SetInSync(Processes { processes: vec![identity(index).process] });
    let mut topology = Topology { cluster_id: u64::MAX, ..Topology::default() };
    (0..NODES).for_each(|index| drop(topology.apply(&join(index).into(), 0).unwrap()));
    for index in 0..SHARDS {
        topology.apply(&topology.shards[index].change(in_sync(SHARDS + index)).into(), 0).unwrap();
    }

    let caller = Thread::on(Host::Bench);
    let mut coordinators = Vec::from_iter((0..FOUNDERS).map(|_| Streams::default()));
    let mut send = |topology: &Topology| {
        let mut bytes = 0;
        for streams in &mut coordinators {
            streams.publish(Arc::new(topology.clone()));
            for node in 0..NODES {
                let packet = streams.update(node, &caller).unwrap().unwrap();
                bytes += packet.bytes as u64;
                assert_eq!(packet.arrive().unwrap().revision, topology.revision);
            }
        }
        bytes
    };
    println!("on connecting: {} bytes to {NODES} nodes", send(&topology));

    let step = |index: usize, step: Step| {
        move |it: &Topology| it.shards[index].change(step.clone()).into()
    };
    let other = |kind: ChangeKind| move |_: &Topology| kind.clone().into();
    let slot = SlotMove { slots: vec![SlotRange::single(20)], to_shard: 700 };
    let failover = Failover { cause: Cause::Crashed.into(), ..Failover::default() };
    let (primary, position) = (identity(SHARDS).process, Position { epoch: 1, offset: 1 << 40 });
    let death = Reachability { process: identity(0).process, down: true };
    let user =
        User { name: "ann".into(), rules: vec!["on".into(), vec![b'#'; 65], "+@all".into()] };
    type Proposal<'a> = &'a dyn Fn(&Topology) -> Change;
    let changes: [(_, Proposal); _] = [
        ("a node is down", &other(ChangeKind::Reachability(death))),
        ("a failover begins", &step(0, Step::BeginFailover(failover))),
        ("it ends", &step(0, Step::Appoint(Appointment { primary, in_sync: vec![], position }))),
        ("a node leaves", &other(ChangeKind::Remove(identity(0).process.node))),
        ("a node joins", &other(join(NODES + 1))),
        ("a migration opens", &step(1, Step::OpenMigration(slot.clone()))),
        ("its slot changes hands", &step(1, Step::YieldSlots(slot))),
        ("a user is added", &other(ChangeKind::SetUsers(Users::new(0, [user])))),
    ];
    for (what, change) in changes {
        topology.apply(&change(&topology), 0).unwrap();
        require_few_bytes(what, send(&topology), 1, NODES).unwrap();
    }
}
