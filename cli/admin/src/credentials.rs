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
use slotwise_transport::net::{Tls, TlsOptions};
use slotwise_transport::security::{self, Secret, Security};
use tokio::time::timeout;

/// These hold the values themselves, which as arguments any user of the machine could read.
pub const SECRET: &str = "SLOTWISE_SECRET";
pub const PASSWORD: &str = "SLOTWISE_PASSWORD";
const PATIENCE: Duration = Duration::from_secs(60);

/// Gives a child process what this one has: the files if there are any, so that it follows them.
pub fn environment() -> Vec<(&'static str, OsString)> {
    let Security { secret, password, tls, .. } = &*security::current();
    let mut variables = Vec::new();
    for (secret, for_file, for_value) in
        [(secret, "SLOTWISE_SECRET_FILE", SECRET), (password, "SLOTWISE_PASSWORD_FILE", PASSWORD)]
    {
        variables.extend(secret.as_ref().map(|secret| match secret.file() {
            Some(file) => (for_file, file.into()),
            None => (for_value, secret.expose().into()),
        }));
    }
    if let Some(TlsOptions { files, clients, .. }) = tls.as_ref().map(Tls::options) {
        let files = [
            ("SLOTWISE_TLS_CA_CERT_FILE", files.authority),
            ("SLOTWISE_TLS_CERT_FILE", files.certificate),
            ("SLOTWISE_TLS_KEY_FILE", files.key),
        ];
        variables.extend(files.into_iter().filter_map(|(name, path)| Some((name, path?.into()))));
        variables.push(("SLOTWISE_TLS_AUTH_CLIENTS", clients.name().into()));
    }
    variables
}

/// Makes a node speak TLS alone on `port`, if this process uses TLS.
pub fn tls_options(port: u32) -> Vec<String> {
    let Some(tls) = &security::current().tls else { return Vec::new() };
    let TlsOptions { files, clients, .. } = tls.options();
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
    security::update(|security| security.secret = Some(secret));
}

/// Makes up a secret, unless this process has one.
pub fn ensure_secret() -> Secret {
    let made_up =
        || Secret::new(format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()));
    security::current().secret.clone().unwrap_or_else(|| {
        let secret = made_up();
        adopt(secret.clone());
        secret
    })
}

/// Keeps the secret in a file that only its owner can read, and follows that file from now on. A
/// secret that was given replaces its contents, and so does each change to the file that gave it.
pub fn keep_secret(path: &Path) -> Result<()> {
    let given = security::current().secret.clone();
    if given.is_some() || !path.metadata().is_ok_and(|file| file.len() > 0) {
        write_secret(path, &ensure_secret())?;
    }
    if given.as_ref().and_then(Secret::file).is_none() {
        adopt(Secret::read(path)?.for_cluster()?);
    } else {
        let (mut changes, path) = (security::changes(), path.to_owned());
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                if let Err(error) = write_secret(&path, &ensure_secret()) {
                    eprintln!("slotwise: {error:#}");
                }
            }
        });
    }
    Ok(())
}

fn write_secret(path: &Path, secret: &Secret) -> Result<()> {
    let write = || {
        let mut file =
            File::options().create(true).write(true).truncate(false).mode(0o600).open(path)?;
        // That mode applies only to a new file.
        file.set_permissions(Permissions::from_mode(0o600))?;
        // It may be the very file that the secret came from.
        if Secret::read(path).is_ok_and(|kept| kept.accepted().eq(secret.accepted())) {
            return Ok(());
        }
        file.set_len(0)?;
        secret.accepted().try_for_each(|line| writeln!(file, "{line}"))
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
