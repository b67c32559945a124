//! What operator commands and drills have in common: reaching a cluster, forming one, handing its
//! shards over, and running one on this machine. Nothing here parses arguments or prints.

pub mod cluster;
pub mod credentials;
pub mod entries;
pub mod failover;
pub mod formation;
pub mod interruptions;
pub mod local;
pub mod slot_map;
