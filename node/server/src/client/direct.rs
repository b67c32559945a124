//! Serving clients while a busy script keeps the runtime from turning. Tokio's view of the sockets
//! is stale then, so they are read and written directly.

use super::{Client, Closing, Kind};
use crate::node::Node;

impl Node {
    /// Accepts whoever is waiting, and gives each idle client one turn.
    pub fn poll_clients_directly(&mut self) {
        for listener in self.clients.listeners.clone() {
            let waiting = std::iter::from_fn(|| listener.accept_now().ok());
            waiting.take(64).for_each(|socket| self.add_connection(socket));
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
        if client.is_runnable()
            && let Some(socket) = &mut client.socket
            && let Ok(len @ 1..) = socket.read_now(&mut buffer)
        {
            self.stats.input_bytes += len as u64;
            self.run_input(client, &buffer[..len]);
            client.waker.wake_by_ref();
        }
        if client.unsent() > 0
            && client.closing != Closing::Now
            && self.may_reply(client)
            && let Some(socket) = &mut client.socket
            && let Ok(len) = socket.write_now(&client.reply.bytes[client.sent..])
        {
            client.reply.bytes.drain(..std::mem::take(&mut client.sent) + len);
            self.stats.output_bytes += len as u64;
        }
    }
}
