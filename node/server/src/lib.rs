//! A node: connections, configuration, persistence, replication and leases.
