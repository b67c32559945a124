//! The writes that a node of version 0.1 could not replay or load.

use super::{CommandId, Flags, Group, Spec};

/// The RDB kinds of a module's value and of an array, with which a payload begins.
const NEW_KINDS: [u8; 2] = [7, 28];

impl Spec {
    /// Whether this write must wait until every member of the cluster has been upgraded.
    pub fn is_new_write(&self, argv: &[&[u8]]) -> bool {
        let is = |word: &[u8], option: &str| word.eq_ignore_ascii_case(option.as_bytes());
        match self.id {
            _ if !self.flags.contains(Flags::WRITE) => false,
            CommandId::Xcfgset | CommandId::Xidmprecord | CommandId::Xnack => true,
            CommandId::Xadd => names_producer(&argv[2..]),
            CommandId::Geosearchstore => argv[3..].iter().any(|word| is(word, "bypolygon")),
            CommandId::Zinterstore | CommandId::Zunionstore => {
                argv[4..].windows(2).any(|pair| is(pair[0], "aggregate") && is(pair[1], "count"))
            }
            CommandId::Restore | CommandId::RestoreAsking => {
                argv[3].first().is_some_and(|kind| NEW_KINDS.contains(kind))
            }
            _ => matches!(self.group, Group::Array | Group::Bloom | Group::Json),
        }
    }
}

/// Looks at the options of `XADD`, and not at its fields.
fn names_producer(mut words: &[&[u8]]) -> bool {
    while let [option, rest @ ..] = words {
        words = match (&option.to_ascii_lowercase()[..], rest) {
            (b"idmp" | b"idmpauto", _) => return true,
            (b"maxlen" | b"minid", [b"=" | b"~", _, rest @ ..]) => rest,
            (b"maxlen" | b"minid" | b"limit", [_, rest @ ..]) => rest,
            (b"nomkstream" | b"keepref" | b"delref" | b"acked", _) => rest,
            _ => return false,
        };
    }
    false
}

#[test]
fn only_what_an_older_node_lacks_is_new() {
    let is_new = |line: &str| {
        let argv = Vec::from_iter(line.split(' ').map(str::as_bytes));
        super::resolve(&argv).unwrap().is_new_write(&argv)
    };
    let new = "BF.ADD k a, ARSET k 1 a, XADD k MAXLEN ~ 5 idmp p m * a b, RESTORE k 0 \x07x, \
        ZUNIONSTORE k 1 a AGGREGATE count, GEOSEARCHSTORE k a BYPOLYGON 3 0 0 0 1 1 1";
    let old = "BF.EXISTS k a, XADD k MAXLEN 5 * idmp b, RESTORE k 0 \x00x, ZUNIONSTORE k 1 a";
    new.split(", ").for_each(|line| assert!(is_new(line), "{line}"));
    old.split(", ").for_each(|line| assert!(!is_new(line), "{line}"));
}
