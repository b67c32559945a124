//! The options with which every command proves who it is.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use slotwise_admin::credentials::{PASSWORD, SECRET};
use slotwise_transport::net::{ClientCertificates, Tls, TlsFiles};
use slotwise_transport::security::{self, Secret, Security};

#[derive(clap::Args)]
#[command(next_help_heading = "Credentials")]
#[group(skip)]
pub struct Arguments {
    /// A file with the cluster secret [or SLOTWISE_SECRET]
    #[arg(long, global = true, env = "SLOTWISE_SECRET_FILE", value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// A file with the password to give or, for a server, to ask for [or SLOTWISE_PASSWORD]
    #[arg(long, global = true, env = "SLOTWISE_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Whose password that is on the nodes [default: default]
    #[arg(long, global = true, env = "SLOTWISE_USER", value_name = "NAME")]
    user: Option<String>,
    /// Use TLS everywhere, trusting this authority
    #[arg(long, global = true, env = "SLOTWISE_TLS_CA_CERT_FILE", value_name = "FILE")]
    tls_ca_cert_file: Option<PathBuf>,
    /// This process's certificate
    #[arg(long, global = true, env = "SLOTWISE_TLS_CERT_FILE", value_name = "FILE")]
    #[arg(requires = "tls_ca_cert_file", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, global = true, env = "SLOTWISE_TLS_KEY_FILE", value_name = "FILE")]
    #[arg(requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// Whether a server's clients need certificates [default: yes]
    #[arg(long, global = true, env = "SLOTWISE_TLS_AUTH_CLIENTS", value_name = "yes|no|optional")]
    #[arg(requires = "tls_cert_file")]
    tls_auth_clients: Option<ClientCertificates>,
}

impl Arguments {
    pub fn install(self) -> Result<()> {
        let secret = |file: Option<PathBuf>, variable| match file {
            Some(file) => Secret::read(&file).map(Some),
            None => {
                Ok(std::env::var(variable).ok().filter(|text| !text.is_empty()).map(Secret::new))
            }
        };
        let absolute = |path: Option<PathBuf>| path.map(std::path::absolute).transpose();
        let files = TlsFiles {
            certificate: absolute(self.tls_cert_file)?,
            key: absolute(self.tls_key_file)?,
            authority: absolute(self.tls_ca_cert_file)?,
        };
        let clients = self.tls_auth_clients.unwrap_or_default();
        Security {
            secret: secret(self.secret_file, SECRET)?.map(Secret::for_cluster).transpose()?,
            user: self.user,
            password: secret(self.password_file, PASSWORD)?,
            tls: files.authority.is_some().then(|| Tls::load(files, clients)).transpose()?,
            ..Security::default()
        }
        .install();
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Protection {
    /// Whether clients on other machines need a password
    #[arg(long, default_value = "yes", value_name = "yes|no", action = clap::ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub protected_mode: bool,
}

impl Protection {
    pub fn install(&self) {
        security::update(|security| security.is_unprotected = !self.protected_mode);
    }
}

/// For a command that listens.
pub fn require_certificate() -> Result<()> {
    let is_complete = security::current()
        .tls
        .as_ref()
        .is_none_or(|tls| tls.options().files.certificate.is_some());
    ensure!(is_complete, "a server with TLS needs --tls-cert-file and --tls-key-file");
    Ok(())
}
