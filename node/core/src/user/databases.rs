//! The databases that a selector allows, and those that a command uses.

use std::collections::BTreeSet;

use slotwise_wire::command::{Categories, CommandId, Spec};
use slotwise_wire::number::parse_i64;

use super::{Problem, SYNTAX, Word};

#[derive(Clone, Debug, PartialEq)]
pub enum Databases {
    All,
    Only(BTreeSet<usize>),
}

impl Databases {
    /// Reads what follows `db=`.
    pub fn parse(list: &[u8]) -> Result<Databases, Problem> {
        let number = |text: &str| {
            let number = i32::try_from(text.parse::<i64>().or(Err(SYNTAX))?).ok();
            number
                .and_then(|it| it.try_into().ok())
                .ok_or("The provided database ID is out of range")
        };
        let numbers = str::from_utf8(list).or(Err(SYNTAX))?.split(',').map(number);
        numbers.collect::<Result<_, _>>().map(Databases::Only)
    }

    pub fn rule(&self) -> Word {
        match self {
            Databases::All => b"alldbs".into(),
            Databases::Only(numbers) if numbers.is_empty() => b"resetdbs".into(),
            Databases::Only(numbers) => {
                let numbers: Vec<_> = numbers.iter().map(usize::to_string).collect();
                format!("db={}", numbers.join(",")).into()
            }
        }
    }

    /// Whether a command may run with database `selected`.
    pub fn allow(&self, selected: usize, spec: &Spec, argv: &[&[u8]]) -> bool {
        use CommandId::*;
        let Databases::Only(numbers) = self else { return true };
        let has_selected = numbers.contains(&selected);
        // What is no database's number gets the command's own error.
        let has = |word: &[u8]| {
            let number = parse_i64(word).and_then(|it| usize::try_from(it).ok());
            number.is_none_or(|number| numbers.contains(&number))
        };
        let on_data = Categories::KEYSPACE | Categories::READ | Categories::WRITE;
        match spec.id {
            Select | Swapdb => argv[1..].iter().all(|word| has(word)),
            Move => has_selected && has(argv[2]),
            Copy => {
                let mut named = argv[3..].windows(2).filter(|it| it[0].eq_ignore_ascii_case(b"db"));
                has_selected && named.all(|it| has(it[1]))
            }
            Flushall | Trimslots | ClusterFlushslot => false,
            ClusterCancelslotmigrations | ClusterMigrateslots | ClusterMigration => false,
            ClusterCountkeysinslot | ClusterGetkeysinslot => has_selected,
            _ => has_selected || !(spec.has_keys() || spec.categories.intersects(on_data)),
        }
    }
}
