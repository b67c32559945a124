use crate::testing::Fixture;

#[test]
fn the_widest_range_costs_only_its_elements() {
    Fixture::new().expect(&[
        ("ARMSET a 0 1 18446744073709551614 2.5", "2"),
        ("ARLEN a", "18446744073709551615"),
        ("ARSCAN a 18446744073709551614 0", "[[18446744073709551614 2.5] [0 1]]"),
        ("AROP a 0 18446744073709551614 SUM", "3.5"),
        ("ARGREP a - + GLOB *.*", "[18446744073709551614]"),
        ("ARLASTITEMS a 9223372036854775807", "[nil 2.5]"),
        ("ARGETRANGE a 0 18446744073709551614", "ERR range exceeds maximum of 1000000 items"),
        ("ARSET a 18446744073709551614 x y", "ERR array index overflow"),
        ("ARSEEK a 18446744073709551615", "1"),
        ("ARNEXT a", "nil"),
        ("ARINSERT a x", "ERR insert index overflow"),
        ("ARRING a 9223372036854775807 x", "1"),
        ("ARDELRANGE a 18446744073709551614 0", "2"),
        ("EXISTS a", "0"),
    ]);
}

#[test]
fn a_ring_keeps_its_newest_elements_when_its_size_changes() {
    Fixture::new().expect(&[
        ("ARRING r 3 a b c d", "0"),
        ("ARLASTITEMS r 9", "[b c d]"),
        ("ARRING r 5 e", "3"),
        ("ARGETRANGE r 0 4", "[b c d e nil]"),
        ("ARRING r 2 f", "0"),
        ("ARLASTITEMS r 9 REV", "[f e]"),
    ]);
}

#[test]
fn a_bad_argument_changes_nothing() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("ARSET a 0 x", "1"),
        ("ARMSET a 1 y -1 z", "ERR invalid array index"),
        ("ARDEL a 0 x", "ERR invalid array index"),
        ("ARDEL a 7", "0"),
        ("ARSCAN a 0 9", "[[0 x]]"),
    ]);
    assert_eq!(fixture.journal(), ["ARSET a 0 x"]);
}

#[test]
fn expressions_match_bytes_within_limits() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        (r#"ARSET a 0 "Foo\n1" "\xff" bar"#, "3"),
        (r#"ARGREP a - + RE ^foo.\d$ RE "\xff" NOCASE"#, "[0 1]"),
        (r"ARGREP a - + RE (a)\1", "ERR regular expression backreferences are not supported"),
        (r#"ARSET a 3 """#, "1"),
        ("ARGREP a - + GLOB *", "[0 1 2]"),
        ("ARGREP a - + RE (", "ERR invalid regular expression: unclosed group"),
    ]);
    assert_eq!(fixture.run(&format!("ARGREP a - + RE {}", "a".repeat(2048))), "[]");
    assert!(fixture.run("ARGREP a - + RE ((a{255}){255}){255}").contains("size limit"));
}
