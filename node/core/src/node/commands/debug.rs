//! The DEBUG subcommands that test suites need. They are off unless `enable-debug-command` says so.

use std::time::Duration;

use anyhow::Context;
use slotwise_engine::db::Access;
use slotwise_engine::rdb::encode;
use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::resp::Reply;

use crate::node::Node;
use crate::node::request::Request;
use crate::persistence::{AofLoader, RdbLoader};
use crate::refusal::LOADING;

const HELP: &[&str] = &[
    "DEBUG <subcommand> [<arg> ...]. Subcommands are:",
    "ERROR <text>: answer with this error.",
    "LOADAOF: empty the keyspace and load the append-only file.",
    "LOG <text>: write to the log.",
    "OBJECT <key>: describe how a key is stored.",
    "POPULATE <count> [<prefix>] [<size>]: create string keys.",
    "PROTOCOL <type>: answer with a sample of a RESP type.",
    "RELOAD [NOSAVE]: save a snapshot, empty the keyspace and load it.",
    "SET-ACTIVE-EXPIRE <0|1>: whether keys expire without being touched.",
    "SLEEP <seconds>: stall the node.",
];

/// DEBUG subcommand [argument...]
pub fn debug(request: &mut Request) -> Outcome {
    let Request { node, session, args, .. } = request;
    if !session.has_permission(node.config.enable_debug_command) {
        return Err(
            "ERR DEBUG command not allowed. Set the enable-debug-command option at start: \
            \"local\" allows it from this machine, and \"yes\" from anywhere."
                .into(),
        );
    }
    match args.keyword().as_deref() {
        Some(b"HELP") => {
            session.reply.array(HELP.len());
            HELP.iter().for_each(|line| session.reply.simple(line));
            return Ok(());
        }
        Some(b"OBJECT") => return object(node, args.key()?, &mut session.reply),
        Some(b"PROTOCOL") => return protocol(&args.text()?.to_lowercase(), &mut session.reply),
        Some(b"ERROR") => return Err(Error::new(args.text()?)),
        // Half-loaded data must not be saved, nor two loads mixed.
        Some(b"LOADAOF" | b"POPULATE" | b"RELOAD") if node.loading.is_some() => {
            return Err(LOADING);
        }
        Some(b"LOADAOF") => reload(node, true, false).map_err(|error| format!("ERR {error:#}"))?,
        Some(b"RELOAD") => {
            reload(node, false, !args.accept("NOSAVE")).map_err(|error| format!("ERR {error:#}"))?
        }
        Some(b"LOG") => tracing::warn!("DEBUG LOG: {}", args.text()?.escape_debug()),
        Some(b"POPULATE") => populate(node, args)?,
        Some(b"SET-ACTIVE-EXPIRE") => node.active_expiry = args.integer()? != 0,
        Some(b"SLEEP") => node
            .platform
            .runtime
            .stall(Duration::try_from_secs_f64(args.double()?).or(Err(Error::NOT_FLOAT))?),
        _ => return Err(request.args.subcommand_syntax_error()),
    }
    session.reply.ok();
    Ok(())
}

type LoadStep = Box<dyn FnMut(&mut Node) -> anyhow::Result<bool>>;

fn reload(node: &mut Node, from_aof: bool, save_first: bool) -> anyhow::Result<()> {
    node.settle_aof()?;
    if save_first {
        node.save_now()?;
    }
    let mut step: LoadStep = if from_aof {
        let loader = AofLoader::open(&node.config, node.platform.disk.clone(), node.clock.clone())?;
        let mut loader = loader.context("there is no append-only file")?;
        Box::new(move |node| loader.step(node))
    } else {
        let mut loader =
            RdbLoader::open(&node.config, &*node.platform.disk)?.context("there is no snapshot")?;
        Box::new(move |node| loader.step(node))
    };
    node.begin_loading();
    let outcome =
        std::iter::repeat_with(|| step(node)).find(|outcome| !matches!(outcome, Ok(true)));
    node.end_loading();
    outcome.transpose().map(drop)
}

fn populate(node: &mut Node, args: &mut Args) -> Outcome {
    let count: u64 = args.at_least(0, Error::NOT_POSITIVE)?;
    let prefix = args.optional().unwrap_or(b"key");
    let size = (!args.is_empty()).then(|| args.at_least(0, Error::NOT_POSITIVE)).transpose()?;
    if size > Some(node.config.proto_max_bulk_len) {
        return Err(Error::STRING_TOO_LONG);
    }
    for number in 0..count {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        value.resize(size.unwrap_or(value.len()), 0);
        if node.db.peek(&key).is_none() {
            node.run_own(node.db.selected(), &[b"SET", &key, &value])?;
        }
    }
    Ok(())
}

fn object(node: &Node, key: &[u8], reply: &mut Reply) -> Outcome {
    let stored = node.db.peek(key).ok_or(Error::NO_SUCH_KEY)?;
    let mut encoded = Vec::new();
    encode::keyed(&mut encoded, b"", &stored.value(), node.config.rdbcompression);
    // Less the type and the empty key.
    let (encoding, length) = (stored.encoding(), encoded.len() - 2);
    let history = match node.db.history(stored) {
        Access::IdleSeconds(idle) => format!("lru_seconds_idle:{idle}"),
        Access::Frequency(frequency) => format!("lfu_freq:{frequency}"),
    };
    reply.simple(format!(
        "Value refcount:1 encoding:{encoding} serializedlength:{length} {history}"
    ));
    Ok(())
}

fn protocol(kind: &str, reply: &mut Reply) -> Outcome {
    match kind {
        "string" => reply.bulk("Hello World"),
        "integer" => reply.integer(12345),
        "double" => reply.double(3141.0 / 1000.0),
        "bignum" => reply.big_number(b"1234567999999999999999999999999999999"),
        "null" => reply.null(),
        "true" | "false" => reply.boolean(kind == "true"),
        "verbatim" => reply.verbatim(b"txt", "This is a verbatim\nstring"),
        "array" | "set" => {
            if kind == "set" {
                reply.set(3)
            } else {
                reply.array(3)
            }
            (0..3).for_each(|number| reply.count(number));
        }
        "map" => {
            reply.map(3);
            for number in 0..3 {
                reply.count(number);
                reply.boolean(number == 1);
            }
        }
        "attrib" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n");
            }
            reply.bulk("Some real reply following the attribute");
        }
        _ => return Err("ERR Wrong protocol type name".into()),
    }
    Ok(())
}
