//! What a large cluster asks of its coordinators.

use std::time::Duration;

use super::coordinators::Load;
use super::network::Host;
use super::world::World;

const IDLE: Duration = Duration::from_secs(2);

fn take_leaders_load(world: &mut World) -> Load {
    let mut hosts = world.coordinators.iter_mut();
    let leader = hosts.find(|host| host.running.as_ref().is_some_and(|it| it.is_leading()));
    std::mem::take(&mut leader.unwrap().load)
}

#[test]
fn a_large_cluster_idles_without_commits_and_replaces_many_primaries_at_once() {
    let nodes: u32 = std::env::var("SLOTWISE_NODES").map_or(40, |text| text.parse().unwrap());
    let mut world = World::with_shape(1, nodes / 2, 2, None);
    // As on real streams: a report that came after its successor would stand for a second.
    world.network.fixed_delay = Some(Duration::from_millis(3));
    world.form(true).unwrap();
    take_leaders_load(&mut world);
    world.run_for(IDLE).unwrap();
    let idle = take_leaders_load(&mut world);
    println!("{nodes} nodes, the leader in {IDLE:?} of rest: {idle:?}");
    assert_eq!((idle.syncs, idle.topologies), (0, 0));

    let (victims, start) = (10.max(nodes as usize / 20), world.network.now);
    (0..victims).for_each(|index| world.crash(Host::Node(index), false));
    while world.promises.promotions() < victims {
        assert!(world.network.now < start + Duration::from_secs(1), "not all have failed over");
        world.run_for(Duration::from_millis(5)).unwrap();
    }
    let (took, load) = (world.network.now - start, take_leaders_load(&mut world));
    println!("{victims} primaries replaced in {took:?}, the leader meanwhile: {load:?}");
}
