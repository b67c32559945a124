//! What the node's options say about its certificate and the cluster secret.

use anyhow::{Result, ensure};
use slotwise_core::config::{ClientCertificates, Config};
use slotwise_transport::net::{self, Tls, TlsFiles};
use slotwise_transport::security::{self, Secret, Security};

/// Completes the options from the process's credentials and the other way round, and returns the
/// node's certificate if anything needs one.
pub fn prepare(config: &mut Config) -> Result<Option<Tls>> {
    let mut security = Security::clone(&security::current());
    if !config.cluster_secret_file.is_empty() {
        security.secret = Some(Secret::read(config.cluster_secret_file.as_ref())?.for_cluster()?);
    }
    match &security.password {
        Some(password) if config.requirepass.is_empty() => {
            config.requirepass = password.expose().into()
        }
        _ if config.requirepass.is_empty() => {}
        _ => security.password = Some(Secret::new(String::from_utf8_lossy(&config.requirepass))),
    }
    ensure!(
        config.port > 0 || config.tls_port > 0,
        "port 0 leaves nothing to listen on without tls-port"
    );
    ensure!(!config.tls_cluster || config.tls_port > 0, "tls-cluster needs tls-port");
    ensure!(
        !config.cluster_enabled
            || config.tls_cluster
            || (config.port > 0 && !config.tls_replication),
        "in a cluster, port 0 and tls-replication need tls-cluster yes"
    );
    let is_needed = config.tls_port > 0 || config.tls_replication;
    let tls = is_needed.then(|| load(config)).transpose()?;
    security.tls = tls.clone().filter(|_| config.tls_cluster);
    security.install();
    Ok(tls)
}

fn load(config: &Config) -> Result<Tls> {
    let path = |name: &String| (!name.is_empty()).then(|| name.into());
    let files = TlsFiles {
        certificate: path(&config.tls_cert_file),
        key: path(&config.tls_key_file),
        authority: path(&config.tls_ca_cert_file),
    };
    ensure!(config.tls_port == 0 || files.certificate.is_some(), "tls-port needs tls-cert-file");
    ensure!(
        files.authority.is_some() || !(config.tls_replication || config.tls_cluster),
        "tls-replication and tls-cluster need tls-ca-cert-file"
    );
    let certificates = match config.tls_auth_clients {
        ClientCertificates::Required => net::ClientCertificates::Required,
        ClientCertificates::Optional => net::ClientCertificates::Optional,
        ClientCertificates::Ignored => net::ClientCertificates::Ignored,
    };
    Tls::load(files, certificates)
}
