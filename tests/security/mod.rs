//! Users, TLS, the cluster secret and limits.

#[cfg(target_os = "linux")]
mod control_limits;
mod descriptors;
mod internal;
mod limits;
mod ports;
mod rotation;
mod tls;
mod tls_options;
mod users;
