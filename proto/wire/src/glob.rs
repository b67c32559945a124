//! Glob patterns as KEYS and PSUBSCRIBE take them: `*`, `?`, `[a-z]`, `[^a]` and `\`.

/// Whether `text` matches `pattern`, in time bounded by the product of their lengths.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut pattern, mut text) = (pattern, text);
    // Only the latest star is ever retried: whatever an earlier one could absorb, it can too.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                pattern = rest;
                retry = Some((rest, text));
            }
            (_, []) => return false,
            (_, [byte, remaining @ ..]) => match (accept(pattern, *byte), retry) {
                (Some(rest), _) => (pattern, text) = (rest, remaining),
                (None, Some((after_star, [_, later @ ..]))) => {
                    (pattern, text) = (after_star, later);
                    retry = Some((after_star, later));
                }
                (None, _) => return false,
            },
        }
    }
}

/// Like [`matches`], without regard to ASCII letter case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches(&pattern.to_ascii_lowercase(), &text.to_ascii_lowercase())
}

/// The pattern after its first element, if that element accepts `byte`.
fn accept(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [] => None,
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => accept_class(class, byte, false),
        [b'[', class @ ..] => accept_class(class, byte, true),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
    }
}

fn accept_class(mut class: &[u8], byte: u8, wanted: bool) -> Option<&[u8]> {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [b']', rest @ ..] | rest @ [] => return (found == wanted).then_some(rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*low..=*high).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_matches_what_it_should() {
        for (pattern, text, expected) in [
            ("h?llo", "hello", true),
            ("h*o", "ho", true),
            ("*a*b", "xaxbxb", true),
            ("*a*b", "xaxbx", false),
            ("h[^e]llo", "hello", false),
            ("h[z-a]llo", "hello", true),
            ("a\\*", "a*", true),
            ("a\\*", "ab", false),
            ("a[b", "ab", true),
            ("a**", "a", true),
            ("", "a", false),
        ] {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn many_stars_do_not_explode() {
        let pattern = "a*".repeat(200) + "b";
        assert!(!matches(pattern.as_bytes(), "a".repeat(2000).as_bytes()));
    }
}
