use slotwise_wire::command;
use slotwise_wire::resp::split_words;

use super::{Denial, User};
use crate::config::users as file;

fn user(rules: &str) -> Result<User, String> {
    User::new(b"ann", false)?.changed(&rules.split(' ').collect::<Vec<_>>(), false)
}

fn check(user: &User, command: &str) -> Result<(), Denial> {
    let argv: Vec<_> = command.split(' ').map(str::as_bytes).collect();
    user.check(Some(0), command::resolve(&argv).unwrap(), &argv)
}

#[test]
fn a_command_must_fit_one_selector_whole() {
    let user =
        user("+@all -config +config|get %R~in:* %W~out:* &news.* (+get +copy ~own:*)").unwrap();
    for (command, outcome) in [
        ("COPY in:1 out:1", Ok(())),
        ("COPY out:1 in:1", Err(Denial::Key(1))),
        ("COPY in:1 own:1", Err(Denial::Key(2))),
        ("GET own:1", Ok(())),
        ("SET out:1 v", Ok(())),
        ("SET out:1 v GET", Err(Denial::Key(1))),
        ("EXISTS out:1", Ok(())),
        ("EVAL script 1 in:1", Err(Denial::Key(3))),
        ("SORT in:1 LIMIT 0 1 GET secret:*", Err(Denial::Lookup(5))),
        ("SORT in:1 BY nosort GET #", Ok(())),
        ("CONFIG GET port", Ok(())),
        ("CONFIG SET port 1", Err(Denial::Command)),
        ("SUBSCRIBE news.a sport", Err(Denial::Channel(2))),
        ("PSUBSCRIBE news.*", Ok(())),
        ("PSUBSCRIBE news.a*", Err(Denial::Channel(1))),
        ("SPUBLISH news.a hello", Ok(())),
    ] {
        assert_eq!(check(&user, command), outcome, "{command}");
    }
}

#[test]
fn the_listed_rules_make_the_same_user() {
    let words = [
        "on",
        "off",
        "nopass",
        ">a",
        ">b",
        "resetpass",
        "+@all",
        "-@all",
        "+@read",
        "-@string",
        "+get",
        "-get",
        "+config",
        "-config|set",
        "+config|set",
        "+select|0",
        "-select",
        "~a*",
        "%R~b",
        "%W~b",
        "resetkeys",
        "allkeys",
        "&c",
        "allchannels",
        "resetchannels",
        "(+set ~x)",
        "clearselectors",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut current = user("").unwrap();
    for _ in 0..1000 {
        current = current.clone().changed(&[rng.choice(words).unwrap()], false).unwrap_or(current);
        let copy = user("").unwrap().changed(&current.rules(), true).unwrap();
        assert_eq!(copy.rules(), current.rules());
        for command in ["GET a", "SET x 1", "CONFIG SET a b", "SELECT 0", "SELECT 1", "PUBLISH c m"]
        {
            assert_eq!(check(&copy, command), check(&current, command), "{command}");
        }
    }
}

#[test]
fn an_error_never_repeats_a_password() {
    for rules in ["<hunter2", "(+get >hunter2)", "(>hunter2"] {
        assert!(!user(rules).unwrap_err().contains("hunter2"), "{rules}");
    }
}

#[test]
fn a_saved_selector_loads_whatever_its_patterns_end_in() {
    for rule in
        ["(~a) +get)", "(&a) +get)", "(+select|a) +get)", "(+select|a))", "(~(a +get)", "~a)"]
    {
        let saved = user("").unwrap().changed(&[rule], false).unwrap();
        let words = split_words(file::line(&saved).trim_ascii_end()).unwrap();
        let mut loaded = Vec::new();
        file::declare(&mut loaded, &words[1..], false).unwrap();
        assert_eq!(loaded, [saved], "{rule}");
    }
}
