//! A process's certificate, and the authority that it trusts.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::server::{
    ResolvesServerCert, ResolvesServerCertUsingSni, WebPkiClientVerifier,
};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::security;

/// PEM files.
#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub authority: Option<PathBuf>,
}

/// Whether applications must show a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientCertificates {
    #[default]
    Required,
    Optional,
    Ignored,
}

impl ClientCertificates {
    /// The values of `tls-auth-clients`.
    pub const NAMES: [(&str, Self); 3] =
        [("yes", Self::Required), ("optional", Self::Optional), ("no", Self::Ignored)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

impl FromStr for ClientCertificates {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::NAMES.iter().find(|(name, _)| text.eq_ignore_ascii_case(name));
        found.map(|(_, choice)| *choice).ok_or("choose yes, no or optional")
    }
}

/// What a listener is for.
#[derive(Clone, Copy)]
pub enum Port {
    Clients,
    Control,
    Web,
}

#[derive(Clone)]
pub struct Tls {
    pub files: TlsFiles,
    pub clients: ClientCertificates,
    client: Arc<ClientConfig>,
    identity: Arc<dyn ResolvesServerCert>,
    for_clients: Arc<dyn ClientCertVerifier>,
    /// `None` without an authority.
    for_peers: Option<Arc<dyn ClientCertVerifier>>,
}

impl Tls {
    /// A process that only connects needs no more than the authority.
    pub fn load(files: TlsFiles, clients: ClientCertificates) -> Result<Tls> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = &files.authority {
            certificates(path)?
                .into_iter()
                .try_for_each(|certificate| roots.add(certificate))
                .with_context(|| format!("cannot trust {}", path.display()))?;
        }
        let roots = Arc::new(roots);
        let verifier = |wanted| match wanted {
            ClientCertificates::Required => WebPkiClientVerifier::builder_with_provider(
                roots.clone(),
                provider(),
            )
            .build()
            .context(
                "checking clients' certificates needs tls-ca-cert-file; or set tls-auth-clients no",
            ),
            ClientCertificates::Optional if !roots.is_empty() => {
                Ok(WebPkiClientVerifier::builder_with_provider(roots.clone(), provider())
                    .allow_unauthenticated()
                    .build()?)
            }
            _ => Ok(WebPkiClientVerifier::no_client_auth()),
        };
        let client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.clone());
        let (client, identity): (_, Arc<dyn ResolvesServerCert>) = match identity(&files)? {
            Some(own) => (client.with_client_cert_resolver(own.clone()), own),
            None => (client.with_no_client_auth(), Arc::new(ResolvesServerCertUsingSni::new())),
        };
        let for_clients = verifier(if files.certificate.is_some() {
            clients
        } else {
            ClientCertificates::Ignored
        })?;
        let for_peers = verifier(ClientCertificates::Required).ok();
        Ok(Tls { files, clients, client: Arc::new(client), identity, for_clients, for_peers })
    }

    pub(super) fn connector(&self) -> TlsConnector {
        self.client.clone().into()
    }

    pub(super) fn acceptor(&self, port: Port) -> TlsAcceptor {
        let (verifier, protocols) = match port {
            Port::Clients => (self.for_clients.clone(), vec![]),
            Port::Control => {
                let mutual =
                    self.for_peers.clone().filter(|_| security::current().secret.is_none());
                (mutual.unwrap_or_else(WebPkiClientVerifier::no_client_auth), vec![b"h2".to_vec()])
            }
            Port::Web => (WebPkiClientVerifier::no_client_auth(), vec![]),
        };
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .with_client_cert_verifier(verifier);
        let mut config = config.with_cert_resolver(self.identity.clone());
        config.alpn_protocols = protocols;
        Arc::new(config).into()
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds")]
fn provider() -> Arc<crypto::CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn identity(files: &TlsFiles) -> Result<Option<Arc<SingleCertAndKey>>> {
    let (certificate, key) = match (&files.certificate, &files.key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) => return Ok(None),
        _ => bail!("tls-cert-file and tls-key-file go together"),
    };
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read an unencrypted PEM key from {}", key.display()))?;
    let pair = CertifiedKey::from_der(certificates(certificate)?, secret, &provider())
        .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))?;
    Ok(Some(Arc::new(pair.into())))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found =
        found.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}
