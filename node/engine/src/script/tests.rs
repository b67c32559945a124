use super::*;

/// Knows `ECHO`, `RAW` (which replies with its argument as RESP) and `MANY` (with it 100,000 times).
#[derive(Default)]
struct TestHost {
    polls: usize,
}

impl Host for TestHost {
    fn call(&mut self, argv: &[&[u8]], _: Propagation, reply: &mut Reply) {
        match argv {
            [b"echo", text] => reply.bulk(text),
            [b"raw", text] => {
                reply.raw(String::from_utf8_lossy(text).replace(' ', "\r\n").as_bytes())
            }
            [b"many", text] => {
                reply.array(100_000);
                (0..100_000).for_each(|_| reply.raw(text));
                assert!(reply.bytes.len() < 5 << 20, "the reply counts against Lua's memory");
            }
            _ => reply.error("ERR unknown"),
        }
    }

    fn stop_reason(&mut self) -> Option<&'static str> {
        self.polls += 1;
        (self.polls > 100).then_some("ERR stopped")
    }

    fn permits(&mut self, _: &[&[u8]]) -> bool {
        true
    }

    fn log(&mut self, _: LogLevel, _: &[u8]) {}
}

fn shown(reply: Reply) -> String {
    let text = String::from_utf8_lossy(&reply.bytes).into_owned();
    text.lines().filter(|line| !line.starts_with('$')).collect::<Vec<_>>().join(" ")
}

fn eval(cache: &mut ScriptCache, source: &str) -> String {
    let callable = match cache.compile(source.as_bytes()) {
        Ok(script) => script.callable,
        Err(error) => return format!("-{error}"),
    };
    let mut reply = Reply::new(Protocol::Resp3);
    let invocation = Invocation { callable, name: b"S", keys: &[b"k"], arguments: &[b"a", b"b"] };
    cache.run(invocation, &mut TestHost::default(), &mut reply);
    shown(reply)
}

/// Each line is a script, `=>` and its reply; one with a leading `~` need only contain the rest.
fn check(cases: &str) {
    let mut cache = ScriptCache::with_memory_limit(4 << 20);
    for (source, expected) in cases.lines().filter_map(|line| line.trim().split_once(" => ")) {
        let reply = eval(&mut cache, source);
        match expected.strip_prefix('~') {
            Some(part) => assert!(reply.contains(part), "{source}: {reply}"),
            None => assert_eq!(reply, expected, "{source}"),
        }
        assert_eq!(
            eval(&mut cache, "return #string.rep('x', 500000)"),
            ":500000",
            "after {source}"
        );
    }
}

#[test]
fn values_cross_between_lua_and_resp() {
    check(
        r"return {KEYS[1], ARGV[2], 3.9, true, false, {ok='fine'}, nil, 1} => *6 k b :3 :1 _ +fine
        return redis.call('echo', 2^53 - 1) => 9007199254740991
        return redis.call('echo', 0.1) => 0.1
        return redis.call('raw', '*3 :-9223372036854775808 $-1 +OK ') => *3 :-9223372036854775808 _ +OK
        redis.setresp(3) return redis.call('raw', '*4 %1 :1 ,1.5 ~1 #f (12 =5 txt:a ') => *4 %1 :1 ,1.5 ~1 #f (12 =5 txt:a
        return redis.call('raw', '|1 +a +b :7 ') => :7
        return redis.pcall('nope') => -ERR unknown
        redis.call('nope') => -ERR unknown script: S, on @user_script:1.
        return select(2, pcall(redis.call, 'nope')) => ERR unknown
        return redis.error_reply('word') => -ERR word
        error({}) => -ERR unknown error script: S, on @user_script:1.
        x x => -ERR Error compiling script (new function): user_script:1: '=' expected near 'x'",
    );
}

#[test]
fn a_script_reaches_nothing_outside_and_leaves_nothing_behind() {
    check(
        r"return io => ~nonexistent global variable 'io'
        return getfenv => ~nonexistent global variable
        return newproxy => ~nonexistent global variable
        local all = {} for name in pairs(os) do all[#all + 1] = name end return all => *1 clock
        return {loadstring(string.dump(function() end))} => *0
        local code = string.dump(function() end) return load(function() local c = code code = nil return c end) => _
        return loadstring('return io')() => ~nonexistent global variable
        x = 1 => -ERR user_script:1: Attempt to modify a readonly table script: S, on @user_script:1.
        redis.call = nil => ~readonly table
        rawset(_G, 'x', 1) => ~readonly table
        rawset(string, 'x', 1) => ~readonly table
        table.insert(math, 1) => ~readonly table
        setmetatable(cjson, {}) => ~readonly table
        getmetatable('').__index.rep = nil => ~readonly table
        getmetatable(_G).__index.x = 1 => ~readonly table
        select(2, pairs(redis)).call = nil => ~readonly table
        rawget(_G, 'redis').call = nil => ~readonly table",
    );
}

#[test]
fn a_runaway_script_can_always_be_stopped() {
    check(
        r"while true do end => ~-ERR stopped
        while true do pcall(function() while true do end end) end => ~-ERR stopped
        local function spin() while true do end end while true do xpcall(spin, spin) end => ~-ERR stopped
        while true do coroutine.resume(coroutine.create(function() while true do end end)) end => ~-ERR stopped
        local function f(n) for _ = 1, n do coroutine.resume(coroutine.create(f), n - 1) end end f(40) => ~-ERR stopped",
    );
}

#[test]
fn memory_and_nesting_are_capped() {
    check(
        r"return string.rep('x', 2^30) => ~not enough memory
        local t, s = {}, string.rep('x', 99999) for i = 1, 999 do t[i] = redis.call('echo', s .. i) end => ~not enough memory
        redis.call('many', '+' .. string.rep('x', 9999) .. '\r\n') => ~-ERR not enough memory in Lua for the reply
        redis.call('many', '+x\r\n') => ~not enough memory
        local function f() return 1 + f() end f() => ~stack overflow
        local t = {} t[1] = t return t => ~-ERR reached lua stack limit
        local t = string.rep('x', 999) for _ = 1, 60 do t = {t, t} end return t => -ERR the script's reply is too large
        local t = string.rep('x', 999) for _ = 1, 60 do t = {t, t} end cjson.encode(t) => ~not enough memory
        local t = {string.rep('x', 9999)} for i = 2, 99 do t[i] = t end cmsgpack.pack(t) => ~not enough memory
        cjson.decode(string.rep('[', 99999)) => ~too many nested data structures (1001)
        cmsgpack.unpack(string.rep('\145', 99999)) => ~too deeply nested
        cmsgpack.unpack('\221\255\255\255\255') => ~Missing bytes
        return unpack({}, -2^31, 2^31 - 1) => ~too many results
        string.find(string.rep('a', 300000), string.rep('a?', 300000)) => ~pattern too complex",
    );
}

#[test]
fn a_returned_table_stops_at_the_limit_of_the_clients_reply() {
    let mut cache = ScriptCache::default();
    let source = b"local t = string.rep('x', 999) for _ = 1, 60 do t = {t, t} end return t";
    let callable = cache.compile(source).unwrap().callable;
    let mut reply = Reply::default();
    reply.set_limit(1 << 16);
    let invocation = Invocation { callable, name: b"S", keys: &[], arguments: &[] };
    cache.run(invocation, &mut TestHost::default(), &mut reply);
    assert!(reply.has_overflowed() && reply.bytes.capacity() <= 1 << 18);
}

#[test]
fn a_full_stack_is_an_error_in_every_library() {
    check(
        r"cmsgpack.unpack(string.rep('', 9000)) => ~too many or too deeply nested
        struct.unpack(string.rep('b', 9000), string.rep('x', 9000)) => ~too many results
        struct.pack(string.rep('b', 7991), unpack({string.rep('x', 7990):byte(1, -1)})) => ~number expected, got no value
        local function f(...) return cmsgpack.pack({{'a'}}, ...) end return #f(string.rep('x', 7995):byte(1, -1)) => :7999
        return redis.pcall('nope', string.rep('x', 7995):byte(1, -1)) => -ERR unknown",
    );
}

#[test]
fn what_a_script_piles_into_its_arguments_is_freed_when_it_ends() {
    let mut cache = ScriptCache::with_memory_limit(4 << 20);
    let hoard = "for i = 1, 999 do ARGV[i] = string.rep(1, 9999) .. i end";
    assert!(eval(&mut cache, hoard).contains("not enough memory"));
    assert!(cache.interpreter_bytes() < 1 << 20);
    assert_eq!(eval(&mut cache, "return ARGV[1]"), "a");
}

#[test]
fn the_bundled_libraries_answer_as_in_redis() {
    check(
        r#"return cjson.encode({1, {}, {a='/\127\n'}, 0.1, 1e15, 2^53, 1e-5, cjson.null}) => [1,{},{"a":"\/\u007f\n"},0.1,1e+15,9.007199254741e+15,1e-05,null]
        return cjson._NAME .. cjson._VERSION => cjson2.1.0
        return cjson.encode({[1]=1, [4]=2}) => [1,null,null,2]
        cjson.encode({[1]=1, [20]=2}) => ~excessively sparse array
        return cjson.decode('{"a": [1, -2e1, "x\\ud83d\\ude00\\"y", true]}').a => *4 :1 :-20 x😀"y :1
        cjson.decode('[1,]') => ~Expected value but found T_ARR_END at character 4
        cjson.decode('"\\ud800"') => ~found invalid unicode escape code at character 2
        return {cmsgpack.pack({}, 1.5, -129):byte(1, -1)} => *9 :144 :202 :63 :192 :0 :0 :209 :255 :127
        return cmsgpack.unpack(cmsgpack.pack({a={-2^40, 'x', 300}})).a => *3 :-1099511627776 x :300
        return {cmsgpack.unpack_one(cmsgpack.pack(1, 2, 3), 1)} => *2 :2 :2
        return {struct.unpack('>hBc0sd', struct.pack('>hBc0sd', -2, 2, 'ab', 'cd', 4))} => *5 :-2 ab cd :4 :17
        return struct.size('!bdlTh') => :34
        return {bit.tohex(65535, -2^31), bit.bor(1, 2, 4), bit.arshift(-8, 1), bit.tobit(2^32 - 1)} => *4 0000FFFF :7 :-4 :-1
        math.randomseed(10) return {math.random(1000000), math.random(1000000)} => *2 :878852 :795807
        return redis.sha1hex('') => da39a3ee5e6b4b0d3255bfef95601890afd80709"#,
    );
}

#[test]
fn only_unpinned_scripts_are_evicted_and_the_least_used_first() {
    let mut cache = ScriptCache::default();
    let (pinned, _) = cache.pin(b"return 'pinned'").unwrap();
    let sha = |number: usize| Sha::of(format!("return {number}").as_bytes()).0;
    for number in 0..600 {
        assert_eq!(eval(&mut cache, &format!("return {number}")), format!(":{number}"));
        assert!(cache.find(&sha(0)).is_some());
    }
    assert_eq!((cache.count(), cache.evicted), (501, 100));
    assert!(cache.find(&sha(100)).is_none() && cache.find(&sha(101)).is_some());
    assert!(cache.find(&pinned.0.to_ascii_uppercase()).is_some());
}

#[test]
fn a_shebang_declares_flags_whatever_the_line_ending() {
    let mut cache = ScriptCache::default();
    let script = cache.compile(b"#!lua flags=no-writes,allow-stale\r\nreturn 1\r\n").unwrap();
    assert_eq!(script.callable.flags, Some(ScriptFlags::NO_WRITES | ScriptFlags::ALLOW_STALE));
    assert!(eval(&mut cache, "#!lua\nreturn x").ends_with("@user_script:2."));
    assert_eq!(eval(&mut cache, "#!lua flags=x\n"), "-ERR Unexpected flag in script shebang: x");
}

#[test]
fn a_library_is_installed_whole_or_not_at_all() {
    let (mut libraries, host) = (Libraries::default(), &mut TestHost::default());
    let library = |name: &str, rest: &str| {
        format!("#!lua name={name}\nredis.register_function('f', function(k) return k end) {rest}")
    };
    libraries.load(&[library("a", "")], OnConflict::Fail, host).unwrap();
    for (source, error) in [
        (library("b", ""), "Function f already exists"),
        (library("a", "redis.call('echo', 1)"), "nonexistent global variable 'call'"),
        (library("a", "local _ = string"), "nonexistent global variable 'string'"),
        (library("a", "while true do end"), "ERR stopped"),
    ] {
        let refusal = libraries.load(&[source], OnConflict::Replace, host).unwrap_err();
        assert!(refusal.contains(error), "{refusal}");
    }
    let callable = libraries.find(b"F").unwrap();
    let mut reply = Reply::default();
    let invocation = Invocation { callable, name: b"f", keys: &[b"k"], arguments: &[] };
    libraries.run(invocation, &mut TestHost::default(), &mut reply);
    assert_eq!(shown(reply), "*1 k");
    assert!(libraries.delete(b"a") && libraries.find(b"f").is_none());
}

/// The order of a table shows the hashes of its keys. This one is Redis's.
#[test]
fn every_byte_of_a_long_string_counts_towards_its_hash() {
    let script = "local t, order = {}, '' for i = 1, 9 do t[string.rep('x', 99) .. i .. 'yy'] = i end \
        for _, i in pairs(t) do order = order .. i end return order";
    assert_eq!(eval(&mut ScriptCache::default(), script), "364817925");
}

#[test]
fn numbers_read_as_in_c() {
    let script = "local read = '' for _, text in ipairs{'1.5', '-0', '.5', '5.', ' 7 ', '1e2', '0x10', \
        '1-', '-', '.', '', '1.2.3'} do read = read .. tostring(tonumber(text)) .. ',' end return read";
    assert_eq!(
        eval(&mut ScriptCache::default(), script),
        "1.5,-0,0.5,5,7,100,16,nil,nil,nil,nil,nil,"
    );
}
