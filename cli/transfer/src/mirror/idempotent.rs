//! `XADD IDMP` as a primary reports it, which is not a form that a client may send.

use slotwise_engine::value::stream::name_by_content;

type Command = Vec<Vec<u8>>;

/// The commands that have the effect of an `XADD`, if it names a producer.
pub fn plain_forms(argv: &[&[u8]]) -> Option<Vec<Command>> {
    let (key, mut rest) = (*argv.get(1)?, &argv[2..]);
    let (mut sender, mut trim, mut references, mut creation) = (None, Vec::new(), vec![], vec![]);
    loop {
        let is_marked = matches!(rest.get(1), Some(&(b"=" | b"~")));
        match &rest.first()?.to_ascii_uppercase()[..] {
            b"IDMP" => sender = Some(rest.split_off(..3)?),
            b"IDMPAUTO" => sender = Some(rest.split_off(..2)?),
            b"MAXLEN" | b"MINID" => trim.extend(rest.split_off(..2 + usize::from(is_marked))?),
            // What is reported is the exact trim that the limit allowed.
            b"LIMIT" => rest = rest.get(2..)?,
            b"KEEPREF" | b"DELREF" | b"ACKED" => references.extend(rest.split_off_first()),
            b"NOMKSTREAM" => creation.extend(rest.split_off_first()),
            _ => break,
        }
    }
    let (sender, (&id, pairs)) = (sender?, rest.split_first()?);
    // A new entry is reported with its id. This was a duplicate, which the target may not remember.
    if id == b"*" {
        return Some(Vec::new());
    }
    let by_content = name_by_content(pairs);
    let message = sender.get(2).copied().unwrap_or(&by_content);
    let command = |name: &[u8], parts: &[&[&[u8]]]| {
        [name, key].into_iter().chain(parts.concat()).map(Vec::from).collect()
    };
    let mut commands = vec![
        command(b"XADD", &[&creation, rest]),
        command(b"XIDMPRECORD", &[&[sender[1], message, id]]),
    ];
    commands.extend((!trim.is_empty()).then(|| command(b"XTRIM", &[&trim, &references])));
    Some(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forms(line: &str) -> Option<String> {
        let commands = plain_forms(&Vec::from_iter(line.split(' ').map(str::as_bytes)))?;
        let lines = Vec::from_iter(commands.iter().map(|words| words.join(&b' ')));
        Some(String::from_utf8(lines.join(&b';')).unwrap())
    }

    #[test]
    fn an_entry_is_added_then_remembered_then_trimmed_and_a_duplicate_is_left_out() {
        assert_eq!(
            forms("xadd s ACKED idmp p m MAXLEN = 0 LIMIT 9 5-1 IDMP v").unwrap(),
            "XADD s 5-1 IDMP v;XIDMPRECORD s p m 5-1;XTRIM s MAXLEN = 0 ACKED"
        );
        assert_eq!(forms("XADD s IDMPAUTO p * f v").unwrap(), "");
        assert_eq!(forms("XADD s MAXLEN 5 5-1 IDMP v"), None);
        assert_eq!(forms("XADD s IDMP p"), None);
    }
}
