//! Connecting to a name that may have several addresses, of which some may be of no use.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// How long an address may be silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(20);

/// Resolves the name afresh. The error is a refusal if some address refuses and all others fail.
pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    first_to_accept(lookup_host((host, port)).await?.collect()).await
}

pub async fn first_to_accept(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if let [only] = addresses[..] {
        return TcpStream::connect(only).await;
    }
    let (mut untried, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let outcome = match untried.len() {
            0 => Ok(attempts.join_next().await),
            _ => timeout(HEAD_START, attempts.join_next()).await,
        };
        match outcome {
            Err(_still_silent) => {}
            Ok(None) => return Err(failure),
            Ok(Some(attempt)) => match attempt? {
                Ok(tcp) => return Ok(tcp),
                Err(_) if failure.kind() == ErrorKind::ConnectionRefused => {}
                Err(error) => failure = error,
            },
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use socket2::{Domain, Socket, Type};

    use super::*;

    /// With a backlog it listens, and otherwise it refuses.
    fn port(backlog: Option<i32>) -> (Socket, SocketAddr) {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        backlog.into_iter().for_each(|backlog| socket.listen(backlog).unwrap());
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        (socket, address)
    }

    #[tokio::test]
    async fn an_unusable_address_hides_neither_a_server_nor_a_refusal() {
        let [(_a, open), (_b, closed), (_c, silent)] = [Some(8), None, Some(0)].map(port);
        let _fills_its_backlog = TcpStream::connect(silent).await.unwrap();
        // Without an interface, the kernel turns this down before it sends anything.
        let unusable = "[fe80::1]:1".parse().unwrap();
        let outcome = async |addresses: &[SocketAddr], patience| {
            let tcp = timeout(patience, first_to_accept(addresses.into())).await.ok()?;
            Some(tcp.and_then(|tcp| tcp.peer_addr()).map_err(|error| error.kind()))
        };
        let (long, refused) = (Duration::from_secs(30), Some(Err(ErrorKind::ConnectionRefused)));
        assert_eq!(outcome(&[unusable, silent, closed, open], long).await, Some(Ok(open)));
        assert_eq!(outcome(&[closed, unusable], long).await, refused);
        assert_eq!(outcome(&[unusable, closed], long).await, refused);
        assert_ne!(outcome(&[unusable, unusable], long).await, refused);
        assert_eq!(outcome(&[closed, silent], HEAD_START * 5).await, None);
    }
}
