//! `unixsocket`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::Group;
use slotwise_core::config::Config;
use slotwise_transport::net;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use tokio::net::UnixListener;

pub struct UnixSocket(UnixListener);

impl UnixSocket {
    pub fn open(config: &Config) -> Result<Option<UnixSocket>> {
        let path = config.path(&config.unixsocket);
        let listener = (!config.unixsocket.is_empty()).then(|| listen(config, &path)).transpose();
        let context = || format!("cannot listen on the unixsocket {}", path.display());
        Ok(listener.with_context(context)?.map(UnixSocket))
    }

    pub async fn accept(&self) -> io::Result<net::Socket> {
        net::Socket::unix(self.0.accept().await?.0.into_std()?)
    }

    /// Asks the kernel rather than the runtime.
    pub fn accept_now(&self) -> io::Result<net::Socket> {
        net::Socket::unix(SockRef::from(&self.0).accept()?.0.into())
    }
}

fn listen(config: &Config, path: &Path) -> Result<UnixListener> {
    if let Ok(metadata) = path.symlink_metadata() {
        ensure!(metadata.file_type().is_socket(), "a file that is no socket is there");
        ensure!(UnixStream::connect(path).is_err(), "another server listens there");
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Nobody can connect yet.
    if config.unixsocketperm != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm))?;
    }
    if !config.unixsocketgroup.is_empty() {
        let group = Group::from_name(&config.unixsocketgroup)?;
        chown(path, None, Some(group.context("there is no such unixsocketgroup")?.gid.as_raw()))?;
    }
    socket.set_nonblocking(true)?;
    socket.listen(config.tcp_backlog)?;
    Ok(UnixListener::from_std(socket.into())?)
}
