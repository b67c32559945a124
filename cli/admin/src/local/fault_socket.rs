//! How `slotwise fault` reaches `slotwise up`: one request and one answer, in JSON, on a Unix socket
//! in the cluster's directory.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use super::faults::Action;

const NAME: &str = "fault.sock";
const LONGEST_MESSAGE: u64 = 64 << 10;
/// `up` restarts no process while it waits for a caller.
const CALLER_PATIENCE: Duration = Duration::from_secs(1);
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub action: Action,
    pub names: Vec<String>,
}

/// Lines for the user, or an error.
pub type Answer = Result<Vec<String>, String>;

/// Removes its file when it is dropped.
pub struct FaultSocket {
    listener: UnixListener,
    path: PathBuf,
    owner: u32,
}

pub struct Caller(UnixStream);

impl FaultSocket {
    /// The caller must hold the directory's lock, so that any socket there is stale.
    pub fn bind(directory: &Path) -> io::Result<FaultSocket> {
        let path = directory.join(NAME);
        fs::remove_file(&path).ok();
        let (_directory, short_path) = short_path(directory)?;
        let listener = UnixListener::bind(short_path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(FaultSocket { listener, owner: fs::metadata(&path)?.uid(), path })
    }

    pub async fn accept(&self) -> Caller {
        // Another user may have connected before the permissions were set.
        let is_allowed = |it: &UnixStream| {
            it.peer_cred().is_ok_and(|caller| [0, self.owner].contains(&caller.uid()))
        };
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) if is_allowed(&stream) => return Caller(stream),
                _ => tokio::time::sleep(crate::cluster::POLL_INTERVAL).await,
            }
        }
    }
}

impl Drop for FaultSocket {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl Caller {
    pub async fn request(&mut self) -> anyhow::Result<Request> {
        let request = timeout(CALLER_PATIENCE, receive(&mut self.0)).await?;
        request.context("`slotwise up` does not understand the request; is it of another version?")
    }

    pub async fn answer(mut self, answer: &Answer) {
        timeout(CALLER_PATIENCE, send(&mut self.0, answer)).await.ok();
    }
}

/// Has the `slotwise up` that uses `directory` carry out a request.
pub async fn call(directory: &Path, request: &Request) -> anyhow::Result<Vec<String>> {
    let (shown, connect) = (directory.display(), async {
        let (_directory, short_path) = short_path(directory)?;
        UnixStream::connect(short_path).await
    });
    let mut stream = connect.await.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => anyhow!(
            "no `slotwise up` is ready in {shown}; start one, or name its directory with --dir"
        ),
        ErrorKind::PermissionDenied => {
            anyhow!("only the user who runs `slotwise up` in {shown} may put faults on it")
        }
        _ => anyhow!("cannot reach `slotwise up` in {shown}: {error}"),
    })?;
    let exchange = async {
        send(&mut stream, request).await?;
        receive::<Answer>(&mut stream).await
    };
    let answer = timeout(ANSWER_PATIENCE, exchange).await.map_err(anyhow::Error::from).flatten();
    answer
        .with_context(|| format!("`slotwise up` in {shown} did not answer"))?
        .map_err(anyhow::Error::msg)
}

/// A socket's path may have only about 100 bytes. Linux gives a short one to an open directory,
/// which holds while the file lives.
fn short_path(directory: &Path) -> io::Result<(File, PathBuf)> {
    let file = File::open(directory)?;
    let path = match cfg!(target_os = "linux") {
        true => format!("/proc/self/fd/{}/{NAME}", file.as_raw_fd()).into(),
        false => directory.join(NAME),
    };
    Ok((file, path))
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    stream.shutdown().await
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> anyhow::Result<T> {
    let mut bytes = Vec::new();
    stream.take(LONGEST_MESSAGE).read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}
