//! A connection for code that waits on a thread of its own.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use tokio_rustls::rustls::{ClientConnection, Stream};

use super::Tls;

pub struct Blocking {
    tcp: TcpStream,
    session: Option<Box<ClientConnection>>,
}

impl Blocking {
    /// `patience` bounds connecting, and each read and write.
    pub fn connect(
        host: &str,
        port: u16,
        tls: Option<&Tls>,
        patience: Duration,
    ) -> io::Result<Blocking> {
        let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, patience));
        }
        let session = |tls: &Tls| {
            let name = host.to_owned().try_into().map_err(io::Error::other)?;
            ClientConnection::new(tls.connector().config().clone(), name).map_err(io::Error::other)
        };
        let socket =
            Blocking { tcp: outcome?, session: tls.map(session).transpose()?.map(Box::new) };
        socket.tcp.set_nodelay(true)?;
        socket.set_patience(patience)?;
        Ok(socket)
    }

    pub fn set_patience(&self, patience: Duration) -> io::Result<()> {
        self.tcp.set_read_timeout(Some(patience))?;
        self.tcp.set_write_timeout(Some(patience))
    }

    pub fn tcp(&self) -> &TcpStream {
        &self.tcp
    }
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
