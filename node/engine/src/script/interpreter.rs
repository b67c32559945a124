//! Runs one script or function, from its arguments to its reply.

use slotwise_wire::resp::Reply;

use super::lua::{Lua, Raised, State, Type};
use super::{Host, ScriptFlags, convert, sandbox};

/// These stay at the bottom of the stack for as long as the interpreter lives.
const ERROR_HANDLER: i32 = 1;
const GLOBALS: i32 = 2;
const RUN_LOADING: i32 = 3;

/// Compiled code, valid until its script or library is removed.
#[derive(Clone, Copy, Debug)]
pub struct Callable {
    /// `None` for a script without a shebang, which is checked command by command instead.
    pub flags: Option<ScriptFlags>,
    pub(super) registry_index: i32,
}

/// A request to run a script or function.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub callable: Callable,
    /// What errors call it.
    pub name: &'a [u8],
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Gets `KEYS` and `ARGV` as globals.
    Script,
    /// Gets them as parameters.
    Function,
}

pub struct Interpreter {
    state: State,
    dialect: Dialect,
}

impl Interpreter {
    pub fn new(dialect: Dialect, memory_limit: usize) -> Self {
        let state = State::new(memory_limit);
        state.enter(|lua| {
            lua.push_function(note_location);
            sandbox::install(lua, dialect);
        });
        Self { state, dialect }
    }

    pub fn used_memory(&self) -> usize {
        self.state.used_memory()
    }

    /// Compiles `source`, or gives the compiler's complaint.
    pub fn compile(
        &mut self,
        source: &[u8],
        flags: Option<ScriptFlags>,
    ) -> Result<Callable, String> {
        let name: &[u8] = match self.dialect {
            Dialect::Script => b"@user_script",
            Dialect::Function => b"@user_function",
        };
        self.state.enter(|lua| {
            if lua.compile(source, name).is_ok() {
                return Ok(Callable { flags, registry_index: lua.keep() });
            }
            let complaint = lua.copy_bytes(-1).unwrap_or_default();
            lua.pop(1);
            Err(String::from_utf8_lossy(&complaint).into_owned())
        })
    }

    pub fn release(&mut self, callable: Callable) {
        self.state.enter(|lua| lua.release(callable.registry_index));
    }

    /// Runs the code and writes exactly one reply.
    pub fn run(&self, invocation: Invocation, host: &mut dyn Host, reply: &mut Reply) {
        let (dialect, used_before) = (self.dialect, self.used_memory());
        self.state.with_host(host, |lua| {
            lua.session().protocol.take();
            lua.session().propagation.take();
            lua.get_index(Lua::REGISTRY, invocation.callable.registry_index);
            for (name, values) in [("KEYS", invocation.keys), ("ARGV", invocation.arguments)] {
                lua.push_table(values.len(), 0);
                for (value, index) in values.iter().zip(1..) {
                    lua.push_bytes(value);
                    lua.set_index(-2, index);
                }
                if dialect == Dialect::Script {
                    lua.set_field(GLOBALS, name);
                }
            }
            let parameters = if dialect == Dialect::Script { 0 } else { 2 };
            match lua.call(parameters, 1, ERROR_HANDLER) {
                Ok(()) => convert::reply_with_top(lua, reply),
                Err(Raised) => {
                    let mut text = error_text(lua);
                    if let Some(location) = lua.session().failed_at.take() {
                        let name = String::from_utf8_lossy(invocation.name);
                        text.extend(format!(" script: {name}, on {location}.").bytes());
                    }
                    reply.error(text);
                }
            }
            lua.set_top(RUN_LOADING);
            // What a script leaves in its two tables could deny the next one the memory to start.
            if self.used_memory() > used_before + lua.memory_limit() / 4 {
                for name in ["KEYS", "ARGV"] {
                    lua.push_nil();
                    lua.set_field(GLOBALS, name);
                }
                lua.collect_garbage();
            }
        });
    }

    /// Runs a library's top level, which sees only the few globals meant for that, and gives the
    /// functions that it registered.
    pub fn register(
        &mut self,
        library: Callable,
        host: &mut dyn Host,
    ) -> Result<Vec<super::Function>, String> {
        self.state.with_host(host, |lua| {
            lua.session().registered.replace(Some(Vec::new()));
            lua.push_copy(RUN_LOADING);
            lua.get_index(Lua::REGISTRY, library.registry_index);
            let outcome = lua.call(1, 0, 0).map_err(|Raised| error_text(lua));
            lua.set_top(RUN_LOADING);
            lua.release(library.registry_index);
            sandbox::end_loading(lua, GLOBALS);
            let functions = lua.session().registered.take().unwrap_or_default();
            if let Err(text) = outcome {
                functions.iter().for_each(|function| lua.release(function.callable.registry_index));
                return Err(String::from_utf8_lossy(&text).into_owned());
            }
            Ok(functions)
        })
    }
}

/// Runs where an error is raised, while the stack still shows the place.
fn note_location(lua: Lua) -> Result<i32, Raised> {
    lua.session().failed_at.set(lua.location());
    Ok(1)
}

/// The error on top of the stack as a reply's text.
fn error_text(lua: Lua) -> Vec<u8> {
    let text = match lua.type_at(-1) {
        Type::Table => {
            lua.get_field(-1, "err");
            return lua.copy_bytes(-1).unwrap_or_else(|| "ERR unknown error".into());
        }
        Type::Boolean => lua.is_truthy(-1).to_string().into(),
        other => lua.copy_bytes(-1).unwrap_or_else(|| other.name().into()),
    };
    [b"ERR ", &text[..]].concat()
}
