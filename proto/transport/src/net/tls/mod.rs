//! A process's certificate, and the authorities that it trusts.

mod certificates;
mod ciphers;
mod failures;
mod options;

use std::sync::{Arc, PoisonError, RwLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::server::{
    NoServerSessionStorage, ResolvesServerCert, ResolvesServerCertUsingSni, WebPkiClientVerifier,
};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub use certificates::PeerNames;
pub(super) use failures::note_failed_handshake;
pub use options::{ClientCertificates, TlsFiles, TlsOptions};

use crate::security;

/// What a listener is for.
#[derive(Clone, Copy)]
pub enum Port {
    Clients,
    Control,
    Web,
}

/// Its clones change with it. A connection keeps what it began with.
#[derive(Clone)]
pub struct Tls(Arc<RwLock<Arc<Loaded>>>);

struct Loaded {
    options: TlsOptions,
    time: SystemTime,
    own: Vec<CertificateDer<'static>>,
    trusted: Vec<CertificateDer<'static>>,
    client: Arc<ClientConfig>,
    for_clients: Arc<ServerConfig>,
    for_web: Arc<ServerConfig>,
    for_peers_with_secret: Arc<ServerConfig>,
    for_peers_without_secret: Arc<ServerConfig>,
}

impl Tls {
    /// A process that only connects needs no more than the authority.
    pub fn load(files: TlsFiles, clients: ClientCertificates) -> Result<Tls> {
        Tls::new(TlsOptions { files, clients, ..TlsOptions::default() })
    }

    pub fn new(options: TlsOptions) -> Result<Tls> {
        Ok(Tls(Arc::new(RwLock::new(Arc::new(Loaded::new(options)?)))))
    }

    /// After an error nothing has changed.
    pub fn set_options(&self, options: TlsOptions) -> Result<()> {
        let new = Arc::new(Loaded::new(options)?);
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }

    /// Reads the files again, and returns whether they had changed.
    pub(crate) fn reload(&self) -> Result<bool> {
        let new = Loaded::new(self.options())?;
        let mut old = self.0.write().unwrap_or_else(PoisonError::into_inner);
        // The options may have been set meanwhile.
        let is_new =
            new.options == old.options && (&new.own, &new.trusted) != (&old.own, &old.trusted);
        if is_new {
            *old = Arc::new(new);
        }
        Ok(is_new)
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn options(&self) -> TlsOptions {
        self.loaded().options.clone()
    }

    pub(crate) fn load_time(&self) -> SystemTime {
        self.loaded().time
    }

    /// When the first of the certificates that this process shows runs out.
    pub(crate) fn expiry(&self) -> Option<SystemTime> {
        self.loaded().own.iter().filter_map(certificates::expiry).min()
    }

    pub(super) fn connector(&self) -> TlsConnector {
        self.loaded().client.clone().into()
    }

    pub(super) fn acceptor(&self, port: Port) -> TlsAcceptor {
        let loaded = self.loaded();
        let config = match port {
            Port::Clients => &loaded.for_clients,
            Port::Web => &loaded.for_web,
            Port::Control if security::current().secret.is_some() => &loaded.for_peers_with_secret,
            Port::Control => &loaded.for_peers_without_secret,
        };
        config.clone().into()
    }
}

impl Loaded {
    fn new(options: TlsOptions) -> Result<Loaded> {
        let provider = Arc::new(ciphers::provider(&options)?);
        let (trusted, roots) = read_authorities(&options)?;
        let files = [&options.files.certificate, &options.files.key].map(Option::as_deref);
        let as_server = certificates::read_pair("tls", files, &options.key_password, &provider)?;
        let files = [&options.client_certificate, &options.client_key].map(Option::as_deref);
        let password = &options.client_key_password;
        let as_client = certificates::read_pair("tls-client", files, password, &provider)?;
        let own = as_server.iter().chain(&as_client).flat_map(|pair| pair.cert.clone()).collect();

        let parts = Parts { options: &options, provider, roots: Arc::new(roots) };
        let clients =
            if as_server.is_some() { options.clients } else { ClientCertificates::Ignored };
        ensure!(
            clients != ClientCertificates::Required || !trusted.is_empty(),
            "checking clients' certificates needs tls-ca-cert-file, or a tls-ca-cert-dir on which \
             `openssl rehash` has run; or set tls-auth-clients no"
        );
        let server = |clients, protocol| parts.server(as_server.clone(), clients, protocol);
        Ok(Loaded {
            for_clients: server(clients, None)?,
            for_web: server(ClientCertificates::Ignored, None)?,
            for_peers_with_secret: server(ClientCertificates::Ignored, Some("h2"))?,
            for_peers_without_secret: server(ClientCertificates::Required, Some("h2"))?,
            client: parts.client(as_client.or(as_server))?,
            time: SystemTime::now(),
            options,
            own,
            trusted,
        })
    }
}

fn read_authorities(options: &TlsOptions) -> Result<(Vec<CertificateDer<'static>>, RootCertStore)> {
    let (mut trusted, mut roots) = (Vec::new(), RootCertStore::empty());
    for path in options.authorities().context("cannot read tls-ca-cert-dir")? {
        for certificate in certificates::read_all(&path)? {
            let added = roots.add(certificate.clone());
            added.with_context(|| format!("cannot trust {}", path.display()))?;
            trusted.push(certificate);
        }
    }
    Ok((trusted, roots))
}

/// What both ends of a connection are made of.
struct Parts<'a> {
    options: &'a TlsOptions,
    provider: Arc<CryptoProvider>,
    roots: Arc<RootCertStore>,
}

impl Parts<'_> {
    fn client(&self, own: Option<CertifiedKey>) -> Result<Arc<ClientConfig>> {
        let config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone());
        let mut config = match own {
            Some(own) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
            None => config.with_no_client_auth(),
        };
        if self.options.forgets_sessions {
            config.resumption = Resumption::disabled();
        }
        Ok(Arc::new(config))
    }

    fn server(
        &self,
        own: Option<CertifiedKey>,
        clients: ClientCertificates,
        protocol: Option<&str>,
    ) -> Result<Arc<ServerConfig>> {
        let verifier =
            WebPkiClientVerifier::builder_with_provider(self.roots.clone(), self.provider.clone());
        let (verifier, own) = match clients {
            // With nobody to trust, it must let nobody in, so it has no certificate to offer.
            ClientCertificates::Required if self.roots.is_empty() => (None, None),
            ClientCertificates::Required => (Some(verifier.build()?), own),
            ClientCertificates::Optional if !self.roots.is_empty() => {
                (Some(verifier.allow_unauthenticated().build()?), own)
            }
            _ => (None, own),
        };
        let identity: Arc<dyn ResolvesServerCert> = match own {
            Some(own) => Arc::new(SingleCertAndKey::from(own)),
            None => Arc::new(ResolvesServerCertUsingSni::new()),
        };
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(
                verifier.unwrap_or_else(WebPkiClientVerifier::no_client_auth),
            )
            .with_cert_resolver(identity);
        config.alpn_protocols.extend(protocol.map(Vec::from));
        config.ignore_client_order = self.options.prefers_own_ciphers;
        if self.options.forgets_sessions {
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        Ok(Arc::new(config))
    }
}
