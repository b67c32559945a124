//! The listening end of gRPC.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::service::InterceptorLayer;
use tonic::transport::server::{Connected, TcpConnectInfo};
use tonic::transport::{Error, Server};
use tower::util::{BoxCloneService, MapRequestLayer};

use super::dial::KEEPALIVE;
use super::{guard, whole_messages};
use crate::net::{Listener, Port, Socket, descriptors};

const MOST_UNAUTHENTICATED: usize = 256;

/// A gRPC service.
pub type Routes = BoxCloneService<Request<Body>, Response<Body>, Infallible>;

/// Answers calls on a control port until that fails. The future is boxed, so that the HTTP/2 server
/// is compiled once and not by each caller.
pub fn serve(
    listener: TcpListener,
    routes: Routes,
) -> Pin<Box<dyn Future<Output = Result<(), Error>> + Send>> {
    Box::pin(answer_calls(listener, routes))
}

async fn answer_calls(listener: TcpListener, routes: Routes) -> Result<(), Error> {
    let (listener, (accepted, incoming)) =
        (Listener::new(listener, Port::Control), mpsc::channel(1));
    let unauthenticated = Unauthenticated::default();
    let authenticate = {
        let unauthenticated = unauthenticated.clone();
        move |request| guard::check(request).inspect(|it| unauthenticated.remove(it.remote_addr()))
    };
    let accept = async {
        loop {
            let (socket, peer) = listener.accept().await;
            let connection = Connection { socket, eviction: Some(unauthenticated.add(peer)) };
            if accepted.send(Ok::<_, Error>(connection)).await.is_err() {
                return Ok(());
            }
            // Lets it be served, and the oldest be closed, before a crowd behind it is accepted.
            tokio::task::yield_now().await;
        }
    };
    let serve = Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE))
        .layer(MapRequestLayer::new(whole_messages::wrap))
        .layer(InterceptorLayer::new(authenticate))
        .serve_with_incoming(routes, ReceiverStream::new(incoming));
    tokio::try_join!(accept, serve).map(drop)
}

/// The connections that have made no authenticated call yet. One too many closes the oldest, so
/// that idle ones cannot use up the descriptors.
#[derive(Clone, Default)]
struct Unauthenticated(Arc<Mutex<Evictions>>);

type Evictions = VecDeque<(SocketAddr, oneshot::Sender<()>)>;

impl Unauthenticated {
    fn lock(&self) -> MutexGuard<'_, Evictions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, peer: SocketAddr) -> oneshot::Receiver<()> {
        let (mut open, (evict, eviction)) = (self.lock(), oneshot::channel());
        open.retain(|(_, evict)| !evict.is_closed());
        if open.len() >= descriptors::for_unauthenticated(MOST_UNAUTHENTICATED)
            && let Some((_, oldest)) = open.pop_front()
        {
            oldest.send(()).ok();
        }
        open.push_back((peer, evict));
        eviction
    }

    fn remove(&self, peer: Option<SocketAddr>) {
        self.lock().retain(|&(other, _)| Some(other) != peer);
    }
}

struct Connection {
    socket: Socket,
    /// `None` once the caller has authenticated.
    eviction: Option<oneshot::Receiver<()>>,
}

impl Connection {
    fn check_eviction(&mut self, cx: &mut Context) -> io::Result<()> {
        let Some(Poll::Ready(outcome)) = self.eviction.as_mut().map(|it| Pin::new(it).poll(cx))
        else {
            return Ok(());
        };
        self.eviction = None;
        outcome.map_or(Ok(()), |()| Err(ErrorKind::ConnectionAborted.into()))
    }
}

impl Connected for Connection {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        let address = |end: fn(&TcpStream) -> _| self.socket.tcp().and_then(end).ok();
        TcpConnectInfo {
            local_addr: address(TcpStream::local_addr),
            remote_addr: address(TcpStream::peer_addr),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.check_eviction(cx)?;
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_eviction(cx)?;
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
