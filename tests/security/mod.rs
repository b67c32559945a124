//! Users, TLS, the cluster secret and limits.

mod internal;
mod limits;
mod ports;
mod tls;
mod users;
