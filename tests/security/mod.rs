//! Users, TLS, the cluster secret and limits.

mod internal;
mod limits;
mod tls;
mod users;
