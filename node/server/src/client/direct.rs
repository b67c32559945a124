//! Serving clients while a busy script keeps the runtime from turning. Tokio's view of the sockets
//! is stale then, so they are read and written directly.

use std::io::Read;

use socket2::SockRef;
use tokio::net::TcpStream;

use super::{Client, Closing, Kind};
use crate::node::Node;

impl Node {
    /// Accepts whoever is waiting, and gives each idle client one turn.
    pub fn poll_clients_directly(&mut self) {
        for listener in self.clients.listeners.clone() {
            let waiting = std::iter::from_fn(|| SockRef::from(&*listener).accept().ok());
            for (socket, _) in waiting.take(64) {
                let adopted =
                    socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket.into()));
                adopted.into_iter().for_each(|socket| self.add_connection(socket));
            }
        }
        self.publish_journal();
        let normal = self.clients.iter().filter(|client| client.kind == Kind::Normal);
        for id in normal.map(|client| client.id).collect::<Vec<_>>() {
            let Some(mut client) = self.clients.check_out(id) else { continue };
            self.take_direct_turn(&mut client);
            self.clients.check_in(client);
        }
    }

    /// A failed or closed socket is left for the connection's own task to find.
    fn take_direct_turn(&mut self, client: &mut Client) {
        let mut buffer = [0; 4096];
        if let Some(socket) = client.socket.as_ref().filter(|_| client.is_runnable())
            && let Ok(len @ 1..) = (&*SockRef::from(socket)).read(&mut buffer)
        {
            self.stats.input_bytes += len as u64;
            self.run_input(client, &buffer[..len]);
            client.waker.wake_by_ref();
        }
        if client.unsent() > 0
            && client.closing != Closing::Now
            && self.may_reply(client)
            && let Some(socket) = &client.socket
            && let Ok(len) = SockRef::from(socket).send(&client.reply.bytes[client.sent..])
        {
            client.reply.bytes.drain(..std::mem::take(&mut client.sent) + len);
            self.stats.output_bytes += len as u64;
        }
    }
}
