//! What holds for commands of every family.

use slotwise_wire::command::resolve;
use slotwise_wire::resp::{Reply, split_words};

use crate::testing::Fixture;
use crate::{Call, Db};

#[test]
fn a_reply_stops_growing_at_its_limit_and_the_command_has_its_full_effect() {
    const LIMIT: usize = 64 << 10;
    let (mut fixture, large) = (Fixture::new(), "x".repeat(16 << 10));
    for set_up in ["SET s", "HSET h f", "SADD set", "ZADD z 1", "XADD x 1 f"] {
        fixture.run(&format!("{set_up} {large}"));
    }
    fixture.run(&format!("RPUSH l {}", "s ".repeat(2000)));
    fixture.run(&format!("RPUSH queue {}", format!("{large} ").repeat(20)));
    let many = |word: &str| format!("{word} ").repeat(2000);
    for command in [
        format!("MGET {}", many("s")),
        format!("HMGET h {}", many("f")),
        format!("HGETEX h PX 5000 FIELDS 2000 {}", many("f")),
        format!("XREAD STREAMS {} {}", many("x"), many("0")),
        format!("SORT l BY * ALPHA {}", many("GET *")),
        format!("SORT l BY nothing {}", many("GET missing*")),
        "SRANDMEMBER set -80000000".into(),
        "HRANDFIELD h -80000000 WITHVALUES".into(),
        "ZRANDMEMBER z -80000000 WITHSCORES".into(),
        "LPOP queue 19".into(),
    ] {
        let mut reply = Reply::default();
        reply.set_limit(LIMIT);
        run(&mut fixture.db, &command, &mut reply);
        let name = &command[..10];
        assert!(reply.has_overflowed() && reply.bytes.len() < LIMIT + 2 * large.len(), "{name}");
    }
    fixture.expect(&[("LLEN queue", "1"), ("HPTTL h FIELDS 1 f", "[5000]")]);
}

fn run(db: &mut Db, command: &str, reply: &mut Reply) {
    let words = split_words(command.as_bytes()).unwrap();
    let argv: Vec<_> = words.iter().map(Vec::as_slice).collect();
    let spec = resolve(&argv).unwrap();
    Call::new(spec, &argv, db, reply).run(super::handler(spec.id).unwrap()).unwrap();
}
