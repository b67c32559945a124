//! Compiles Lua 5.1, with the changes of `hash_whole_strings.h` and `numbers.rs`.

use std::env;

fn main() {
    const HEADER: &str = "src/script/lua/hash_whole_strings.h";
    println!("cargo::rerun-if-changed={HEADER}");
    let flags = format!(
        "{} -include {HEADER} -Dstrtod=slotwise_strtod",
        env::var("CFLAGS").unwrap_or_default()
    );
    #[expect(unsafe_code, reason = "lua-src takes flags only from the environment")]
    // SAFETY: there is no other thread.
    unsafe {
        env::set_var("CFLAGS", flags);
    }
    let is_debug = env::var("PROFILE").is_ok_and(|profile| profile == "debug");
    lua_src::Build::new()
        .debug(is_debug)
        .opt_level("2")
        .build(lua_src::Lua51)
        .print_cargo_metadata();
}
