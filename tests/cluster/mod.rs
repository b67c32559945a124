//! Clusters of real processes.

mod command_line;
mod failover;
mod load;
mod lone_node;
mod resharding;
mod routing;
mod switchover;
mod up;
mod waiting_room;
