//! The types that Redis has as modules. They are built in here, and listed so that clients find them.

use super::Group;
use crate::resp::Reply;

pub struct Module {
    pub name: &'static str,
    pub group: Group,
}

/// The version of Redis's modules whose commands these have.
pub const VERSION: i64 = 80800;

pub const ALL: [Module; 2] =
    [Module { name: "ReJSON", group: Group::Json }, Module { name: "bf", group: Group::Bloom }];

/// The reply to `MODULE LIST`, which `HELLO` has too.
pub fn list(reply: &mut Reply) {
    reply.array(ALL.len());
    for Module { name, .. } in ALL {
        reply.map(4);
        ["name", name, "ver"].iter().for_each(|word| reply.bulk(word));
        reply.integer(VERSION);
        ["path", "", "args"].iter().for_each(|word| reply.bulk(word));
        reply.array(0);
    }
}

/// The lines of `INFO modules`, each without its `module:`.
pub fn info_lines() -> [String; ALL.len()] {
    ALL.map(|Module { name, .. }| {
        format!("name={name},ver={VERSION},api=1,filters=0,usedby=[],using=[],options=[]")
    })
}
