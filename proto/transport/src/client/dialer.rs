//! Connecting and logging in.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::time::Duration;

use super::{Client, Limits, within};
use crate::net::{Socket, Tls, TlsFiles};
use crate::security::{self, Secret, Security};

/// For a client that has a time limit of its own.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How to reach servers.
#[derive(Clone, Default)]
pub struct Dialer {
    /// The command that each connection begins with, if any.
    pub login: Vec<Vec<u8>>,
    /// Log in with this process's credentials instead, as they are at each connection.
    pub is_member: bool,
    /// The local address to connect from.
    pub source: Option<Ipv4Addr>,
    pub encryption: Encryption,
}

#[derive(Clone, Default)]
pub enum Encryption {
    /// TLS if this process uses it.
    #[default]
    AsProcess,
    Plain,
    Tls(Box<Tls>),
}

impl Dialer {
    /// For the nodes of this process's own cluster.
    pub fn of_member() -> Self {
        Dialer { is_member: true, ..Dialer::default() }
    }

    /// For any server: it offers a password, but never the cluster secret.
    pub fn of_client() -> Self {
        let Security { user, password, .. } = Security::clone(&security::current());
        let password = password.or_else(|| std::env::var("REDISCLI_AUTH").ok().map(Secret::new));
        Dialer::of(&Security { user, password, ..Security::default() })
    }

    /// For a server outside the cluster. With an authority it is reached by TLS, and shown this
    /// process's certificate unless `files` has another.
    pub fn of_source(
        user: Option<String>,
        password: Option<String>,
        files: TlsFiles,
    ) -> anyhow::Result<Self> {
        let login =
            password.map(|password| ["AUTH".into()].into_iter().chain(user).chain([password]));
        let own =
            security::current().tls.as_ref().map(|tls| tls.options().files).unwrap_or_default();
        let shown = if files.certificate.is_some() { files.clone() } else { own };
        let encryption = match files.authority {
            None => Encryption::Plain,
            authority => Encryption::Tls(
                Tls::load(TlsFiles { authority, ..shown }, Default::default())?.into(),
            ),
        };
        let login = login.into_iter().flatten().map(Vec::from).collect();
        Ok(Dialer { login, encryption, ..Dialer::default() })
    }

    fn of(security: &Security) -> Self {
        let login = security.login().into_iter().flatten().map(Vec::from).collect();
        Dialer { login, ..Dialer::default() }
    }

    /// `address` is `host:port`, as in a redirection. The caller sets any time limit.
    pub async fn connect(&self, address: &str) -> io::Result<Client> {
        self.connect_with(address, Limits::QUESTIONS).await
    }

    pub(super) async fn connect_with(&self, address: &str, limits: Limits) -> io::Result<Client> {
        let malformed = || io::Error::new(ErrorKind::InvalidInput, "it is not HOST:PORT");
        let (host, port) = address.rsplit_once(':').ok_or_else(malformed)?;
        let (host, port) = (host.trim_matches(['[', ']']), port.parse().map_err(|_| malformed())?);
        let security = security::current();
        let tls = match &self.encryption {
            Encryption::AsProcess => security.tls.as_ref(),
            Encryption::Plain => None,
            Encryption::Tls(tls) => Some(&**tls),
        };
        let connecting = Socket::connect_from(self.source.map(Into::into), host, port, tls);
        let socket = within(limits.timeout.and(Some(CONNECT_TIMEOUT)), connecting).await?;
        let mut client = Client { socket, received: Vec::new(), consumed: 0, limits };
        let own = self.is_member.then(|| Dialer::of(&security));
        if let login @ [_, ..] = &own.as_ref().unwrap_or(self).login[..] {
            client.ask(login).await?;
        }
        Ok(client)
    }
}
