//! What a large cluster asks of its coordinators.

use std::time::Duration;

use anyhow::ensure;
use slotwise_topology::{Settings, SlotRange};

use crate::coordinator::Load;
use crate::scheduler::Scheduler;
use crate::world::{FAILURE_TIMEOUT_MS, World, in_isolation};

const IDLE: Duration = Duration::from_secs(2);

fn take_leaders_load(world: &World) -> Load {
    world.coordinators.borrow().iter().find(|host| host.is_leading.get()).unwrap().load.take()
}

#[test]
fn a_large_cluster_idles_without_commits_and_replaces_many_primaries_at_once() {
    let nodes: usize = std::env::var("SLOTWISE_NODES").map_or(40, |text| text.parse().unwrap());
    let plot = async move |world: std::rc::Rc<World>| {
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
        ensure!((idle.syncs, idle.topologies) == (0, 0), "the coordinators do not rest");

        let (victims, start) = (10.max(nodes / 20), world.scheduler.now());
        (0..victims).for_each(|index| world.kill_node(index));
        while world.promises.borrow().failovers.len() < victims {
            let took = world.scheduler.now() - start;
            ensure!(took < Duration::from_secs(1), "not all have failed over");
            world.scheduler.sleep(Duration::from_millis(5)).await;
        }
        let (took, load) = (world.scheduler.now() - start, take_leaders_load(&world));
        println!("{victims} primaries replaced in {took:?}, the leader meanwhile: {load:?}");
        Ok(())
    };
    let options = vec![("save", ""), ("repl-backlog-size", "16kb")];
    in_isolation(1, move || World::new(Scheduler::new(1), nodes, options).run(plot)).unwrap();
}
