//! A queue for a film's tickets. Several ushers admit people at once, and a script makes each
//! admission atomic. The `{film}` tag keeps all three keys in one slot.
//!
//! A failover may swallow a reply, and the command is then sent again. So every step is
//! safe to repeat, and all that must be remembered is in the cluster.

use std::thread;
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::{Cmd, FromRedisValue, RedisResult, cmd};

const WAITING: &str = "sessions:{film}:waiting";
const ACTIVE: &str = "sessions:{film}:active";
const REGISTER: &str = "sessions:{film}:admitted";
const ADMIT: &str = include_str!("admit.lua");

const CAPACITY: usize = 25;
const USHERS: usize = 4;
const SALE: Duration = Duration::from_millis(2);
const TIMEOUT: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 100;

/// Takes `people` through the room of the cluster that has nodes at `addresses`, and returns their
/// names in the order of their admission.
pub fn run(addresses: &str, people: usize) -> RedisResult<Vec<String>> {
    let nodes = addresses.split(',').map(|address| format!("redis://{address}"));
    let builder = ClusterClient::builder(nodes).connection_timeout(TIMEOUT);
    let cluster = builder
        .response_timeout(TIMEOUT)
        .retries(2)
        .min_retry_wait(10)
        .max_retry_wait(20)
        .build()?;

    let mut door = Link::to(&cluster)?;
    door.ask::<()>(cmd("DEL").arg(&[WAITING, ACTIVE, REGISTER]))?;
    for arrival in 0..people {
        door.ask::<()>(cmd("ZADD").arg((WAITING, arrival, name(arrival))))?;
    }

    thread::scope(|scope| {
        let ushers: Vec<_> = (0..USHERS).map(|_| scope.spawn(|| usher(&cluster))).collect();
        ushers.into_iter().try_for_each(|usher| usher.join().expect("an usher panicked"))
    })?;
    door.ask(cmd("LRANGE").arg((REGISTER, 0, -1)))
}

pub fn name(arrival: usize) -> String {
    format!("person-{arrival}")
}

/// Admits people, who buy their tickets and leave, until nobody is waiting.
fn usher(cluster: &ClusterClient) -> RedisResult<()> {
    let mut link = Link::to(cluster)?;
    while link.ask(cmd("EXISTS").arg(WAITING))? {
        link.ask::<()>(cmd("EVAL").arg((ADMIT, 3, WAITING, ACTIVE, REGISTER, CAPACITY)))?;
        thread::sleep(SALE);
        link.ask::<()>(cmd("ZPOPMIN").arg(ACTIVE))?;
    }
    Ok(())
}

/// This library's connection stays with a dead primary, so it is replaced after an error.
struct Link<'a> {
    cluster: &'a ClusterClient,
    connection: ClusterConnection,
}

impl Link<'_> {
    fn to(cluster: &ClusterClient) -> RedisResult<Link<'_>> {
        Ok(Link { cluster, connection: cluster.get_connection()? })
    }

    fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        for _ in 1..ATTEMPTS {
            if let Ok(reply) = command.query(&mut self.connection) {
                return Ok(reply);
            }
            thread::sleep(TIMEOUT / 10);
            if let Ok(connection) = self.cluster.get_connection() {
                self.connection = connection;
            }
        }
        command.query(&mut self.connection)
    }
}
