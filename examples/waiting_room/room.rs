//! A queue for a film's tickets. Several ushers admit people at once, and a script makes each
//! admission atomic. The `{film}` tag keeps all three keys in one slot.
//!
//! A failover may swallow a reply, and the client then sends the command again. So every step is
//! safe to repeat, and all that must be remembered is in the cluster.

use std::thread;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::{Commands, RedisResult};

const WAITING: &str = "sessions:{film}:waiting";
const ACTIVE: &str = "sessions:{film}:active";
const REGISTER: &str = "sessions:{film}:admitted";
const ADMIT: &str = include_str!("admit.lua");

const CAPACITY: usize = 25;
const USHERS: usize = 4;
const SALE: Duration = Duration::from_millis(2);

/// Takes `people` through the room of the cluster that has nodes at `addresses`, and returns their
/// names in the order of their admission.
pub fn run(addresses: &str, people: usize) -> RedisResult<Vec<String>> {
    // By default this library waits more than a second before it tries again.
    let cluster = ClusterClient::builder(addresses.split(',').map(|it| format!("redis://{it}")))
        .connection_timeout(Duration::from_millis(250))
        .response_timeout(Duration::from_millis(250))
        .min_retry_wait(10)
        .max_retry_wait(100)
        .build()?;

    let mut door = cluster.get_connection()?;
    door.del::<_, ()>(&[WAITING, ACTIVE, REGISTER])?;
    for arrival in 0..people {
        door.zadd::<_, _, _, ()>(WAITING, name(arrival), arrival)?;
    }

    thread::scope(|scope| {
        let ushers: Vec<_> = (0..USHERS).map(|_| scope.spawn(|| usher(&cluster))).collect();
        ushers.into_iter().try_for_each(|usher| usher.join().expect("an usher panicked"))
    })?;
    door.lrange(REGISTER, 0, -1)
}

pub fn name(arrival: usize) -> String {
    format!("person-{arrival}")
}

/// Admits people, who buy their tickets and leave, until nobody is waiting.
fn usher(cluster: &ClusterClient) -> RedisResult<()> {
    let mut connection = cluster.get_connection()?;
    while connection.exists(WAITING)? {
        let admission = (ADMIT, 3, WAITING, ACTIVE, REGISTER, CAPACITY);
        redis::cmd("EVAL").arg(admission).exec(&mut connection)?;
        thread::sleep(SALE);
        connection.zpopmin::<_, ()>(ACTIVE, 1)?;
    }
    Ok(())
}
