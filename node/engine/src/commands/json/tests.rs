//! What the replies recorded from RedisJSON cannot show: limits, and where we differ on purpose.

use slotwise_wire::resp::{Frame, encode_command};

use crate::testing::Fixture;
use crate::value::json::MAX_TEXT_LEN;

fn call(fixture: &mut Fixture, words: &[&str]) -> String {
    match fixture.call(&Vec::from_iter(words.iter().map(|word| word.as_bytes()))) {
        Frame::Error(text) | Frame::Simple(text) => text,
        _ => "a value".into(),
    }
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_command_that_fails_for_one_match_changes_none_and_is_not_replicated() {
    let mut fixture = Fixture::new();
    let text = r#"{"a":[1],"b":[],"m":1,"n":9223372036854775807}"#;
    fixture.expect(&[(&format!("JSON.SET k $ '{text}'"), "OK")]);
    fixture.journal();
    fixture.expect(&[
        ("JSON.ARRINSERT k $.* 1 2", "ERR index out of bounds"),
        ("JSON.NUMINCRBY k $.* 1", "ERR numeric overflow"),
        (
            &format!("JSON.MSET new $ 1 k $.m 2 k $.n {}", nested(127)),
            "ERR recursion limit exceeded",
        ),
        ("JSON.GET k", text),
        ("EXISTS new", "0"),
    ]);
    assert_eq!(fixture.journal(), [""; 0]);
}

#[test]
fn a_pop_with_a_format_is_replayed_and_is_replicated_without_it() {
    let (mut fixture, mut logged) = (Fixture::new(), Vec::new());
    fixture.expect(&[("JSON.SET k $ [1,2]", "OK")]);
    encode_command(&mut logged, &["JSON.ARRPOP", "k", "FORMAT", "EXPAND", "$", "0"]);
    fixture.replay(&logged);
    fixture.expect(&[("JSON.GET k", "[2]")]);
    assert_eq!(fixture.journal()[1], "JSON.ARRPOP k $ 0");
}

#[test]
fn a_match_counts_once_and_not_inside_another_that_goes() {
    Fixture::new().expect(&[
        (r#"JSON.SET k $ '{"a":[1,2,3],"b":{"c":[4]}}'"#, "OK"),
        ("JSON.DEL k $.a[0,0,1]", "2"),
        ("JSON.CLEAR k $..*", "2"),
        ("JSON.GET k", r#"{"a":[],"b":{}}"#),
    ]);
}

#[test]
fn any_share_of_a_long_array_can_be_deleted() {
    let text = |numbers: Vec<usize>| format!("{numbers:?}").replace(' ', "");
    for step in [2, 100] {
        Fixture::new().expect(&[
            (&format!("JSON.SET k $ {}", text((0..1000).collect())), "OK"),
            (&format!("JSON.DEL k $[::{step}]"), &(1000 / step).to_string()),
            ("JSON.GET k", &text((0..1000).filter(|number| number % step != 0).collect())),
        ]);
    }
}

#[test]
fn an_array_of_numbers_is_like_any_other() {
    Fixture::new().expect(&[
        (r#"JSON.SET k $ '{"a":[0.5,100.375],"n":0.5}'"#, "OK"),
        ("JSON.GET k $.a[?(@==$.n)]", "[0.5]"),
        ("JSON.NUMINCRBY k $.a[0] 0.1", "[0.6]"),
        ("JSON.SET k $.a[0] [[]]", "OK"),
        ("JSON.GET k a", "[[[]],100.375]"),
        ("JSON.SET k $ [0.123456,3] FPHA FP16", "OK"),
        ("JSON.GET k $[*]", "[0.12347412109375,3.0]"),
    ]);
}

#[test]
fn a_regular_expression_may_have_escapes() {
    let mut fixture = Fixture::new();
    fixture.expect(&[(r#"JSON.SET k $ '["a1","ab","É"]'"#, "OK")]);
    for (path, found) in [(r#"$[?(@=~"a\\d")]"#, r#"["a1"]"#), (r#"$[?(@=~"(?i)é")]"#, r#"["É"]"#)]
    {
        assert_eq!(fixture.call(&[b"JSON.GET", b"k", path.as_bytes()]).as_str(), Some(found));
    }
}

#[test]
fn no_command_nests_a_document_too_deeply() {
    let (mut fixture, too_deep) = (Fixture::new(), "ERR recursion limit exceeded");
    fixture.expect(&[
        (&format!("JSON.SET k $ {}", nested(128)), "recursion limit exceeded at line 1 column 128"),
        (r#"JSON.SET k $ '{"a":[]}'"#, "OK"),
        (&format!("JSON.SET k $.a {}", nested(127)), too_deep),
        (&format!("JSON.SET k $.b {}", nested(127)), too_deep),
        (&format!("JSON.MERGE k $.a {}", nested(127)), too_deep),
        (&format!("JSON.ARRAPPEND k $.a {}", nested(126)), too_deep),
        (&format!("JSON.ARRAPPEND k $.a {}", nested(125)), "[1]"),
    ]);
}

#[test]
fn a_path_has_a_bounded_cost() {
    let mut fixture = Fixture::new();
    let mut get = |document: &str, path: String| {
        call(&mut fixture, &["JSON.SET", "k", "$", document]);
        call(&mut fixture, &["JSON.GET", "k", &path])
    };
    let (deep, too_complex) = (nested(127), "ERR the path is too long or too deeply nested");
    assert!(get(&deep, format!("${}.x", "..*".repeat(9))).ends_with("million steps"));
    assert!(get(&deep, format!("${}", "[0,0]".repeat(20))).ends_with("million values"));
    assert_eq!(get(&deep, format!("$[?{}", "(".repeat(100_000))), too_complex);
    assert_eq!(get(&deep, format!("${}", "[?(@".repeat(5))), too_complex);
    assert_eq!(get(&deep, format!("${}", "[0]".repeat(100_000))), too_complex);
    assert!(get(r#"["a"]"#, r#"$[?(@=~"((a{999}){999}){999}")]"#.into()).ends_with("too large"));
    // The deepest recursion that a path can cause.
    let down = "[0]".repeat(125);
    let filters = (0..4).fold(String::new(), |inner, _| format!("[?(${down}{inner})]"));
    assert_eq!(get(&deep, format!("${down}{filters}")), "a value");
}

#[test]
fn neither_a_document_nor_a_reply_grows_without_bound() {
    let mut fixture = Fixture::new();
    let third = format!("\"{}\"", "x".repeat(MAX_TEXT_LEN / 3));
    let (too_large, too_long) = (
        "ERR the document would be larger than 512 MB",
        "ERR the reply would be larger than 512 MB",
    );
    for (words, expected) in [
        (&["JSON.SET", "k", "$", "[1,2,3,4]"][..], "OK"),
        (&["JSON.SET", "k", "$[*]", &third], too_large),
        (&["JSON.SET", "k", "$[0,1]", &third], "OK"),
        (&["JSON.ARRAPPEND", "k", "$", &third], too_large),
        (&["JSON.STRAPPEND", "k", "$[0]", &third], too_large),
        (&["JSON.SET", "k", "$[0]", &third], "OK"),
        (&["JSON.GET", "k", "$[0,0,0,0]"], too_long),
        (&["JSON.GET", "k", "INDENT", &third], too_long),
        (&["JSON.RESP", "k", "$[0,0,0,0]"], too_long),
    ] {
        assert_eq!(call(&mut fixture, words), expected, "{:?}", &words[..3]);
    }
    fixture.expect(&[("JSON.GET k $[2:]", "[3,4]")]);
}

#[test]
fn a_copy_is_a_document_of_its_own_and_a_new_root_keeps_the_deadline() {
    Fixture::new().expect(&[
        (&format!("JSON.SET k $ [{}0]", "1,".repeat(500)), "OK"),
        ("COPY k c", "1"),
        ("JSON.SET k $[0] 2", "OK"),
        ("RENAME c d", "OK"),
        ("JSON.MGET k d $[0]", "[[2] [1]]"),
        ("EXPIRE k 100", "1"),
        ("JSON.SET k $ 1", "OK"),
        ("TTL k", "100"),
        ("DEL d", "1"),
        ("SCAN 0 TYPE ReJSON-RL", "[0 [k]]"),
    ]);
}
