use redis::cluster::cluster_pipe;
use redis::{Commands, ExistenceCheck, SetExpiry, SetOptions};

use crate::support::Cluster;

const QUEUE: &str = "sessions:{film}:waiting";
const PEOPLE: usize = 100_000;
const ADMITTED: usize = 1000;
const SEATS: usize = 300;

/// The person who arrived at `rank`; names and arrival are in unrelated orders.
fn person(rank: usize) -> String {
    format!("person:{}", rank * 7919 % PEOPLE)
}

#[test]
fn a_waiting_room_gives_the_right_ranks_and_one_holder_per_seat() {
    let cluster = Cluster::up("");
    let mut client = cluster.client();
    let arrivals: Vec<_> =
        (0..PEOPLE).map(|turn| turn * 31 % PEOPLE).map(|rank| (rank, person(rank))).collect();
    for batch in arrivals.chunks(1000) {
        assert_eq!(client.zadd_multiple::<_, _, _, usize>(QUEUE, batch).unwrap(), batch.len());
    }

    let admitted: Vec<String> = client.zrange(QUEUE, 0, ADMITTED as isize - 1).unwrap();
    assert_eq!(admitted, (0..ADMITTED).map(person).collect::<Vec<_>>());
    assert_eq!(client.zrem::<_, _, usize>(QUEUE, &admitted).unwrap(), ADMITTED);
    for first in (0..PEOPLE).step_by(1000) {
        let mut pipeline = cluster_pipe();
        (first..first + 1000).for_each(|rank| _ = pipeline.zrank(QUEUE, person(rank)));
        let ranks: Vec<Option<usize>> = pipeline.query(&mut client).unwrap();
        assert!(ranks.into_iter().eq((first..first + 1000).map(|rank| rank.checked_sub(ADMITTED))));
    }

    let grab_seats = |buyer: &String| {
        let mut client = cluster.client();
        let lock = SetOptions::default()
            .conditional_set(ExistenceCheck::NX)
            .with_expiration(SetExpiry::EX(600));
        let wins =
            |seat: &usize| client.set_options(format!("seat:{seat}"), buyer, lock.clone()).unwrap();
        (0..SEATS).filter(wins).map(|seat| (seat, buyer.clone())).collect::<Vec<_>>()
    };
    let mut holders: Vec<_> = std::thread::scope(|scope| {
        let buyers: Vec<_> =
            admitted[..8].iter().map(|buyer| scope.spawn(|| grab_seats(buyer))).collect();
        buyers.into_iter().flat_map(|buyer| buyer.join().unwrap()).collect()
    });
    holders.sort();
    let stored = (0..SEATS).map(|seat| (seat, client.get(format!("seat:{seat}")).unwrap()));
    assert_eq!(holders, stored.collect::<Vec<(usize, String)>>());
}
