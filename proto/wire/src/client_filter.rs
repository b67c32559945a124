//! The filters of `CLIENT LIST` and `CLIENT KILL`, which a node and a router both apply.

use crate::command::CommandId;
use crate::number::parse_i64;

const SYNTAX: &str = "ERR syntax error";
/// Every letter that Valkey may show among a client's flags.
const FLAGS: &str = "NOSMPxbtRBdcuAUreTIiE";

/// What a filter may ask about a client. The answer is text, as in `CLIENT LIST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    Id,
    /// `normal`, `pubsub`, `replica` or `master`.
    Type,
    User,
    Address,
    LocalAddress,
    Ip,
    Name,
    LibraryName,
    LibraryVersion,
    Database,
    Flags,
    Capabilities,
    /// In seconds, like `Idle`.
    Age,
    Idle,
}

enum Test {
    /// Sorted.
    AnyId(Vec<i64>),
    Equals(Vec<u8>),
    HasLetters(Vec<u8>),
    AtLeast(i64),
}

struct Condition {
    attribute: Attribute,
    is_negated: bool,
    test: Test,
}

/// A client must meet all of its conditions.
pub struct ClientFilter {
    conditions: Vec<Condition>,
    /// The client that asks is left out.
    pub skips_caller: bool,
    /// The old form of `CLIENT KILL`, whose reply is no count.
    pub is_lone_address: bool,
}

impl ClientFilter {
    /// Reads what follows the subcommand. The error is the reply.
    pub fn parse(
        command: CommandId,
        mut words: &[&[u8]],
        database_count: usize,
        is_user: impl Fn(&[u8]) -> bool,
    ) -> Result<ClientFilter, String> {
        let kills = command == CommandId::ClientKill;
        let mut filter =
            ClientFilter { conditions: Vec::new(), skips_caller: kills, is_lone_address: false };
        if let ([address], true) = (words, kills) {
            filter.add(Attribute::Address, false, Test::Equals(address.to_vec()));
            return Ok(ClientFilter { skips_caller: false, is_lone_address: true, ..filter });
        }
        while let [name, value, ..] = *words {
            let name = String::from_utf8_lossy(name).to_ascii_uppercase();
            let mut values = 1;
            if name == "SKIPME" {
                filter.skips_caller = value.eq_ignore_ascii_case(b"yes");
                if !filter.skips_caller && !value.eq_ignore_ascii_case(b"no") {
                    return Err(SYNTAX.into());
                }
            } else {
                let (attribute, is_negated) = attribute_named(&name).ok_or(SYNTAX)?;
                let test = if attribute == Attribute::Id {
                    let ids = ids(&words[1..], kills)?;
                    values = ids.len();
                    Test::AnyId(ids)
                } else if attribute == Attribute::User && !is_user(value) {
                    return Err(format!(
                        "ERR No such user '{:.128}'",
                        String::from_utf8_lossy(value)
                    ));
                } else {
                    test(attribute, &name, value, database_count)?
                };
                filter.add(attribute, is_negated, test);
            }
            words = &words[1 + values..];
        }
        words.is_empty().then_some(filter).ok_or_else(|| SYNTAX.into())
    }

    /// A filter that is given twice counts as it was given last.
    fn add(&mut self, attribute: Attribute, is_negated: bool, test: Test) {
        self.conditions.retain(|it| (it.attribute, it.is_negated) != (attribute, is_negated));
        self.conditions.push(Condition { attribute, is_negated, test });
    }

    pub fn matches(&self, value_of: impl Fn(Attribute) -> Vec<u8>) -> bool {
        self.conditions.iter().all(|Condition { attribute, is_negated, test }| {
            let value = value_of(*attribute);
            let holds = match test {
                Test::AnyId(ids) => {
                    parse_i64(&value).is_some_and(|it| ids.binary_search(&it).is_ok())
                }
                Test::Equals(wanted) => value == *wanted && !value.is_empty(),
                Test::HasLetters(letters) => letters.iter().all(|letter| value.contains(letter)),
                Test::AtLeast(least) => parse_i64(&value) >= Some(*least),
            };
            holds != *is_negated
        })
    }
}

/// With whether the name negates it.
fn attribute_named(name: &str) -> Option<(Attribute, bool)> {
    let negated = name.strip_prefix("NOT-");
    let attribute = match negated.unwrap_or(name) {
        "ID" => Attribute::Id,
        "TYPE" => Attribute::Type,
        "USER" => Attribute::User,
        "ADDR" => Attribute::Address,
        "LADDR" => Attribute::LocalAddress,
        "IP" => Attribute::Ip,
        "NAME" => Attribute::Name,
        "LIB-NAME" => Attribute::LibraryName,
        "LIB-VER" => Attribute::LibraryVersion,
        "DB" => Attribute::Database,
        "FLAGS" => Attribute::Flags,
        "CAPA" => Attribute::Capabilities,
        "MAXAGE" if negated.is_none() => Attribute::Age,
        "IDLE" if negated.is_none() => Attribute::Idle,
        _ => return None,
    };
    Some((attribute, negated.is_some()))
}

/// The numbers at the start of `words`, of which there must be one.
fn ids(words: &[&[u8]], kills: bool) -> Result<Vec<i64>, &'static str> {
    let mut ids: Vec<_> = words.iter().map_while(|word| parse_i64(word)).collect();
    ids.sort_unstable();
    match ids.first() {
        None | Some(..=0) if kills => Err("ERR client-id should be greater than 0"),
        None => Err("ERR Invalid client ID"),
        Some(_) => Ok(ids),
    }
}

fn test(attribute: Attribute, name: &str, value: &[u8], databases: usize) -> Result<Test, String> {
    let text = String::from_utf8_lossy(value);
    let number = |name: &str| {
        parse_i64(value).ok_or_else(|| format!("ERR {name} is not an integer or out of range"))
    };
    let subject = if name.starts_with("NOT-") { name } else { "provided" };
    let letters = |known: &str, kind: &str| match text.chars().all(|it| known.contains(it)) {
        true => Ok(Test::HasLetters(known.bytes().filter(|it| value.contains(it)).collect())),
        false => Err(format!("ERR Unknown {kind} found in the {subject} filter: {text:.128}")),
    };
    match attribute {
        Attribute::Type => Ok(Test::Equals(match text.to_ascii_lowercase().as_str() {
            "slave" => "replica".into(),
            "primary" => "master".into(),
            class @ ("normal" | "pubsub" | "replica" | "master") => class.into(),
            _ => return Err(format!("ERR Unknown client type '{text:.128}'")),
        })),
        Attribute::Age | Attribute::Idle => {
            let name = name.to_ascii_lowercase();
            let seconds = Some(number(&name)?).filter(|&seconds| seconds > 0);
            seconds.map(Test::AtLeast).ok_or_else(|| format!("ERR {name} should be greater than 0"))
        }
        Attribute::Database if !(0..databases as i64).contains(&number(name)?) => {
            Err(format!("ERR {name} number should be between 0 and {}", databases - 1))
        }
        Attribute::Flags => letters(FLAGS, "flags"),
        Attribute::Capabilities => letters("r", "capa"),
        _ => Ok(Test::Equals(value.into())),
    }
}
