//! The Lua 5.1 C API, called directly: `mlua`'s safe callbacks would double the cost of
//! `redis.call`. All of scripting's `unsafe` is in this folder.
//!
//! Lua raises errors with `longjmp`, which must never skip a Rust frame that owns something. So a
//! Rust function returns its error, and the trampoline raises it once that frame is gone; and while
//! Rust is running the allocator refuses nothing, so that no API call used here can raise.
//!
//! Callers in `script` keep the stack's discipline, which Lua's debug build asserts: they name only
//! slots that exist, treat as tables only those that are, call [`Lua::reserve`] before going more
//! than 20 slots deep, and stop using a string's bytes when it leaves the stack.
#![allow(unsafe_code)]

mod stack;

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use mlua::ffi;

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

/// One coroutine's stack.
#[derive(Clone, Copy)]
pub struct Lua<'a> {
    state: *mut ffi::lua_State,
    context: PhantomData<&'a Context>,
}

impl State {
    /// An interpreter with the base, table, string, math and os libraries, to be sandboxed.
    pub fn new(memory_limit: usize) -> Self {
        let context = NonNull::from(Box::leak(Box::new(Context {
            used: Cell::new(0),
            limit: memory_limit,
            in_lua: Cell::new(false),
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

    pub fn lua(&self) -> Lua<'_> {
        Lua { state: self.state.as_ptr(), context: PhantomData }
    }

    pub fn used_memory(&self) -> usize {
        self.lua().context().used.get()
    }

    /// Runs `action` with `host` within reach of callbacks.
    pub fn with_host<T>(&self, host: &mut dyn Host, action: impl FnOnce(Lua) -> T) -> T {
        let lua = self.lua();
        // SAFETY: only the lifetime changes, and the pointer is withdrawn before it ends.
        let host = unsafe { std::mem::transmute::<&mut dyn Host, NonNull<dyn Host>>(host) };
        lua.context().host.set(Some(host));
        let result = action(lua);
        lua.context().host.set(None);
        if lua.session().stopped.take() {
            // SAFETY: the state is live.
            unsafe { ffi::lua_sethook(lua.state, Some(hook), ffi::LUA_MASKCOUNT, POLL_INTERVAL) };
        }
        result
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
        let mut context = ptr::null_mut();
        // SAFETY: the allocator's data is the context, which lives as long as the state.
        unsafe {
            ffi::lua_getallocf(self.state, &mut context);
            &*context.cast::<Context>()
        }
    }

    #[inline]
    pub fn session(self) -> &'a Session {
        &self.context().session
    }

    pub fn memory_limit(self) -> usize {
        self.context().limit
    }

    /// Fails if the interpreter, with `extra` bytes more, is over its memory limit.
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
        // SAFETY: the state is live.
        unsafe { ffi::lua_sethook(self.state, Some(hook), ffi::LUA_MASKCOUNT, 1) };
        Err(self.error_reply(reason.as_bytes()))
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
        // SAFETY: the call is protected.
        let call = || unsafe { ffi::lua_pcall(self.state, arguments, results, handler) };
        self.outcome(self.running_lua(true, call))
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
        // SAFETY: the trampoline finds the function in its one upvalue.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, function as *mut c_void);
            ffi::lua_pushcclosure(self.state, trampoline, 1);
        }
    }

    /// Replaces the C function on top, which has no upvalues, by one that runs `check` on its
    /// arguments first. They share a frame, so errors still name the original.
    pub fn guard(self, check: Function) {
        // SAFETY: `guarded` finds the check and the original in its two upvalues.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, check as *mut c_void);
            ffi::lua_insert(self.state, -2);
            ffi::lua_pushcclosure(self.state, guarded, 2);
        }
    }
}

unsafe extern "C-unwind" fn trampoline(state: *mut ffi::lua_State) -> c_int {
    let lua = Lua { state, context: PhantomData };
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
    match lua.running_lua(false, run) {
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
    let lua = Lua { state, context: PhantomData };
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
