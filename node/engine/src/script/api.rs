//! The `redis` table.

use slotwise_wire::command::{self, ResolveError};
use slotwise_wire::number::Digits;
use slotwise_wire::resp::{Protocol, Reply};
use smallvec::SmallVec;

use super::interpreter::Dialect;
use super::library::{push_library, set_functions};
use super::lua::{Function, Lua, Raised, Type};
use super::{LogLevel, Propagation, Sha, convert, functions};
use crate::REDIS_VERSION;

/// A reply buffer that has grown past this is not kept for the next call.
const KEPT_BUFFER_BYTES: usize = 64 * 1024;

const REPLY_TOO_LARGE: &str = "ERR not enough memory in Lua for the reply; the command has run";

const LOG_LEVELS: [(&str, LogLevel); 4] = [
    ("LOG_DEBUG", LogLevel::Debug),
    ("LOG_VERBOSE", LogLevel::Verbose),
    ("LOG_NOTICE", LogLevel::Notice),
    ("LOG_WARNING", LogLevel::Warning),
];

const PROPAGATIONS: [(&str, Propagation); 5] = [
    ("REPL_NONE", Propagation::empty()),
    ("REPL_AOF", Propagation::AOF),
    ("REPL_REPLICA", Propagation::REPLICAS),
    ("REPL_SLAVE", Propagation::REPLICAS),
    ("REPL_ALL", Propagation::all()),
];

const FUNCTIONS: &[(&str, Function)] = &[
    ("acl_check_cmd", acl_check_cmd),
    ("call", call),
    ("error_reply", error_reply),
    ("pcall", |lua| call(lua).or(Ok(1))),
    ("set_repl", set_repl),
    ("setresp", setresp),
    ("sha1hex", sha1hex),
    ("status_reply", status_reply),
];

/// Scripts may still call these. Effects are always what is replicated, and there is no debugger.
const SCRIPT_FUNCTIONS: &[(&str, Function)] = &[
    ("breakpoint", |_| Ok(0)),
    ("debug", |_| Ok(0)),
    ("replicate_commands", |lua| {
        lua.push_boolean(true);
        Ok(1)
    }),
];

pub fn push(lua: Lua, dialect: Dialect) {
    push_common(lua);
    set_functions(lua, FUNCTIONS);
    if dialect == Dialect::Script {
        set_functions(lua, SCRIPT_FUNCTIONS);
    }
    for (name, propagation) in PROPAGATIONS {
        lua.push_number(propagation.bits());
        lua.set_field(-2, name);
    }
}

/// Pushes the `redis` that a library's top level sees.
pub fn push_for_loading(lua: Lua) {
    push_common(lua);
    set_functions(lua, &[("register_function", functions::register_function)]);
}

fn push_common(lua: Lua) {
    push_library(lua, &[("log", log)]);
    for (name, level) in LOG_LEVELS {
        lua.push_number(level as u8);
        lua.set_field(-2, name);
    }
    lua.push_bytes(REDIS_VERSION.as_bytes());
    lua.set_field(-2, "REDIS_VERSION");
    let parts = REDIS_VERSION.split('.').filter_map(|part| part.parse::<u32>().ok());
    lua.push_number(parts.fold(0, |number, part| number << 8 | part));
    lua.set_field(-2, "REDIS_VERSION_NUM");
}

/// The arguments as a command. Numbers get all their digits, where Lua would print fourteen.
#[inline]
fn request<'a>(lua: Lua<'a>, argv: &mut SmallVec<[&'a [u8]; 16]>) -> Result<(), Raised> {
    for slot in 1..=lua.top() {
        if lua.type_at(slot) == Type::Number {
            let number = lua.number(slot);
            let whole = number.abs() < 9e18 && number as i64 as f64 == number;
            let digits = if whole { Digits::of_i64(number as i64) } else { Digits::of_f64(number) };
            lua.push_bytes(&digits);
            lua.replace(slot);
        }
        argv.push(lua.argument(slot).ok_or_else(|| {
            lua.error_reply(b"ERR Lua redis lib command arguments must be strings or integers")
        })?);
    }
    if argv.is_empty() {
        let text = b"ERR Please specify at least one argument for this redis lib call";
        return Err(lua.error_reply(text));
    }
    Ok(())
}

fn call(lua: Lua) -> Result<i32, Raised> {
    let mut argv = SmallVec::new();
    request(lua, &mut argv)?;
    let session = lua.session();
    let mut reply = Reply::new(session.protocol.get());
    reply.bytes = session.buffer.take();
    reply.set_limit(lua.memory_left());
    lua.host(|host| host.call(&argv, session.propagation.get(), &mut reply));
    if reply.has_overflowed() {
        return Err(lua.error_reply(REPLY_TOO_LARGE.as_bytes()));
    }
    convert::push_reply(lua, &reply.bytes)?;
    let failed = reply.bytes.first() == Some(&b'-');
    if reply.bytes.capacity() <= KEPT_BUFFER_BYTES {
        reply.bytes.clear();
        session.buffer.set(reply.bytes);
    }
    if failed { Err(Raised) } else { Ok(1) }
}

fn acl_check_cmd(lua: Lua) -> Result<i32, Raised> {
    let mut argv = SmallVec::new();
    request(lua, &mut argv)?;
    command::resolve(&argv).map_err(|error| match error {
        ResolveError::Unknown(_) => {
            lua.error_reply(b"ERR Invalid command passed to redis.acl_check_cmd()")
        }
        ResolveError::WrongArity(_) => {
            lua.error_reply(b"ERR Wrong number of args for redis.acl_check_cmd()")
        }
    })?;
    lua.push_boolean(lua.host(|host| host.permits(&argv)) == Some(true));
    Ok(1)
}

/// Pushes `{field = text}` for the one string argument, or else an error reply.
fn single_field(lua: Lua, field: &str, text: fn(&[u8]) -> Vec<u8>) -> Result<i32, Raised> {
    if lua.top() == 1 && lua.type_at(1) == Type::String {
        lua.push_bytes(&text(lua.bytes_argument(1)?));
        lua.wrap_in_table(field);
    } else {
        lua.error_reply(b"ERR wrong number or type of arguments");
    }
    Ok(1)
}

fn status_reply(lua: Lua) -> Result<i32, Raised> {
    single_field(lua, "ok", <[u8]>::to_vec)
}

/// A text of one word has no error code, and gets `ERR`.
fn error_reply(lua: Lua) -> Result<i32, Raised> {
    single_field(lua, "err", |text| {
        let text = text.strip_prefix(b"-").unwrap_or(text);
        let end = text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |at| at + 1);
        let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
        [code, &text[..end]].concat()
    })
}

fn sha1hex(lua: Lua) -> Result<i32, Raised> {
    if lua.top() != 1 {
        return Err(lua.error_reply(b"ERR wrong number of arguments"));
    }
    lua.push_bytes(&Sha::of(lua.argument(1).unwrap_or_default()).0);
    Ok(1)
}

fn setresp(lua: Lua) -> Result<i32, Raised> {
    if lua.top() != 1 {
        return Err(lua.error_reply(b"ERR redis.setresp() requires one argument."));
    }
    lua.session().protocol.set(match lua.number(1) as i32 {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(lua.error_reply(b"ERR RESP version must be 2 or 3.")),
    });
    Ok(0)
}

fn set_repl(lua: Lua) -> Result<i32, Raised> {
    if lua.top() != 1 {
        return Err(lua.error_reply(b"ERR redis.set_repl() requires one argument."));
    }
    let bits = u8::try_from(lua.number(1) as i64).ok();
    lua.session().propagation.set(bits.and_then(Propagation::from_bits).ok_or_else(|| {
        lua.error_reply(
            b"ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        )
    })?);
    Ok(0)
}

fn log(lua: Lua) -> Result<i32, Raised> {
    if lua.top() < 2 {
        return Err(lua.error_reply(b"ERR redis.log() requires two arguments or more."));
    }
    if !lua.is_numeric(1) {
        return Err(lua.error_reply(b"ERR First argument must be a number (log level)."));
    }
    let level = usize::try_from(lua.number(1) as i64).ok().and_then(|at| LOG_LEVELS.get(at));
    let &(_, level) = level.ok_or_else(|| lua.error_reply(b"ERR Invalid log level."))?;
    let words: Vec<_> = (2..=lua.top()).filter_map(|slot| lua.argument(slot)).collect();
    lua.check_memory(words.iter().map(|word| word.len()).sum())?;
    lua.host(|host| host.log(level, &words.join(&b' ')));
    Ok(0)
}
