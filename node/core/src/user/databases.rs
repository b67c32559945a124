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

    /// What keeps a command from running with database `selected`: the position of a database's
    /// number, or else 0.
    pub fn obstacle(&self, selected: usize, spec: &Spec, argv: &[&[u8]]) -> Option<usize> {
        use CommandId::*;
        let Databases::Only(numbers) = self else { return None };
        let in_selected = (!numbers.contains(&selected)).then_some(0);
        // What is no database's number gets the command's own error.
        let is_denied = |&at: &usize| {
            let number = parse_i64(argv[at]).and_then(|it| usize::try_from(it).ok());
            number.is_some_and(|number| !numbers.contains(&number))
        };
        let on_data = Categories::KEYSPACE | Categories::READ | Categories::WRITE;
        match spec.id {
            Select | Swapdb => (1..argv.len()).find(is_denied),
            Move => Some(2).filter(is_denied).or(in_selected),
            Copy => {
                let mut named =
                    (4..argv.len()).filter(|at| argv[at - 1].eq_ignore_ascii_case(b"db"));
                named.find(is_denied).or(in_selected)
            }
            Flushall | Trimslots | ClusterFlushslot => Some(0),
            ClusterCancelslotmigrations | ClusterMigrateslots | ClusterMigration => Some(0),
            ClusterCountkeysinslot | ClusterGetkeysinslot => in_selected,
            _ => in_selected.filter(|_| spec.has_keys() || spec.categories.intersects(on_data)),
        }
    }
}
