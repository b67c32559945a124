//! What Rust knows about the stack of one call, so that every use of the C API can be checked.
//!
//! Lua itself checks nothing in a release build: a slot that does not exist, a push without room or
//! a string read after it was popped would corrupt memory. Here each of those is a panic.

use std::cell::Cell;

use mlua_sys as ffi;

use super::{Context, Lua};

/// The free slots that Lua gives a function or hook when it starts.
const INITIAL_ROOM: i32 = ffi::LUA_MINSTACK;

pub(super) struct Frame<'a> {
    pub context: &'a Context,
    state: *mut ffi::lua_State,
    top: Cell<i32>,
    /// The highest slot that there is room for.
    room: Cell<i32>,
    /// Slots up to this one must keep their values, which Rust is reading.
    pinned: Cell<i32>,
    /// Whether [`Lua::pinning`] is running.
    is_scoped: Cell<bool>,
}

impl<'a> Frame<'a> {
    /// # Safety
    /// `state` comes from a [`State`](super::State) that outlives `'a`. Lua has just called the
    /// caller, or else is not running, and nothing else uses this stack while the frame lives.
    #[inline]
    pub unsafe fn new(state: *mut ffi::lua_State) -> Frame<'a> {
        let mut context = std::ptr::null_mut();
        // SAFETY: the allocator's data is the context, which lives as long as the state.
        let (context, top) = unsafe {
            ffi::lua_getallocf(state, &mut context);
            (&*context.cast::<Context>(), ffi::lua_gettop(state))
        };
        let room = if context.in_lua.get() { top + INITIAL_ROOM } else { top };
        Frame {
            context,
            state,
            top: top.into(),
            room: room.into(),
            pinned: 0.into(),
            is_scoped: false.into(),
        }
    }

    #[inline]
    pub fn lua(&self) -> Lua<'_> {
        Lua { state: self.state, frame: self }
    }
}

impl Lua<'_> {
    #[inline]
    pub fn top(self) -> i32 {
        // SAFETY: the state is live.
        debug_assert_eq!(self.frame.top.get(), unsafe { ffi::lua_gettop(self.state) });
        self.frame.top.get()
    }

    /// Makes room for `count` more values, unless the stack is at its limit.
    #[inline]
    pub(super) fn make_room(self, count: i32) -> bool {
        let wanted = self.top().saturating_add(count);
        if wanted > self.frame.room.get() {
            // SAFETY: the state is live, and growing its stack cannot raise.
            if unsafe { ffi::lua_checkstack(self.state, count) } == 0 {
                return false;
            }
            self.frame.room.set(wanted);
        }
        true
    }

    /// Comes right before a call that takes `pops` values off the top and then adds `pushes`.
    #[inline]
    pub(super) fn will_replace(self, pops: i32, pushes: i32) {
        let kept = self.top() - pops;
        assert!(pops >= 0 && kept >= self.frame.pinned.get(), "a value in use would be popped");
        assert!(pushes <= pops || self.make_room(pushes - pops), "the Lua stack is full");
        self.frame.top.set(kept + pushes);
    }

    /// Comes after a call whose outcome decides how many values it leaves.
    #[inline]
    pub(super) fn recount(self) {
        // SAFETY: the state is live.
        self.frame.top.set(unsafe { ffi::lua_gettop(self.state) });
    }

    /// The name of a slot that does not change with the top. It may lie above the top, where it
    /// reads as no value.
    #[inline]
    pub(super) fn absolute(self, slot: i32) -> i32 {
        if slot == Lua::REGISTRY || slot == Lua::GLOBALS {
            return slot;
        }
        let absolute = if slot < 0 { self.top() + 1 + slot } else { slot };
        let exists =
            absolute > 0 && (absolute <= self.top() || self.make_room(absolute - self.top()));
        assert!(exists, "the Lua stack has no slot {slot}");
        absolute
    }

    /// The same for a slot whose value is to be moved or replaced.
    #[inline]
    pub(super) fn writable(self, slot: i32) -> i32 {
        let slot = self.absolute(slot);
        assert!(slot > self.frame.pinned.get() && slot <= self.top(), "slot {slot} cannot change");
        slot
    }

    /// Keeps the values up to `slot` in place until the frame ends.
    #[inline]
    pub(super) fn pin(self, slot: i32) {
        self.assert_unscoped();
        self.frame.pinned.set(self.frame.pinned.get().max(slot));
    }

    /// Keeps the values up to `slot` in place while `action` runs. It may only read tables.
    #[inline]
    pub(super) fn pinning<T>(self, slot: i32, action: impl FnOnce() -> T) -> T {
        let Frame { pinned, is_scoped, .. } = self.frame;
        let before = (pinned.replace(pinned.get().max(slot)), is_scoped.replace(true));
        let result = action();
        pinned.set(before.0);
        is_scoped.set(before.1);
        result
    }

    /// Lua raises an error if a table loses the key that a traversal stands at.
    #[inline]
    pub(super) fn assert_unscoped(self) {
        assert!(!self.frame.is_scoped.get(), "only reading is allowed while a value is lent");
    }
}
