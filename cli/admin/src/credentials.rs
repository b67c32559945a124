//! Getting the cluster secret, and passing credentials on to child processes.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use slotwise_topology::Address;
use slotwise_transport::client::Dialer;
use slotwise_transport::net::{Tls, TlsFiles};
use slotwise_transport::security::{self, Secret, Security};
use tokio::time::timeout;

/// These hold the values themselves, which as arguments any user of the machine could read.
pub const SECRET: &str = "SLOTWISE_SECRET";
pub const PASSWORD: &str = "SLOTWISE_PASSWORD";
const PATIENCE: Duration = Duration::from_secs(60);

/// Gives a child process what this one has.
pub fn environment() -> Vec<(&'static str, OsString)> {
    let Security { secret, password, tls, .. } = &*security::current();
    let text = |secret: &Option<Secret>| secret.as_ref().map(|secret| secret.expose().into());
    let file =
        |pick: fn(&TlsFiles) -> &Option<PathBuf>| Some(pick(&tls.as_ref()?.files).clone()?.into());
    let variables = [
        (SECRET, text(secret)),
        (PASSWORD, text(password)),
        ("SLOTWISE_TLS_CA_CERT_FILE", file(|files| &files.authority)),
        ("SLOTWISE_TLS_CERT_FILE", file(|files| &files.certificate)),
        ("SLOTWISE_TLS_KEY_FILE", file(|files| &files.key)),
        ("SLOTWISE_TLS_AUTH_CLIENTS", tls.as_ref().map(|tls| tls.clients.name().into())),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Makes a node speak TLS alone on `port`, if this process uses TLS.
pub fn tls_options(port: u32) -> Vec<String> {
    let Some(Tls { files, clients, .. }) = &security::current().tls else { return Vec::new() };
    let path = |path: &Option<PathBuf>| path.clone().unwrap_or_default().display().to_string();
    let options = [
        ("--port", "0".into()),
        ("--tls-port", port.to_string()),
        ("--tls-cluster", "yes".into()),
        ("--tls-auth-clients", clients.name().into()),
        ("--tls-cert-file", path(&files.certificate)),
        ("--tls-key-file", path(&files.key)),
        ("--tls-ca-cert-file", path(&files.authority)),
    ];
    options.into_iter().flat_map(|(name, value)| [name.into(), value]).collect()
}

fn adopt(secret: Secret) {
    Security { secret: Some(secret), ..Security::clone(&security::current()) }.install();
}

/// Makes up a secret, unless this process has one.
pub fn ensure_secret() -> Secret {
    let made_up =
        || Secret::new(format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()));
    let secret = security::current().secret.clone().unwrap_or_else(made_up);
    adopt(secret.clone());
    secret
}

/// Keeps the secret in a file that only its owner can read. One that was given replaces it.
pub fn keep_secret(path: &Path) -> Result<()> {
    if security::current().secret.is_none() && path.metadata().is_ok_and(|file| file.len() > 0) {
        adopt(Secret::read(path)?.for_cluster()?);
        return Ok(());
    }
    let write = || {
        let mut file =
            File::options().create(true).write(true).truncate(true).mode(0o600).open(path)?;
        // That mode applies only to a new file.
        file.set_permissions(Permissions::from_mode(0o600))?;
        writeln!(file, "{}", ensure_secret().expose())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Asks a node for the secret, which it tells to a client that may administer it.
pub(crate) async fn fetch_secret(node: &Address) -> Result<()> {
    let ask = async {
        Dialer::of_member().connect(&node.to_string()).await?.ask(&["CLUSTER", "SECRET"]).await
    };
    let reply = timeout(PATIENCE, ask).await.unwrap_or_else(|late| Err(late.into())).context(
        "this cluster needs --password-file, with an administrator's password, or --secret-file",
    )?;
    adopt(Secret::new(reply.as_str().with_context(|| format!("{node} has no cluster secret"))?));
    Ok(())
}

#[test]
fn a_secret_is_not_written_where_others_can_read_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_permissions(Permissions::from_mode(0o644)).unwrap();
    keep_secret(file.path()).unwrap();
    assert_eq!(file.path().metadata().unwrap().permissions().mode() & 0o77, 0);
}
