//! The Lua 5.1 C API, called directly: `mlua`'s safe callbacks would double the cost of
//! `redis.call`. All of scripting's `unsafe` is in this folder.
//!
//! Lua raises errors with `longjmp`, which must never skip a Rust frame that owns something. So a
//! Rust function returns its error, and the trampoline raises it once that frame is gone; and while
//! Rust is running the allocator refuses nothing, so that no API call used here can raise.
//!
//! Every other rule of the API is checked, by `frame.rs`. Callers need only call [`Lua::reserve`]
//! before each level of a nested value, so that a full stack is an error and not a panic.
#![allow(unsafe_code)]

mod frame;
mod numbers;
mod stack;
#[cfg(test)]
mod tests;

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use frame::Frame;
pub use stack::Type;

use super::{Host, Session};

/// How many instructions run between two questions to the host.
const POLL_INTERVAL: c_int = 10_000;
const COLLECTED_KB_PER_COMPILE: c_int = 16;

/// An error whose value is on top of the stack.
pub struct Raised;

/// A Rust function that Lua calls. It returns how many results it pushed.
pub type Function = fn(Lua) -> Result<i32, Raised>;

/// What the allocator and every callback can reach.
struct Context {
    used: Cell<usize>,
    limit: usize,
    /// Whether Lua code is running, rather than Rust.
    in_lua: Cell<bool>,
    /// Stays set after a panic, which may have left the state in any condition.
    is_entered: Cell<bool>,
    host: Cell<Option<NonNull<dyn Host>>>,
    session: Session,
}

/// An interpreter.
pub struct State {
    state: NonNull<ffi::lua_State>,
    context: NonNull<Context>,
}

// SAFETY: a state shares nothing with another, and holds a host only while `with_host` runs.
unsafe impl Send for State {}

/// The stack of one call, for as long as that call runs.
#[derive(Clone, Copy)]
pub struct Lua<'a> {
    state: *mut ffi::lua_State,
    frame: &'a Frame<'a>,
}

impl State {
    /// An interpreter with the base, table, string, math and os libraries, to be sandboxed.
    pub fn new(memory_limit: usize) -> Self {
        let context = NonNull::from(Box::leak(Box::new(Context {
            used: Cell::new(0),
            limit: memory_limit.min(isize::MAX as usize / 2),
            in_lua: Cell::new(false),
            is_entered: Cell::new(false),
            host: Cell::new(None),
            session: Session::default(),
        })));
        let libraries: [ffi::lua_CFunction; 5] = [
            ffi::luaopen_base,
            ffi::luaopen_table,
            ffi::luaopen_string,
            ffi::luaopen_math,
            ffi::luaopen_os,
        ];
        // SAFETY: the context outlives the state, and opening a library can fail only to allocate.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, context.as_ptr().cast());
            for open in libraries {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, POLL_INTERVAL);
            state
        };
        Self { state: NonNull::new(state).expect("the allocator refuses nothing yet"), context }
    }

    fn context(&self) -> &Context {
        // SAFETY: the context is freed only with the state.
        unsafe { self.context.as_ref() }
    }

    pub fn used_memory(&self) -> usize {
        self.context().used.get()
    }

    /// Lends `action` the main stack.
    pub fn enter<T>(&self, action: impl FnOnce(Lua) -> T) -> T {
        let is_entered = &self.context().is_entered;
        assert!(!is_entered.replace(true), "the interpreter is already running");
        // SAFETY: Lua runs only within `enter`, and no other call of it is under way.
        let result = action(unsafe { Frame::new(self.state.as_ptr()) }.lua());
        is_entered.set(false);
        result
    }

    /// The same, with `host` within reach of callbacks.
    pub fn with_host<T>(&self, host: &mut dyn Host, action: impl FnOnce(Lua) -> T) -> T {
        self.enter(|lua| {
            // SAFETY: only the lifetime changes. The pointer is withdrawn before it ends, or else
            // a panic leaves the state closed to `enter`.
            let host = unsafe { std::mem::transmute::<&mut dyn Host, NonNull<dyn Host>>(host) };
            lua.context().host.set(Some(host));
            let result = action(lua);
            lua.context().host.set(None);
            if lua.session().stopped.take() {
                lua.poll_every(POLL_INTERVAL);
            }
            result
        })
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and the state goes first because it uses the context.
        unsafe {
            ffi::lua_close(self.state.as_ptr());
            drop(Box::from_raw(self.context.as_ptr()));
        }
    }
}

impl<'a> Lua<'a> {
    #[inline]
    fn context(self) -> &'a Context {
        self.frame.context
    }

    #[inline]
    pub fn session(self) -> &'a Session {
        &self.context().session
    }

    pub fn memory_limit(self) -> usize {
        self.context().limit
    }

    /// How many more bytes the interpreter may take.
    #[inline]
    pub fn memory_left(self) -> usize {
        self.memory_limit().saturating_sub(self.context().used.get())
    }

    /// Fails if the interpreter, with `extra` bytes more, is over its memory limit.
    #[inline(always)]
    pub fn check_memory(self, extra: usize) -> Result<(), Raised> {
        let context = self.context();
        if context.used.get().saturating_add(extra) <= context.limit {
            return Ok(());
        }
        self.push_bytes(b"not enough memory");
        Err(Raised)
    }

    /// Lends out the host, if there is one.
    #[inline]
    pub fn host<T>(self, action: impl FnOnce(&mut dyn Host) -> T) -> Option<T> {
        let slot = &self.context().host;
        let mut host = slot.take()?;
        // SAFETY: `with_host` holds the borrow, and taking the pointer made this its only user.
        let result = action(unsafe { host.as_mut() });
        slot.set(Some(host));
        Some(result)
    }

    /// Asks the host whether to go on. After one refusal, every instruction raises it again, so
    /// that no `pcall` can keep a script alive.
    pub fn poll(self) -> Result<(), Raised> {
        let Some(Some(reason)) = self.host(|host| host.stop_reason()) else { return Ok(()) };
        self.session().stopped.set(true);
        self.poll_every(1);
        Err(self.error_reply(reason.as_bytes()))
    }

    fn poll_every(self, instructions: c_int) {
        // SAFETY: the state is live.
        unsafe { ffi::lua_sethook(self.state, Some(hook), ffi::LUA_MASKCOUNT, instructions) };
    }

    fn running_lua<T>(self, in_lua: bool, action: impl FnOnce() -> T) -> T {
        let flag = &self.context().in_lua;
        let before = flag.replace(in_lua);
        let result = action();
        flag.set(before);
        result
    }

    /// Pushes the function that `source` compiles to. Bytecode is refused: Lua does not verify it.
    pub fn compile(self, source: &[u8], name: &[u8]) -> Result<(), Raised> {
        if source.starts_with(b"\x1b") {
            self.push_bytes(b"precompiled code is not accepted");
            return Err(Raised);
        }
        // The parser does not protect the name from the collector, so it stays on the stack.
        self.push_bytes(&name[..memchr::memchr(0, name).unwrap_or(name.len())]);
        self.will_replace(0, 1);
        // SAFETY: Lua's strings end in a zero byte, and loading is protected.
        let status = self.running_lua(true, || unsafe {
            let name = ffi::lua_tostring(self.state, -1);
            ffi::luaL_loadbuffer(self.state, source.as_ptr().cast(), source.len(), name)
        });
        self.remove(-2);
        // Compiling leaves several times more garbage than code, and nothing may run to collect it.
        // SAFETY: scripts cannot make finalizers, so collecting runs no code.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCSTEP, COLLECTED_KB_PER_COMPILE) };
        self.outcome(status)
    }

    /// Calls the function below `arguments` values. `handler` is the slot of an error handler, or 0.
    pub fn call(self, arguments: i32, results: i32, handler: i32) -> Result<(), Raised> {
        self.assert_unscoped();
        assert!(arguments >= 0 && results >= 0 && (0..self.top() - arguments).contains(&handler));
        self.will_replace(arguments + 1, results);
        // SAFETY: the call is protected, and its slots exist.
        let call = || unsafe { ffi::lua_pcall(self.state, arguments, results, handler) };
        let status = self.running_lua(true, call);
        self.recount();
        self.outcome(status)
    }

    /// Lua 5.1 does not collect when it runs short, so garbage would fail the next script too.
    fn outcome(self, status: c_int) -> Result<(), Raised> {
        if status == ffi::LUA_OK {
            return Ok(());
        }
        if status == ffi::LUA_ERRMEM || self.context().used.get() > self.memory_limit() / 2 {
            self.collect_garbage();
        }
        Err(Raised)
    }

    pub fn collect_garbage(self) {
        // SAFETY: scripts cannot make finalizers, so collecting runs no code.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }

    pub fn push_function(self, function: Function) {
        self.will_replace(0, 1);
        // SAFETY: the trampoline finds the function in its one upvalue.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, function as *mut c_void);
            ffi::lua_pushcclosure(self.state, trampoline, 1);
        }
    }

    /// Replaces the C function on top, which has no upvalues, by one that runs `check` on its
    /// arguments first. They share a frame, so errors still name the original.
    pub fn guard(self, check: Function) {
        assert!(self.make_room(1) && self.type_at(-1) == Type::Function);
        // SAFETY: the slot exists, and there is room for the upvalue that must not be there.
        assert!(unsafe {
            ffi::lua_iscfunction(self.state, -1) != 0
                && ffi::lua_getupvalue(self.state, -1, 1).is_null()
        });
        self.will_replace(1, 1);
        // SAFETY: `guarded` finds the check and the original in its two upvalues.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, check as *mut c_void);
            ffi::lua_insert(self.state, -2);
            ffi::lua_pushcclosure(self.state, guarded, 2);
        }
    }
}

unsafe extern "C-unwind" fn trampoline(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua has just called this.
    let frame = unsafe { Frame::new(state) };
    let lua = frame.lua();
    // SAFETY: the first upvalue was made from a `Function`.
    let function = unsafe {
        let pointer = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        std::mem::transmute::<*mut c_void, Function>(pointer)
    };
    let run = || {
        let before = lua.context().used.get();
        let results = function(lua)?;
        if lua.context().used.get() > before {
            lua.check_memory(0)?;
        }
        Ok(results)
    };
    let outcome = lua.running_lua(false, run);
    let needed = outcome.as_ref().map_or(1, |&results| results);
    assert!((0..=lua.top()).contains(&needed), "a function left too few values");
    match outcome {
        Ok(results) => results,
        // SAFETY: this frame owns nothing, and the error is on the stack.
        Err(Raised) => unsafe { ffi::lua_error(state) },
    }
}

unsafe extern "C-unwind" fn guarded(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: `guard` set up both upvalues, and this frame owns nothing.
    unsafe {
        trampoline(state);
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2)).map_or(0, |original| original(state))
    }
}

unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua has just called this.
    let frame = unsafe { Frame::new(state) };
    let lua = frame.lua();
    if lua.running_lua(false, || lua.poll()).is_err() {
        // SAFETY: this frame owns nothing, and the error is on the stack.
        unsafe { ffi::lua_error(state) }
    }
}

unsafe extern "C" fn allocate(
    context: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: Lua passes the context given to `lua_newstate` and the true size of a block from
    // here. A new size is within the limit, or that of something that Rust holds already.
    unsafe {
        let context = &*context.cast::<Context>();
        let used = (context.used.get() - old_size).saturating_add(new_size);
        if used > context.limit && new_size > old_size && context.in_lua.get() {
            return ptr::null_mut();
        }
        context.used.set(used);
        let layout = |size| Layout::from_size_align_unchecked(size, align_of::<u64>());
        let new_block = match (old_size, new_size) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_size));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(new_size)),
            _ => alloc::realloc(block.cast(), layout(old_size), new_size),
        };
        if new_block.is_null() {
            alloc::handle_alloc_error(layout(new_size));
        }
        new_block.cast()
    }
}
