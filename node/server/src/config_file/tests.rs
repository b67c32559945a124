use std::path::Path;

use slotwise_core::config::{Config, Known, SavePoint};

use super::read;
use crate::platform::LocalDisk;

fn load(dir: &Path, text: &[u8]) -> anyhow::Result<Config> {
    let path = dir.join("redis.conf");
    std::fs::write(&path, text).unwrap();
    read(&[path.display().to_string()])
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("more.conf"), "slave-read-only no").unwrap();
    let clean = "maxmemory 1073741824\nsave 60 1 300 5\nreplica-read-only no\nappendfsync always\n";
    let typed = "\u{feff}  MaxMemory \"1GB\"\r\n\r\n# it's a comment\r\nSAVE\t60 1\r\nsave '300' 5 \r\n\
        include more.conf\r\nappendfsync ALWAYS";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = load(dir.path(), clean.as_bytes()).unwrap();
    assert_eq!(expected.maxmemory, 1 << 30);
    assert_eq!(expected.save[1], SavePoint { seconds: 300, changes: 5 });
    assert_eq!(*load(dir.path(), typed.as_bytes()).unwrap(), *expected);
    assert_eq!(*load(dir.path(), typed.replace("\r\n", "\r").as_bytes()).unwrap(), *expected);
    assert_eq!(*load(dir.path(), &utf16).unwrap(), *expected);
}

#[test]
fn mistakes_are_named_with_their_place() {
    let dir = tempfile::tempdir().unwrap();
    for (text, expected) in [
        (
            "port 1\nmaxmemroy 1gb",
            "redis.conf, line 2: unknown option 'maxmemroy'; the nearest is 'maxmemory'",
        ),
        ("maxmemory 1 gb", "line 1: 'maxmemory' takes one value, but has 2"),
        ("port 70000", "bad value for 'port': argument must be between 0 and 65535"),
        ("dir \"a", "line 1: unbalanced quotes"),
        ("include redis.conf", "includes itself"),
        ("rename-command FLUSHAL ''", "No such command"),
        ("rename-command GET SET", "already exists"),
    ] {
        let message = format!("{:#}", load(dir.path(), text.as_bytes()).unwrap_err());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn arguments_take_several_values_and_empty_ones() {
    let args = ["--save", "", "--bind", "127.0.0.1", "-::1", "--requirepass", "--x", "--hz", "5"];
    let config = read(&args.map(String::from)).unwrap();
    assert_eq!((config.save.len(), config.bind.len()), (0, 2));
    assert_eq!(config.requirepass, b"--x");
    assert_eq!(config.inert_names(), ["hz"]);
}

#[test]
fn rewriting_round_trips_any_value_and_keeps_comments() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("more.conf"), "timeout 5\nsave 1 1").unwrap();
    for original in [
        "# mine\r\nmaxmemory 1mb\r\nsave 9 9\r\nsave 8 8\r\n",
        "# mine\nsave 9 9\ninclude more.conf",
    ] {
        let mut config = load(dir.path(), original.as_bytes()).unwrap();
        let every_byte: Vec<u8> = (0..=255).collect();
        for (name, value) in [
            ("requirepass", &every_byte[..]),
            ("masterauth", b"#two words"),
            ("timeout", b"0"),
            ("save", b"7 7"),
            ("notify-keyspace-events", b"KEAmn"),
            ("client-output-buffer-limit", b"pubsub 1mb 2 3"),
        ] {
            config.set(Known::find(name).unwrap(), value).unwrap();
        }
        config.rewrite(&LocalDisk).unwrap();
        let text = std::fs::read(dir.path().join("redis.conf")).unwrap();
        assert!(text.starts_with(b"# mine\n"));
        assert_eq!(*load(dir.path(), &text).unwrap(), *config);
    }
}

#[test]
fn a_rewritten_file_overrides_the_users_of_an_included_one() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("users.conf"), "user ann on +get").unwrap();
    let mut config = load(dir.path(), b"include users.conf").unwrap();
    config.users[0] = config.users[0].clone().changed(&["+set"], false).unwrap();
    config.rewrite(&LocalDisk).unwrap();
    let text = std::fs::read(dir.path().join("redis.conf")).unwrap();
    assert_eq!(load(dir.path(), &text).unwrap().users, config.users);
    assert!(load(dir.path(), b"include users.conf\nuser ann\nuser ann").is_err());
}
