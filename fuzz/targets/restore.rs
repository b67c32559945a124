//! A `RESTORE` payload with a valid checksum. A value that is taken must be fit for use.
#![no_main]

use libfuzzer_sys::fuzz_target;
use slotwise_engine::rdb::payload;
use slotwise_engine::{Call, Db, commands};
use slotwise_wire::command::resolve;
use slotwise_wire::resp::Reply;

const USES: &str = "DUMP k, COPY k c, PFCOUNT k, PFADD k a, PFMERGE k c, APPEND k a, \
    LRANGE k 0 -1, LINSERT k BEFORE a b, LREM k 0 a, RPOP k 3, LPUSH k a, \
    SMEMBERS k, SADD k 5 a, SPOP k 2, SORT k ALPHA, HGETALL k, HINCRBY k a 1, HDEL k a b, \
    HEXPIRE k 1 FIELDS 1 c, ZRANGE k 0 -1, ZADD k 1 a, ZRANK k a, ZPOPMAX k 2, \
    XINFO STREAM k FULL, XREVRANGE k + -, XPENDING k g, XREADGROUP GROUP g c STREAMS k >, \
    XREADGROUP GROUP g c STREAMS k 0, XAUTOCLAIM k g d 0 0, XADD k * a b, XDEL k 1-1, \
    XTRIM k MAXLEN 1, XGROUP DELCONSUMER k g c, XINFO GROUPS k, JSON.GET k $..*, JSON.DEL k $.*[0], \
    XREADGROUP GROUP g c CLAIM 0 STREAMS k >, XNACK k g SILENT IDS 2 1-1 2-1 FORCE, \
    XADD k IDMP p i * a b, XADD k IDMPAUTO p * a b, XCFGSET k IDMP-MAXSIZE 1, \
    ARINFO k FULL, ARGREP k + - MATCH a, AROP k 0 99 SUM, ARLASTITEMS k 9, ARINSERT k a b, \
    ARSET k 1 a, ARRING k 3 a, ARDELRANGE k 0 1, \
    BF.MADD k a b c, BF.INFO k, BF.SCANDUMP k 0, DUMP k, DEL k c";

fn run(db: &mut Db, argv: &[&[u8]]) -> bool {
    let spec = resolve(argv).expect("the command exists");
    let handler = commands::handler(spec.id).expect("the engine serves it");
    Call::new(spec, argv, db, &mut Reply::default()).run(handler).is_ok()
}

fuzz_target!(|body: &[u8]| {
    let (mut db, mut sealed) = (Db::standalone(1), body.to_vec());
    payload::seal(&mut sealed, slotwise_engine::rdb::Version::Arrays);
    if run(&mut db, &[b"RESTORE", b"k", b"0", &sealed]) {
        for command in USES.split(", ") {
            run(&mut db, &command.split(' ').map(str::as_bytes).collect::<Vec<_>>());
        }
    }
});
