//! Libraries of named functions, as `FUNCTION LOAD` installs them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use slotwise_wire::resp::Reply;
use smallvec::SmallVec;

use super::interpreter::{Callable, Dialect, Interpreter, Invocation};
use super::lua::{Lua, Raised, Type};
use super::{Host, MEMORY_LIMIT, ScriptFlags, shebang};

pub struct Library {
    pub name: String,
    /// With its shebang.
    pub source: Box<[u8]>,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub callable: Callable,
}

impl Function {
    /// Functions are called without regard to letter case.
    fn key(&self) -> Vec<u8> {
        self.name.as_bytes().to_ascii_lowercase()
    }
}

/// What to do about an installed library that has a new one's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Fail,
    Replace,
}

#[derive(Default)]
pub struct Libraries {
    /// Made for the first library.
    interpreter: Option<Interpreter>,
    libraries: BTreeMap<String, Library>,
    callables: HashMap<Vec<u8>, Callable>,
    source_bytes: usize,
}

impl Libraries {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Library> {
        self.libraries.values()
    }

    pub fn function_count(&self) -> usize {
        self.callables.len()
    }

    pub fn interpreter_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::used_memory)
    }

    pub fn source_bytes(&self) -> usize {
        self.source_bytes
    }

    pub fn find(&self, name: &[u8]) -> Option<Callable> {
        let mut key = SmallVec::<[u8; 64]>::from_slice(name);
        key.make_ascii_lowercase();
        self.callables.get(&*key).copied()
    }

    /// Runs a function that was just found, and writes exactly one reply.
    pub fn run(&self, invocation: Invocation, host: &mut dyn Host, reply: &mut Reply) {
        self.interpreter.as_ref().expect("it compiled the code").run(invocation, host, reply);
    }

    /// Installs all of the libraries or none, and gives their names. `host` only logs and limits
    /// the time that they take. An error is a reply's whole text.
    pub fn load(
        &mut self,
        sources: &[impl AsRef<[u8]>],
        on_conflict: OnConflict,
        host: &mut dyn Host,
    ) -> Result<Vec<String>, String> {
        let mut built = Vec::new();
        let outcome = sources.iter().try_for_each(|source| {
            built.push(self.build(source.as_ref(), host)?);
            Ok(())
        });
        if let Err(error) = outcome.and_then(|()| self.check_names(&built, on_conflict)) {
            built.iter().for_each(|library| self.release(library));
            return Err(error);
        }
        let names: Vec<_> = built.iter().map(|library| library.name.clone()).collect();
        for name in &names {
            self.delete(name.as_bytes());
        }
        for library in built {
            let callables = library.functions.iter().map(|f| (f.key(), f.callable));
            self.callables.extend(callables);
            self.source_bytes += library.source.len();
            self.libraries.insert(library.name.clone(), library);
        }
        Ok(names)
    }

    /// The name that a library's source declares, if a library of that name is installed.
    pub(super) fn installed_name(&self, source: &[u8]) -> Option<String> {
        let (name, _) = shebang::of_library(source).ok()?;
        self.libraries.contains_key(&name).then_some(name)
    }

    /// Removes a library, and tells whether it was there.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let removed = str::from_utf8(name).ok().and_then(|name| self.libraries.remove(name));
        let Some(library) = removed else { return false };
        for function in &library.functions {
            self.callables.remove(&function.key());
        }
        self.source_bytes -= library.source.len();
        self.release(&library);
        true
    }

    fn interpreter(&mut self) -> &mut Interpreter {
        self.interpreter.get_or_insert_with(|| Interpreter::new(Dialect::Function, MEMORY_LIMIT))
    }

    fn release(&mut self, library: &Library) {
        library.functions.iter().for_each(|function| self.interpreter().release(function.callable));
    }

    fn build(&mut self, source: &[u8], host: &mut dyn Host) -> Result<Library, String> {
        let (name, code) = shebang::of_library(source)?;
        let interpreter = self.interpreter();
        let top_level = interpreter
            .compile(code, None)
            .map_err(|why| format!("ERR Error compiling function: {why}"))?;
        let functions = interpreter
            .register(top_level, host)
            .map_err(|why| format!("ERR Error registering functions: {why}"))?;
        if functions.is_empty() {
            return Err("ERR No functions registered".into());
        }
        Ok(Library { name, source: source.into(), functions })
    }

    fn check_names(&self, new: &[Library], on_conflict: OnConflict) -> Result<(), String> {
        let (mut names, mut keys, mut freed) =
            (HashSet::default(), HashSet::default(), HashSet::default());
        for Library { name, .. } in new {
            let old = self.libraries.get(name);
            if !names.insert(name) || (old.is_some() && on_conflict == OnConflict::Fail) {
                return Err(format!("ERR Library {name} already exists"));
            }
            freed.extend(old.iter().flat_map(|old| &old.functions).map(Function::key));
        }
        for function in new.iter().flat_map(|library| &library.functions) {
            let key = function.key();
            if (self.callables.contains_key(&key) && !freed.contains(&key)) || !keys.insert(key) {
                return Err(format!("ERR Function {} already exists", function.name));
            }
        }
        Ok(())
    }
}

/// `redis.register_function(name, callback)`, or the same with a table of named arguments.
pub(super) fn register_function(lua: Lua) -> Result<i32, Raised> {
    let fail = |text: &str| lua.error_reply(text.as_bytes());
    let mut registered = lua.session().registered.borrow_mut();
    let registered = registered.as_mut().ok_or_else(|| {
        fail("ERR redis.register_function can only be called on FUNCTION LOAD command")
    })?;
    let (description, flags) = match lua.top() {
        1 => named_arguments(lua),
        2 if lua.argument(1).is_none() => {
            Err("ERR first argument to redis.register_function must be a string")
        }
        2 if lua.type_at(2) != Type::Function => {
            Err("ERR second argument to redis.register_function must be a function")
        }
        2 => Ok((None, ScriptFlags::empty())),
        _ => Err("ERR wrong number of arguments to redis.register_function"),
    }
    .map_err(fail)?;

    let name = &lua.copy_bytes(-2).unwrap_or_default();
    shebang::check_name(name).map_err(fail)?;
    if registered.iter().any(|function| function.name.as_bytes().eq_ignore_ascii_case(name)) {
        return Err(fail("ERR Function already exists in the library"));
    }
    let name = String::from_utf8_lossy(name).into_owned();
    let callable = Callable { flags: Some(flags), registry_index: lua.keep() };
    registered.push(Function { name, description, callable });
    Ok(0)
}

/// Pushes the name and the callback, and gives the description and the flags.
fn named_arguments(lua: Lua) -> Result<(Option<Vec<u8>>, ScriptFlags), &'static str> {
    if lua.type_at(1) != Type::Table {
        return Err("ERR calling redis.register_function with a single argument is only \
                    applicable to Lua table (representing named arguments).");
    }
    lua.for_each_pair(|| {
        match (lua.type_at(-2) == Type::String).then(|| lua.copy_bytes(-2)).flatten().as_deref() {
            Some(b"function_name" | b"callback" | b"description" | b"flags") => Ok(()),
            Some(_) => Err("ERR unknown argument given to redis.register_function"),
            None => Err("ERR named argument key given to redis.register_function is not a string"),
        }
    })?;
    let description = match lua.get_field(1, "description") {
        Type::Nil => None,
        Type::String | Type::Number => lua.copy_bytes(-1),
        _ => {
            return Err(
                "ERR description argument given to redis.register_function must be a string",
            );
        }
    };
    let flags = match lua.get_field(1, "flags") {
        Type::Nil => ScriptFlags::empty(),
        Type::Table => listed_flags(lua).ok_or("ERR unknown flag given")?,
        _ => {
            return Err("ERR flags argument to redis.register_function must be a table \
                        representing function flags");
        }
    };
    match lua.get_field(1, "function_name") {
        Type::String | Type::Number => {}
        Type::Nil => return Err("ERR redis.register_function must get a function name argument"),
        _ => {
            return Err(
                "ERR function_name argument given to redis.register_function must be a string",
            );
        }
    }
    match lua.get_field(1, "callback") {
        Type::Function => Ok((description, flags)),
        Type::Nil => Err("ERR redis.register_function must get a callback argument"),
        _ => Err("ERR callback argument given to redis.register_function must be a function"),
    }
}

fn listed_flags(lua: Lua) -> Option<ScriptFlags> {
    let (mut flags, mut index) = (ScriptFlags::empty(), 1);
    while lua.get_index(-1, index) != Type::Nil {
        flags |= ScriptFlags::named(&lua.copy_bytes(-1)?.to_ascii_lowercase())?;
        lua.pop(1);
        index += 1;
    }
    Some(flags)
}
