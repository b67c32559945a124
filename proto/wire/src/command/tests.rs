use super::*;

fn words(request: &str) -> Vec<&[u8]> {
    request.split(' ').map(str::as_bytes).collect()
}

fn keys(request: &str) -> String {
    let argv = words(request);
    let keys: Vec<_> = resolve(&argv).unwrap().key_positions(&argv).map(|at| argv[at]).collect();
    String::from_utf8(keys.join(&b' ')).unwrap()
}

#[test]
fn every_command_is_found_in_either_case() {
    for spec in all() {
        for name in [spec.name.to_owned(), spec.name.to_uppercase()] {
            let mut argv: Vec<_> = name.split('|').map(str::as_bytes).collect();
            argv.resize(spec.arity.unsigned_abs().into(), b"x");
            if spec.subcommands().is_empty() {
                assert_eq!(resolve(&argv).unwrap().id, spec.id);
            } else {
                assert_eq!(lookup(argv[0]).unwrap().id, spec.id);
            }
        }
    }
}

#[test]
fn near_misses_are_not_found() {
    for name in ["", "g", "ge", "get\0", "gett", "eval\x7fro", "zrangeXyscore", "config|get"] {
        assert!(lookup(name.as_bytes()).is_none(), "{name:?}");
    }
}

#[test]
fn errors_read_as_in_redis() {
    for (request, message) in [
        ("foo", "ERR unknown command 'foo'"),
        ("foo a b\n", "ERR unknown command 'foo', with args beginning with: 'a' 'b ' "),
        ("config foo", "ERR unknown subcommand 'foo'. Try CONFIG HELP."),
        ("config", "ERR wrong number of arguments for 'config' command"),
        ("CONFIG GET", "ERR wrong number of arguments for 'config|get' command"),
    ] {
        assert_eq!(resolve(&words(request)).unwrap_err().to_string(), message);
    }
}

#[test]
fn keys_are_found_wherever_they_stand() {
    for (request, expected) in [
        ("ping", ""),
        ("mset a 1 b 2", "a b"),
        ("blpop a b 0", "a b"),
        ("bitop and d a b", "d a b"),
        ("object encoding a", "a"),
        ("ssubscribe a b", "a b"),
        ("eval s 2 a b c", "a b"),
        ("eval s 3 a b", ""),
        ("msetex 2 a 1 b 2 ex 5", "a b"),
        ("zunionstore d 2 a b weights 1 2", "d a b"),
        ("sort a by store get store store x store d", "a d"),
        ("georadius a 1 2 3 km storedist d", "a d"),
        ("xreadgroup group streams streams count 1 streams a b > >", "a b"),
        ("migrate h 1 a 0 5", "a"),
        ("migrate h 1  0 5 auth keys keys a b", "a b"),
    ] {
        assert_eq!(keys(request), expected, "{request}");
    }
}

#[test]
fn key_positions_stay_in_bounds_on_any_request() {
    let vocabulary = words("0 1 2 -1 18446744073709551615  keys store streams limit auth2 group");
    let mut random = fastrand::Rng::with_seed(1);
    for spec in all() {
        for _ in 0..100 {
            let argv: Vec<_> =
                (0..random.usize(..10)).map(|_| *random.choice(&vocabulary).unwrap()).collect();
            assert!(spec.key_positions(&argv).all(|at| at < argv.len()), "{}", spec.name);
        }
    }
}

fn answer(request: &str) -> String {
    let (argv, mut out) = (words(request), crate::resp::Reply::default());
    reply::answer(resolve(&argv).unwrap(), &argv, &mut out, &|id| id != CommandId::Lolwut);
    let text = String::from_utf8(out.bytes).unwrap();
    text.lines().filter(|line| !line.starts_with('$')).collect::<Vec<_>>().join(" ")
}

#[test]
fn command_describes_what_is_served() {
    assert_eq!(
        answer("command info GET"),
        "*1 *10 get :2 *2 +readonly +fast :1 :1 :1 *3 +@read +@string +@fast *0 *1 *6 \
         flags *2 +RO +access begin_search *4 type index spec *2 index :1 \
         find_keys *4 type range spec *6 lastkey :0 keystep :1 limit :0 *0"
    );
    assert_eq!(answer("command list filterby pattern lolwut"), "*0");
    assert_eq!(answer("command list filterby pattern config|G*"), "*1 config|get");
    assert_eq!(answer("command getkeysandflags set k v"), "*1 *2 k *2 +OW +update");
    assert_eq!(answer("command getkeys ping"), "-ERR The command has no key arguments");
}
