//! A connection for code that waits on a thread of its own.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio_rustls::rustls::{ClientConnection, Stream};

use super::source::source;
use super::{Tls, dial};

pub struct Blocking {
    tcp: TcpStream,
    session: Option<Box<ClientConnection>>,
}

fn connect_to(address: SocketAddr, patience: Duration) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if let Some(source) = source() {
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    socket.connect_timeout(&address.into(), patience).map(|()| socket.into())
}

impl Blocking {
    /// `patience` bounds connecting, and each read and write.
    pub fn connect(
        host: &str,
        port: u16,
        tls: Option<&Tls>,
        patience: Duration,
    ) -> io::Result<Blocking> {
        let mut addresses = Vec::from_iter((host, port).to_socket_addrs()?);
        if let Some(source) = source() {
            addresses.sort_by_key(|address| address.is_ipv4() != source.is_ipv4());
            addresses.truncate(1);
        }
        let tcp = match &addresses[..] {
            [only] => connect_to(*only, patience)?,
            several => first_to_accept(several, patience)?,
        };
        let session = |tls: &Tls| {
            let name = host.to_owned().try_into().map_err(io::Error::other)?;
            ClientConnection::new(tls.connector().config().clone(), name).map_err(io::Error::other)
        };
        let socket = Blocking { tcp, session: tls.map(session).transpose()?.map(Box::new) };
        socket.tcp.set_nodelay(true)?;
        socket.tcp.set_read_timeout(Some(patience))?;
        socket.tcp.set_write_timeout(Some(patience))?;
        Ok(socket)
    }

    pub fn tcp(&self) -> &TcpStream {
        &self.tcp
    }
}

/// On another thread, since this one may be inside a runtime.
fn first_to_accept(addresses: &[SocketAddr], patience: Duration) -> io::Result<TcpStream> {
    let connect = || {
        let attempts =
            async { tokio::time::timeout(patience, dial::first_to_accept(addresses.into())).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let tcp = runtime.block_on(attempts)??.into_std()?;
        tcp.set_nonblocking(false).map(|()| tcp)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, connect)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.session {
            None => self.tcp.read(buffer),
            Some(session) => Stream::new(&mut **session, &mut self.tcp).read(buffer),
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(session) = &mut self.session else { return self.tcp.write(bytes) };
        let mut stream = Stream::new(&mut **session, &mut self.tcp);
        let written = stream.write(bytes)?;
        stream.flush().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
