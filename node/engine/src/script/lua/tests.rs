use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;

fn state() -> State {
    State::new(1 << 20)
}

#[test]
fn a_misuse_of_the_stack_is_a_panic() {
    let misuses: &[fn(Lua)] = &[
        |lua| lua.with_bytes(1, |_| lua.pop(2)),
        |lua| lua.with_bytes(1, |_| lua.replace(1)),
        |lua| lua.with_bytes(1, |_| lua.remove(1)),
        |lua| lua.argument(1).map(|_| lua.set_top(0)).unwrap(),
        |lua| lua.argument(1).map(|_| lua.insert(1)).unwrap(),
        |lua| lua.with_bytes(1, |_| _ = lua.argument(1)),
        |lua| lua.pop(3),
        |lua| lua.pop(-1),
        |lua| _ = lua.type_at(-3),
        |lua| _ = lua.type_at(0),
        |lua| _ = lua.type_at(ffi::lua_upvalueindex(1)),
        |lua| _ = lua.get_index(1, 1),
        |lua| lua.set_field(1, "name"),
        |lua| lua.set_metatable(1),
        |lua| lua.replace(Lua::REGISTRY),
        |lua| _ = lua.call(2, 0, 0),
        |lua| lua.guard(|_| Ok(0)),
        |lua| (0..10_000).for_each(|_| lua.push_nil()),
        |lua| {
            _ = lua.for_each_pair(|| {
                lua.pop(2);
                Ok::<_, ()>(())
            })
        },
        |lua| {
            _ = lua.for_each_pair(|| {
                lua.set_index(2, 1);
                Ok::<_, ()>(())
            })
        },
    ];
    for (index, misuse) in misuses.iter().enumerate() {
        let state = state();
        state.enter(|lua| {
            lua.push_bytes(b"text");
            lua.push_boolean(true);
            lua.wrap_in_table("key");
        });
        assert!(catch_unwind(AssertUnwindSafe(|| state.enter(misuse))).is_err(), "misuse {index}");
    }
}

#[test]
fn reading_a_numeric_key_as_text_does_not_disturb_a_traversal() {
    state().enter(|lua| {
        lua.push_table(0, 0);
        for index in 1..=3 {
            lua.push_boolean(true);
            lua.set_index(-2, index);
        }
        let mut keys = Vec::new();
        let visit = || lua.copy_bytes(-2).map(|key| keys.push(key)).ok_or(());
        lua.for_each_pair(visit).unwrap();
        keys.sort();
        assert_eq!(keys, [b"1", b"2", b"3"]);
    });
}

#[test]
#[should_panic(expected = "already running")]
fn an_interpreter_cannot_be_entered_twice() {
    let state = state();
    state.enter(|_| state.enter(|_| ()));
}
