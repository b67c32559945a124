//! The options for reaching a server outside the cluster.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use slotwise_admin::entries::nodes_behind_router;
use slotwise_transfer::Location;
use slotwise_transport::client::{BlockingClient, Dialer};
use slotwise_transport::net::TlsFiles;
use slotwise_transport::security::Secret;
use url::Url;

const USUAL_PORT: u16 = 6379;
/// Where OpenSSL looks for the public authorities, unless `SSL_CERT_FILE` says otherwise.
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

#[derive(clap::Args)]
#[group(id = "remote", multiple = true)]
pub struct RemoteOptions {
    /// The user on the other server, if not the default one
    #[arg(long, value_name = "NAME")]
    source_user: Option<String>,
    /// A file with its password [or SLOTWISE_SOURCE_AUTH]
    #[arg(long, value_name = "FILE")]
    source_password_file: Option<PathBuf>,
    /// Reach it by TLS, trusting this authority
    #[arg(long, value_name = "FILE")]
    source_ca_cert_file: Option<PathBuf>,
    /// The certificate to show it [default: that of --tls-cert-file]
    #[arg(long, value_name = "FILE", requires = "source_key_file")]
    source_cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "source_cert_file")]
    source_key_file: Option<PathBuf>,
}

pub struct Remote {
    pub location: Location,
    /// As the user gave it, without any credentials.
    pub name: String,
    /// The one that a URL or `--db` names.
    pub database: Option<u64>,
}

impl RemoteOptions {
    /// `text` is a URL, or addresses of which the first that takes a connection is used.
    pub fn locate(self, text: &str, db: Option<u64>) -> Result<Remote> {
        let from_file = self.source_password_file.as_deref().map(Secret::read).transpose()?;
        let mut password = from_file
            .map(|it| it.expose().to_owned())
            .or(std::env::var("SLOTWISE_SOURCE_AUTH").ok());
        let (mut user, mut authority) = (self.source_user, self.source_ca_cert_file);
        let (mut address, mut database) = (text.to_owned(), None);
        if text.contains("://") {
            // No message repeats the URL, which may hold a password.
            let url = Url::parse(text.trim()).context("the URL is not valid")?;
            let system =
                || std::env::var_os("SSL_CERT_FILE").unwrap_or(SYSTEM_AUTHORITIES.into()).into();
            match url.scheme() {
                "redis" | "valkey" => {}
                "rediss" | "valkeys" => authority = authority.or_else(|| Some(system())),
                other => bail!("a URL starts with redis:// or rediss://, not {other}://"),
            }
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            user = user.or(Some(decoded(url.username())).filter(|name| !name.is_empty()));
            password = url.password().map(decoded).or(password);
            let host = url.host_str().context("the URL has no host")?;
            address = format!("{host}:{}", url.port().unwrap_or(USUAL_PORT));
            let path = Some(url.path().trim_matches('/')).filter(|path| !path.is_empty());
            database = path.map(str::parse).transpose().context("the URL's path is no database")?;
        }
        ensure!(
            user.is_none() || password.is_some(),
            "a user needs that user's password in SLOTWISE_SOURCE_AUTH"
        );
        ensure!(
            authority.is_some() || self.source_cert_file.is_none(),
            "--source-cert-file needs --source-ca-cert-file"
        );
        ensure!(
            database.zip(db).is_none_or(|(one, other)| one == other),
            "the URL and --db name different databases"
        );
        let database = db.or(database);
        let files =
            TlsFiles { authority, certificate: self.source_cert_file, key: self.source_key_file };
        let (dialer, mut entries) =
            (Dialer::of_source(user, password, files)?, address.split(',').map(str::trim));
        let first = entries.clone().next().unwrap_or_default();
        let entry =
            entries.find(|entry| BlockingClient::connect(entry, &dialer).is_ok()).unwrap_or(first);
        let entry = node_behind(entry, &dialer).unwrap_or(entry.into());
        Ok(Remote { location: Location { address: entry, dialer }, name: address, database })
    }
}

/// A router cannot be replicated, and hides some keys.
fn node_behind(router: &str, dialer: &Dialer) -> Option<String> {
    let info = BlockingClient::connect(router, dialer).ok()?.call(&["INFO", "router"]).ok()?;
    let mut nodes = nodes_behind_router(&info)?.into_iter().map(|node| node.to_string());
    nodes.find(|node| BlockingClient::connect(node, dialer).is_ok())
}
