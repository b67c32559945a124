//! A queue for a film's tickets. Several ushers admit people at once, and a script makes each
//! admission atomic. The `{film}` tag keeps both sorted sets in one slot.

use std::thread;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::{Commands, RedisResult};

const WAITING: &str = "sessions:{film}:waiting";
const ACTIVE: &str = "sessions:{film}:active";
const CHANNEL: &str = "sessions:{film}:admitted";
const ADMIT: &str = include_str!("admit.lua");

const CAPACITY: usize = 25;
const USHERS: usize = 4;

/// Takes `people` through the room of the cluster that has a node at `address`, and returns their
/// names as they were announced.
pub fn run(address: &str, people: usize) -> RedisResult<Vec<String>> {
    let url = format!("redis://{address}");
    let cluster = ClusterClient::new([url.as_str()])?;

    // Any node will do for a subscriber: messages reach the whole cluster.
    let mut listener = redis::Client::open(url)?.get_connection()?;
    let mut announcements = listener.as_pubsub();
    announcements.subscribe(CHANNEL)?;
    announcements.set_read_timeout(Some(Duration::from_secs(30)))?;

    let mut door = cluster.get_connection()?;
    door.del::<_, ()>(&[WAITING, ACTIVE])?;
    for arrival in 0..people {
        door.zadd::<_, _, _, ()>(WAITING, name(arrival), arrival)?;
    }

    thread::scope(|scope| {
        let ushers: Vec<_> = (0..USHERS).map(|_| scope.spawn(|| usher(&cluster))).collect();
        ushers.into_iter().try_for_each(|usher| usher.join().expect("an usher panicked"))
    })?;

    // The empty message comes after every admission, so a double one would show too.
    redis::cmd("EVAL")
        .arg(("redis.call('PUBLISH', ARGV[1], '')", 1, WAITING, CHANNEL))
        .exec(&mut door)?;
    let mut announced = Vec::new();
    loop {
        match announcements.get_message()?.get_payload::<String>()? {
            end if end.is_empty() => return Ok(announced),
            person => announced.push(person),
        }
    }
}

pub fn name(arrival: usize) -> String {
    format!("person-{arrival}")
}

/// Admits people, who buy their tickets and leave, until nobody is waiting.
fn usher(cluster: &ClusterClient) -> RedisResult<()> {
    let mut connection = cluster.get_connection()?;
    while connection.exists(WAITING)? {
        let mut admit = redis::cmd("EVAL");
        admit.arg((ADMIT, 2, WAITING, ACTIVE, CAPACITY, CHANNEL));
        for person in admit.query::<Vec<String>>(&mut connection)? {
            connection.zrem::<_, _, ()>(ACTIVE, person)?;
        }
    }
    Ok(())
}
