//! Splitting a typed line into words: inline commands and configuration files.

/// Splits at white space, honouring `"double"` quotes with escapes and `'single'` quotes.
/// Gives `None` if a quote is left open or is not followed by white space.
pub fn split_words(mut line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(words);
        }
        let plain = line.iter().position(|b| b.is_ascii_whitespace() || b"\"'".contains(b));
        let (word, rest) = line.split_at(plain.unwrap_or(line.len()));
        let mut word = word.to_vec();
        line = match rest {
            [quote @ (b'"' | b'\''), quoted @ ..] => unquote(*quote, quoted, &mut word)?,
            rest => rest,
        };
        words.push(word);
    }
}

/// `word` in double quotes, escaped so that it is printable and [`split_words`] reads it back.
pub fn quoted(word: &[u8]) -> String {
    format!("\"{}\"", word.escape_ascii()).replace("\\'", "'")
}

/// Appends the text before the closing `quote` to `word`, and returns what follows it.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, rest) = match text {
            [] => return None,
            [end, rest @ ..] if *end == quote => {
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest);
            }
            [b'\\', escaped, rest @ ..] if quote == b'"' => unescape(*escaped, rest),
            [b'\\', b'\'', rest @ ..] => (b'\'', rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(escaped: u8, rest: &[u8]) -> (u8, &[u8]) {
    let mut decoded = [0];
    match escaped {
        b'x' if rest.len() >= 2 && hex::decode_to_slice(&rest[..2], &mut decoded).is_ok() => {
            (decoded[0], &rest[2..])
        }
        b'n' => (b'\n', rest),
        b'r' => (b'\r', rest),
        b't' => (b'\t', rest),
        b'b' => (0x08, rest),
        b'a' => (0x07, rest),
        other => (other, rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_and_escape() {
        let words = split_words(br#"  set "a b\x41\n" 'it\'s \n' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"a bA\n", b"it's \\n", b""]);
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        assert_eq!(split_words(br#"set "a"#), None);
        assert_eq!(split_words(br#"set "a"b"#), None);
    }
}
