//! Three lines: a document, a path and a value. Whatever the commands make of them must be JSON,
//! and must come back the same from a payload.
#![no_main]

use libfuzzer_sys::fuzz_target;
use slotwise_engine::{Call, Db, commands};
use slotwise_wire::command::resolve;
use slotwise_wire::resp::{Frame, Reply};

const USES: &str = "JSON.GET k PATH, JSON.GET k INDENT - PATH $, JSON.RESP k PATH, \
    JSON.OBJKEYS k PATH, JSON.ARRINDEX k PATH VALUE, JSON.NUMINCRBY k PATH VALUE, \
    JSON.NUMPOWBY k PATH VALUE, JSON.TOGGLE k PATH, JSON.STRAPPEND k PATH VALUE, \
    JSON.ARRAPPEND k PATH VALUE, JSON.ARRINSERT k PATH -1 VALUE, JSON.ARRPOP k PATH 1, \
    JSON.ARRTRIM k PATH 1 -2, JSON.MERGE k PATH VALUE, JSON.SET k PATH VALUE FPHA FP16, \
    JSON.MSET k $ VALUE k PATH VALUE, JSON.CLEAR k PATH, JSON.DEL k PATH";

fn run(db: &mut Db, argv: &[&[u8]]) -> Option<Frame> {
    let (spec, mut reply) = (resolve(argv).expect("the command exists"), Reply::default());
    let handler = commands::handler(spec.id).expect("the engine serves it");
    Call::new(spec, argv, db, &mut reply).run(handler).ok()?;
    Frame::parse(&reply.bytes).ok()?.map(|(frame, _)| frame)
}

fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = input.splitn(3, |&byte| byte == b'\n').collect();
    let &[document, path, value] = &lines[..] else { return };
    let db = &mut Db::standalone(1);
    for command in USES.split(", ") {
        if run(db, &[b"JSON.SET", b"k", b"$", document]).is_none() {
            return;
        }
        let fill_in = |word: &'static str| match word {
            "PATH" => path,
            "VALUE" => value,
            word => word.as_bytes(),
        };
        run(db, &command.split(' ').map(fill_in).collect::<Vec<_>>());
        if let Some(Frame::Bulk(payload)) = run(db, &[b"DUMP", b"k"]) {
            run(db, &[b"RESTORE", b"c", b"0", &payload, b"REPLACE"]).expect("it is JSON");
            assert_eq!(run(db, &[b"JSON.GET", b"c"]), run(db, &[b"JSON.GET", b"k"]));
        }
    }
});
