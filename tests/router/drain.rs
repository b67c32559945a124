//! A router that is told to stop.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Router;
use crate::support::{Client, Cluster, Http, wait_for, wait_until};

const ALONE: &str = "--shards 1 --replicas 0";
/// Longer than a test waits, so that only an empty router ends.
const UNHURRIED: &str = "--drain-timeout 10m";

impl Router {
    fn signal(&self) {
        kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM).unwrap();
    }

    /// Returns once it has begun to drain.
    fn tell_to_stop(&self) {
        self.signal();
        wait_until("the port to close", || TcpStream::connect(("127.0.0.1", self.port)).is_err());
    }

    #[track_caller]
    fn await_end(&mut self) {
        assert!(wait_for("the router to end", || self.process.try_wait().unwrap()).success());
    }

    /// A connection that has greeted the router as `library` does.
    fn opted_in(&self, library: &str, endpoint_type: &str) -> Client {
        let mut client = self.client();
        client.text("HELLO 3");
        client.expect(&[
            (&format!("CLIENT SETINFO LIB-NAME {library}"), "OK"),
            (&format!("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type {endpoint_type}"), "OK"),
        ]);
        client
    }
}

#[test]
fn idle_clients_are_closed_while_requests_and_transactions_finish() {
    let cluster = Cluster::up(ALONE);
    let http_port = cluster.ports.first + 96;
    let mut router = cluster.another_router(&format!("{UNHURRIED} --http-port {http_port}"));
    let [mut idle, mut subscriber, mut waiting, mut watching] = [(); 4].map(|()| router.client());
    idle.expect(&[("PING", "PONG")]);
    subscriber.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    watching.expect(&[("WATCH balance", "OK")]);
    let (http, mut node) = (Http::to(http_port), cluster.primary(1));
    assert_eq!(http.status("/readyz"), 200);
    node.expect(&[("CLIENT PAUSE 60000 WRITE", "OK")]);
    waiting.expect(&[("PING", "PONG")]);
    waiting.send("INCR visits");

    router.tell_to_stop();
    assert_eq!([http.status("/readyz"), http.status("/healthz")], [503, 200]);
    assert!(idle.is_closed() && subscriber.is_closed());
    node.expect(&[("CLIENT UNPAUSE", "OK")]);
    assert_eq!(waiting.read_text(), "1");
    assert_eq!(watching.transact(&["INCRBY balance 5"]), "5");
    assert!(waiting.is_closed() && watching.is_closed());
    router.await_end();
}

#[test]
fn a_client_that_never_pauses_gets_the_reply_of_every_command_that_ran() {
    let cluster = Cluster::up(ALONE);
    let mut router = cluster.another_router("--drain-timeout 6s");
    let (socket, mut node) = (router.socket(), cluster.primary(1));
    let requests = "MULTI\r\nINCR count\r\nINCR count\r\nEXEC\r\n".repeat(100);
    let replies = thread::scope(|scope| {
        scope.spawn(|| while (&socket).write_all(requests.as_bytes()).is_ok() {});
        let reader = scope.spawn(|| {
            let lines = BufReader::new(&socket).lines().map(Result::unwrap);
            let count = lines.filter(|line| line.starts_with(':')).count();
            socket.shutdown(std::net::Shutdown::Both).ok();
            count
        });
        wait_until("the first write", || node.text("GET count") != "nil");
        router.tell_to_stop();
        reader.join().unwrap()
    });
    router.await_end();
    assert_eq!(node.text("GET count"), replies.to_string());
}

#[test]
fn a_slow_reader_gets_its_whole_reply_even_if_it_sends_again() {
    let cluster = Cluster::up(ALONE);
    let mut router = cluster.another_router(UNHURRIED);
    cluster.primary(1).expect(&[("SETRANGE large 999999 x", "1000000")]);
    let (mut socket, mut idle) = (router.socket(), router.client());
    socket.write_all(b"GET large\r\n").unwrap();
    socket.peek(&mut [0]).unwrap();
    router.tell_to_stop();
    assert!(idle.is_closed());
    // A router that only waited a moment would be gone after this, as it is for the idle one.
    thread::sleep(std::time::Duration::from_millis(600));
    socket.write_all(b"PING\r\n").unwrap();
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).unwrap();
    assert!(reply.len() > 1_000_000, "{}", reply.len());
    router.await_end();
}

#[test]
fn a_blocked_command_times_out_early_or_is_left_unanswered() {
    let cluster = Cluster::up(ALONE);
    let mut router = cluster.another_router(UNHURRIED);
    let [mut limited, mut endless, mut tracking] = [(); 3].map(|()| router.client());
    tracking.text("HELLO 3");
    wait_until("tracking", || tracking.text("CLIENT TRACKING ON") == "OK");
    limited.send("BLPOP rq:jobs 600");
    endless.send("BLPOP jobs 0");
    tracking.send("XREAD BLOCK 600000 STREAMS log $");
    let mut node = cluster.primary(1);
    node.await_figure("blocked_clients", 3);
    router.tell_to_stop();
    assert_eq!(limited.read_text(), "nil");
    assert!(limited.is_closed() && endless.is_closed());
    wait_until("the end of the wait", || tracking.read_text() == "nil");
    router.await_end();
    node.expect(&[("RPUSH jobs kept", "1"), ("LLEN jobs", "1")]);
}

#[test]
fn no_element_is_lost_between_blocked_clients_and_a_drain() {
    let cluster = Cluster::up("--shards 1 --durability replicated");
    let (mut node, mut pushed, mut taken) = (cluster.primary(1), 0, 0);
    for _ in 0..5 {
        let mut router = cluster.another_router(UNHURRIED);
        let consume = |mut socket: TcpStream| {
            socket.write_all(b"BLPOP jobs 0\r\n").unwrap();
            move || {
                let lines = BufReader::new(socket).lines().map(Result::unwrap);
                lines.filter(|line| line == "job").count()
            }
        };
        let consumers = Vec::from_iter((0..40).map(|_| thread::spawn(consume(router.socket()))));
        node.await_figure("blocked_clients", 40);
        for number in 0..40 {
            if number == 10 {
                router.signal();
            }
            node.text("RPUSH jobs job");
        }
        pushed += 40;
        taken += consumers.into_iter().map(|it| it.join().unwrap()).sum::<usize>();
        router.await_end();
        let left: usize = node.text("LLEN jobs").parse().unwrap();
        assert_eq!(taken + left, pushed);
        node.text("DEL jobs");
        pushed -= left;
    }
}

#[test]
fn the_timeout_or_a_second_signal_ends_a_drain() {
    let cluster = Cluster::up(ALONE);
    for (options, signals_again) in [("--drain-timeout 300ms", false), (UNHURRIED, true)] {
        let mut router = cluster.another_router(options);
        let [mut transacting, mut waiting] = [(); 2].map(|()| router.client());
        transacting.expect(&[("MULTI", "OK"), ("SET never run", "QUEUED")]);
        waiting.send("WAIT 1 0");
        cluster.primary(1).await_figure("blocked_clients", 1);
        router.tell_to_stop();
        if signals_again {
            router.signal();
        }
        router.await_end();
        assert!(transacting.is_closed() && waiting.is_closed());
        cluster.primary(1).await_figure("blocked_clients", 0);
    }
    cluster.primary(1).expect(&[("EXISTS never", "0")]);
}

#[test]
fn moving_goes_only_to_clients_that_asked_and_can_swap_their_connection() {
    let cluster = Cluster::up(ALONE);
    let router = cluster.another_router(&format!("{UNHURRIED} --successor next.invalid:7100"));
    let mut named = router.opted_in("node-redis(tag)", "internal-ip");
    let mut unnamed = router.opted_in("ioredis", "none");
    let mut others = vec![
        router.opted_in("node-redis", "none"),
        router.opted_in("redis-py", "internal-ip"),
        router.opted_in("unknown", "internal-ip"),
    ];
    for command in ["CLIENT MAINT_NOTIFICATIONS OFF", "SUBSCRIBE news", "HELLO 2", "SELECT 0"] {
        others.push(router.opted_in("ioredis", "internal-ip"));
        others.last_mut().unwrap().text(command);
    }
    router.tell_to_stop();
    assert!(others.iter_mut().all(Client::is_closed));
    for (client, ending) in [(&mut named, " 300 next.invalid:7100"), (&mut unnamed, " 300 nil")] {
        let push = client.read_text();
        assert!(push.starts_with("MOVING ") && push.ends_with(ending), "{push}");
        client.expect(&[("SET still served", "OK")]);
    }
    // The new connection would not have this watch.
    named.send("WATCH still");
    assert!(named.is_closed());
}

#[test]
fn maintenance_notifications_need_resp3_and_a_known_endpoint_type() {
    let cluster = Cluster::up(ALONE);
    let mut client = cluster.plain();
    client
        .expect(&[("CLIENT MAINT_NOTIFICATIONS ON", "ERR Maintenance notifications need RESP3*")]);
    client.text("HELLO 3");
    client.expect(&[
        ("client maint_notifications on", "OK"),
        ("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type pigeon", "ERR moving-endpoint-type*"),
        ("CLIENT MAINT_NOTIFICATIONS PERHAPS", "ERR syntax error"),
        ("CLIENT MAINT_NOTIFICATIONS", "ERR*"),
    ]);
}

#[test]
fn up_stops_with_clients_on_its_router() {
    let mut cluster = Cluster::up(ALONE);
    let [mut blocked, mut transacting] = [(); 2].map(|()| cluster.plain());
    transacting.expect(&[("MULTI", "OK")]);
    blocked.send("BLPOP jobs 600");
    cluster.primary(1).await_figure("blocked_clients", 1);
    assert!(cluster.stop(Signal::SIGINT));
    assert_eq!(blocked.read_text(), "nil");
    assert!(transacting.is_closed());
}
