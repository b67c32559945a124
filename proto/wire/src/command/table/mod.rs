//! The rows, one file per group, joined and checked at compile time.
//!
//! A row gives the id, name, arity, first Redis version and flags. Where they apply it goes on with
//! the ACL categories that the flags do not imply, the keys and the tips for cluster clients.
//! After the colon come its syntax and its summary.

use super::keys::fixed_range;
use super::{Flags, Spec};

macro_rules! commands {
    (group $group:ident; $(
        $id:ident $name:literal $arity:literal $since:literal [$($flag:ident)*]
        $(acl[$($category:ident)+])?
        $(keys[$($keys:expr => $($key_flag:ident)+),+])?
        $(tips[$($tip:ident)+])?
        : $syntax:literal $summary:literal;
    )+) => {
        use crate::command::*;

        pub const ROWS: &[Spec] = &[$({
            let flags = Flags::empty()$(.union(Flags::$flag))*;
            Spec {
                id: CommandId::$id,
                name: $name,
                arity: $arity,
                flags,
                first_key: 0,
                last_key: 0,
                key_step: 0,
                key_specs: &[$($({
                    use crate::command::keys::builder::*;
                    $keys.flags(KeyFlags::empty()$(.union(KeyFlags::$key_flag))+)
                }),+)?],
                categories: Categories::empty()$($(.union(Categories::$category))+)?
                    .with_implied(flags),
                tips: &[$($(tip::$tip),+)?],
                group: Group::$group,
                since: $since,
                syntax: $syntax,
                summary: $summary,
                subcommand_count: 0,
            }
        }),+];
    };
}

mod array;
mod bitmap;
mod bloom;
mod cluster;
mod connection;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod json;
mod list;
mod pubsub;
mod scripting;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;
mod transactions;

const GROUPS: &[&[Spec]] = &[
    array::ROWS,
    bitmap::ROWS,
    bloom::ROWS,
    cluster::ROWS,
    connection::ROWS,
    generic::ROWS,
    geo::ROWS,
    hash::ROWS,
    hyperloglog::ROWS,
    json::ROWS,
    list::ROWS,
    pubsub::ROWS,
    scripting::ROWS,
    server::ROWS,
    set::ROWS,
    sorted_set::ROWS,
    stream::ROWS,
    string::ROWS,
    transactions::ROWS,
];

pub const COUNT: usize = {
    let (mut count, mut group) = (0, 0);
    while group < GROUPS.len() {
        count += GROUPS[group].len();
        group += 1;
    }
    count
};

pub static SPECS: [Spec; COUNT] = {
    let mut specs = [GROUPS[0][0]; COUNT];
    let (mut next, mut container, mut group) = (0, 0, 0);
    while group < GROUPS.len() {
        let mut row = 0;
        while row < GROUPS[group].len() {
            let spec = with_key_range(GROUPS[group][row]);
            assert!(spec.id as usize == next, "rows must be in the order of `CommandId`");
            specs[next] = spec;
            if is_subcommand(spec.name) {
                specs[container].subcommand_count += 1;
            } else {
                container = next;
            }
            next += 1;
            row += 1;
        }
        group += 1;
    }
    specs
};

const fn with_key_range(mut spec: Spec) -> Spec {
    let range = fixed_range(spec.key_specs);
    (spec.first_key, spec.last_key, spec.key_step) = (range.first, range.last, range.step);
    if !range.complete {
        spec.flags = spec.flags.union(Flags::MOVABLE_KEYS);
    }
    spec
}

pub const fn is_subcommand(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [byte, tail @ ..] = rest {
        if *byte == b'|' {
            return true;
        }
        rest = tail;
    }
    false
}
