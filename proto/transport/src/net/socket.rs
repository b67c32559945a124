//! One connection. Under TLS it keeps the habits of plain TCP, so callers need not know which it is.

use std::io::{self, ErrorKind, Read};
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use nix::libc;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_rustls::{TlsAcceptor, TlsStream};

use super::handshake::{Handshake, Introduction};
use super::source::source;
use super::tls::note_failed_handshake;
use super::{Tls, dial, partition};

/// A write that has returned is with the kernel, so there is nothing to flush. One that was
/// `Pending` must be repeated with the same leading bytes.
pub struct Socket(State);

enum State {
    Plain(Wire),
    /// The handshake is part of the first read or write.
    Greeting(Box<Handshake>),
    Secure(Box<Session>),
    Failed,
}

struct Session {
    stream: TlsStream<Wire>,
    /// How many of the caller's bytes are encrypted but not yet with the kernel.
    in_flight: usize,
}

pub(super) struct Wire {
    pub tcp: TcpStream,
    /// Goes to the kernel whatever the runtime believes about readiness.
    is_direct: bool,
    /// The port that this process called, unless it accepted the connection.
    called: Option<u16>,
}

impl Socket {
    pub async fn connect(host: &str, port: u16, tls: Option<&Tls>) -> io::Result<Socket> {
        Socket::connect_from(source(), host, port, tls).await
    }

    pub async fn connect_from(
        source: Option<IpAddr>,
        host: &str,
        port: u16,
        tls: Option<&Tls>,
    ) -> io::Result<Socket> {
        partition::await_both_ways(port).await;
        let tcp = match source {
            None => dial::connect(host, port).await?,
            Some(source) => {
                let socket =
                    if source.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.bind((source, 0).into())?;
                let server =
                    lookup_host((host, port)).await?.find(|it| it.is_ipv4() == source.is_ipv4());
                socket.connect(server.ok_or(ErrorKind::NotFound)?).await?
            }
        };
        let wire = Wire::new(tcp, Some(port));
        let Some(tls) = tls else { return Ok(Socket(State::Plain(wire))) };
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        let stream = tls.connector().connect(name, wire).await;
        let note = |error: &_| note_failed_handshake(format_args!("{host}:{port}"), error);
        Ok(Socket(State::secure(stream.inspect_err(note)?.into())))
    }

    pub(super) fn accepted(tcp: TcpStream, tls: Option<TlsAcceptor>) -> Socket {
        Socket(match tls {
            None => State::Plain(Wire::new(tcp, None)),
            Some(tls) => State::Greeting(Box::new(Handshake::new(&tls, Wire::new(tcp, None)))),
        })
    }

    /// Asks for the names in a client's certificate. `None` unless its handshake is yet to come.
    pub fn introduction(&mut self) -> Option<Introduction> {
        let State::Greeting(handshake) = &mut self.0 else { return None };
        Some(handshake.introduction.get_or_insert_default().clone())
    }

    /// A connection by a Unix socket. Reading and writing it takes the same calls as for TCP, so it
    /// is kept in the same type; only its addresses and TCP's options cannot be had.
    pub fn unix(stream: std::os::unix::net::UnixStream) -> io::Result<Socket> {
        stream.set_nonblocking(true)?;
        let stream = TcpStream::from_std(std::os::fd::OwnedFd::from(stream).into())?;
        Ok(Socket(State::Plain(Wire::new(stream, None))))
    }

    /// An error after a failed handshake.
    pub fn tcp(&self) -> io::Result<&TcpStream> {
        let wire = match &self.0 {
            State::Plain(wire) => Some(wire),
            State::Greeting(handshake) => handshake.accept.get_ref(),
            State::Secure(session) => Some(session.stream.get_ref().0),
            State::Failed => None,
        };
        wire.map(|wire| &wire.tcp).ok_or(ErrorKind::NotConnected.into())
    }

    /// Has the kernel probe the peer after so many idle seconds, or with 0 never.
    pub fn keep_alive(&self, seconds: u64) -> io::Result<()> {
        let socket = socket2::SockRef::from(self.tcp()?);
        let time = std::time::Duration::from_secs(seconds);
        match seconds {
            0 => socket.set_keepalive(false),
            _ => socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(time)),
        }
    }

    /// Whether the peer's machine has yet to acknowledge something. Only Linux tells.
    #[expect(unsafe_code, reason = "no crate of ours wraps this request")]
    pub fn has_undelivered_bytes(&self) -> bool {
        let (Ok(tcp), mut bytes) = (self.tcp(), 0 as libc::c_int) else { return false };
        // SAFETY: the descriptor is open, and this request writes one integer.
        unsafe { libc::ioctl(tcp.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
        bytes > 0
    }

    /// Ready if a read may find something.
    #[inline]
    pub fn poll_read_ready(&self, cx: &mut Context) -> Poll<io::Result<()>> {
        match &self.0 {
            State::Plain(wire) => wire.tcp.poll_read_ready(cx),
            State::Secure(session) if !session.stream.get_ref().1.wants_read() => {
                Poll::Ready(Ok(()))
            }
            _ => self.tcp()?.poll_read_ready(cx),
        }
    }

    /// Reads without the runtime, which may not have turned for a while.
    pub fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut buffer = ReadBuf::new(buffer);
        self.directly(|socket, cx| socket.poll_read(cx, &mut buffer))?;
        Ok(buffer.filled().len())
    }

    /// Writes without the runtime.
    pub fn write_now(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.directly(|socket, cx| socket.poll_write(cx, bytes))
    }

    fn directly<T>(
        &mut self,
        poll: impl FnOnce(Pin<&mut Self>, &mut Context) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        self.set_direct(true);
        let outcome = poll(Pin::new(self), &mut Context::from_waker(Waker::noop()));
        self.set_direct(false);
        match outcome {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn set_direct(&mut self, is_direct: bool) {
        self.wire_mut().into_iter().for_each(|wire| wire.is_direct = is_direct);
    }

    /// Moves it to the runtime that is current, under another descriptor.
    pub fn register_anew(&mut self) -> io::Result<()> {
        let wire = self.wire_mut().ok_or(ErrorKind::NotConnected)?;
        wire.tcp = TcpStream::from_std(SockRef::from(&wire.tcp).try_clone()?.into())?;
        Ok(())
    }

    fn wire_mut(&mut self) -> Option<&mut Wire> {
        match &mut self.0 {
            State::Plain(wire) => Some(wire),
            State::Greeting(handshake) => handshake.accept.get_mut(),
            State::Secure(session) => Some(session.stream.get_mut().0),
            State::Failed => None,
        }
    }

    fn poll_session(&mut self, cx: &mut Context) -> Poll<io::Result<&mut Session>> {
        if let State::Greeting(handshake) = &mut self.0 {
            let outcome = ready!(handshake.poll(cx));
            self.0 = State::Failed;
            self.0 = State::secure(outcome?);
        }
        Poll::Ready(match &mut self.0 {
            State::Secure(session) => Ok(session),
            _ => Err(ErrorKind::NotConnected.into()),
        })
    }
}

impl State {
    fn secure(stream: TlsStream<Wire>) -> State {
        State::Secure(Box::new(Session { stream, in_flight: 0 }))
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if let State::Plain(wire) = &mut self.0 {
            return Pin::new(wire).poll_read(cx, buffer);
        }
        Pin::new(&mut ready!(self.poll_session(cx))?.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    #[inline(always)]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let State::Plain(wire) = &mut self.0 {
            return Pin::new(wire).poll_write(cx, bytes);
        }
        let Session { stream, in_flight } = ready!(self.poll_session(cx))?;
        if *in_flight == 0 {
            *in_flight = ready!(Pin::new(&mut *stream).poll_write(cx, bytes))?;
        }
        ready!(Pin::new(stream).poll_flush(cx))?;
        let written = bytes.len().min(*in_flight);
        *in_flight -= written;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        match &mut self.0 {
            State::Plain(wire) => Pin::new(wire).poll_shutdown(cx),
            State::Secure(session) => Pin::new(&mut session.stream).poll_shutdown(cx),
            _ => Poll::Ready(Ok(())),
        }
    }
}

impl Drop for Socket {
    /// OpenSSL takes an end without a farewell for an error.
    fn drop(&mut self) {
        if let State::Secure(_) = self.0 {
            self.directly(Socket::poll_shutdown).ok();
        }
    }
}

impl Wire {
    fn new(tcp: TcpStream, called: Option<u16>) -> Wire {
        // This fails only on a dead connection, which its first read reports.
        tcp.set_nodelay(true).ok();
        Wire { tcp, is_direct: false, called }
    }

    #[inline]
    fn poll_may_send(&self, cx: &mut Context) -> Poll<()> {
        self.called.map_or(Poll::Ready(()), |port| partition::poll_outbound(port, cx))
    }

    #[inline]
    fn poll_may_receive(&self, cx: &mut Context) -> Poll<()> {
        self.called.map_or(Poll::Ready(()), |port| partition::poll_inbound(port, cx))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if let Some(port) = self.called {
            partition::delay_close(port, SockRef::from(&self.tcp));
        }
    }
}

#[inline]
fn pending_if_blocked<T>(outcome: io::Result<T>) -> Poll<io::Result<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        outcome => Poll::Ready(outcome),
    }
}

impl AsyncRead for Wire {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_may_receive(cx));
        if !self.is_direct {
            return Pin::new(&mut self.tcp).poll_read(cx, buffer);
        }
        let read = (&*SockRef::from(&self.tcp)).read(buffer.initialize_unfilled());
        pending_if_blocked(read.map(|len| buffer.advance(len)))
    }
}

impl AsyncWrite for Wire {
    /// A socket nearly always has room, so the runtime is asked only when it has none.
    #[inline(always)]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_may_send(cx));
        match pending_if_blocked(SockRef::from(&self.tcp).send(bytes)) {
            Poll::Pending if !self.is_direct => Pin::new(&mut self.tcp).poll_write(cx, bytes),
            outcome => outcome,
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_may_send(cx));
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
