//! What the node's options say about its certificates, its password and the cluster secret.

use anyhow::{Result, ensure};
use slotwise_core::config::{ClientCertificates, Config};
use slotwise_core::{ClusterSecret, Handle};
use slotwise_transport::net::{self, Tls, TlsFiles, TlsOptions};
use slotwise_transport::security::{self, INTERNAL_USER, Secret, Security};
use tokio::task::spawn_local;

/// Completes the options from the process's credentials and the other way round, and returns the
/// node's certificate if anything needs one.
pub fn prepare(config: &mut Config) -> Result<Option<Tls>> {
    let mut security = Security { tls: None, ..Security::clone(&security::current()) };
    if !config.cluster_secret_file.is_empty() {
        security.secret = Some(Secret::read(config.cluster_secret_file.as_ref())?.for_cluster()?);
    }
    match config.requirepass.is_empty() {
        true => config.use_passwords(&passwords(&security)),
        false => {
            if security.password.is_some() && !passwords(&security).contains(&config.requirepass) {
                tracing::warn!("requirepass overrides the other password that this node was given");
            }
            security.password = Some(Secret::new(String::from_utf8_lossy(&config.requirepass)))
        }
    }
    security.install();
    apply_tls(config)
}

/// Takes up new `tls-*` options, or changes nothing.
pub fn reconfigure(old: &Config, new: &Config) -> Result<()> {
    let uses = |config: &Config| (tls_options(config), config.tls_port, config.tls_replication);
    if uses(old) != uses(new) {
        apply_tls(new)?;
    }
    Ok(())
}

fn apply_tls(config: &Config) -> Result<Option<Tls>> {
    let options = tls_options(config);
    ensure!(!config.tls_cluster || config.tls_port > 0, "tls-cluster needs tls-port");
    ensure!(
        !config.cluster_enabled
            || config.tls_cluster
            || (config.port > 0 && !config.tls_replication),
        "in a cluster, port 0 and tls-replication need tls-cluster yes"
    );
    ensure!(
        config.tls_port == 0 || options.files.certificate.is_some(),
        "tls-port needs tls-cert-file"
    );
    ensure!(
        options.files.authority.is_some()
            || options.authority_directory.is_some()
            || !config.replicates_by_tls(),
        "tls-replication and tls-cluster need tls-ca-cert-file or tls-ca-cert-dir"
    );
    let tls = match security::current().any_tls() {
        _ if config.tls_port == 0 && !config.tls_replication => None,
        Some(tls) => tls.set_options(options).map(|()| Some(tls.clone()))?,
        None => Some(Tls::new(options)?),
    };
    security::update(|security| {
        security.tls = tls.clone().filter(|_| config.replicates_by_tls());
        security.tls_for_clients.clone_from(&tls);
    });
    Ok(tls)
}

fn tls_options(config: &Config) -> TlsOptions {
    let path = |name: &String| (!name.is_empty()).then(|| name.into());
    TlsOptions {
        files: TlsFiles {
            certificate: path(&config.tls_cert_file),
            key: path(&config.tls_key_file),
            authority: path(&config.tls_ca_cert_file),
        },
        clients: match config.tls_auth_clients {
            ClientCertificates::Required => net::ClientCertificates::Required,
            ClientCertificates::Optional => net::ClientCertificates::Optional,
            ClientCertificates::Ignored => net::ClientCertificates::Ignored,
        },
        key_password: config.tls_key_file_pass.clone(),
        client_certificate: path(&config.tls_client_cert_file),
        client_key: path(&config.tls_client_key_file),
        client_key_password: config.tls_client_key_file_pass.clone(),
        authority_directory: path(&config.tls_ca_cert_dir),
        protocols: config.tls_protocols.clone(),
        ciphers: config.tls_ciphers.clone(),
        ciphersuites: config.tls_ciphersuites.clone(),
        prefers_own_ciphers: config.tls_prefer_server_ciphers,
        forgets_sessions: !config.tls_session_caching,
    }
}

fn passwords(security: &Security) -> Vec<Vec<u8>> {
    security.password.iter().flat_map(Secret::accepted).map(Vec::from).collect()
}

pub fn cluster_secret() -> Option<ClusterSecret> {
    let secret = security::current().secret.clone()?;
    let second = secret.accepted().nth(1).map(Into::into);
    Some(ClusterSecret { user: INTERNAL_USER, password: secret.expose().into(), second })
}

/// Passes each change of their files on to the node. A password may wait for the coordinators, and
/// a secret must not wait behind it.
pub fn follow_files(node: &Handle) -> std::io::Result<()> {
    let (mut changes, handle) = (security::changes(), node.clone());
    spawn_local(async move {
        while changes.changed().await.is_ok() {
            cluster_secret().into_iter().for_each(|secret| handle.rotate_secret(secret));
        }
    });
    let (mut changes, handle) = (security::changes(), node.clone());
    let mut old = passwords(&security::current());
    spawn_local(async move {
        // This changes nothing, but warns if the file was edited while no node ran.
        if security::current().password.as_ref().is_some_and(|it| it.file().is_some()) {
            handle.rotate_password(&old, &old).await;
        }
        while changes.changed().await.is_ok() {
            let new = passwords(&security::current());
            if new != old {
                handle.rotate_password(&old, &new).await;
            }
            old = new;
        }
    });
    security::follow_files()
}
