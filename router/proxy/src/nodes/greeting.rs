//! The start of a connection to a node: logging in, and making sure of who has answered.

use std::fmt;

use slotwise_topology::{Address, NodeId};
use slotwise_transport::net::{self, Socket};
use slotwise_transport::security;
use slotwise_wire::resp::ErrorCode;
use slotwise_wire::resp::routed::NODE_FIELD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::buffer::READ_SIZE;
use crate::call::encode;
use crate::frames::{Scanner, elements, integer, is_error, text};

/// What a server outside any cluster says to a router.
const NOT_A_MEMBER: &[u8] = b"-ERR Syntax error in HELLO option 'ROUTED'";

pub enum Fault {
    /// Nothing was sent.
    Unreachable,
    /// Nothing was sent, as another server has the node's address.
    Misaddressed,
    /// Nothing was sent, as the node answered our greeting with this error.
    Denied(Vec<u8>),
    Closed,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fault::Unreachable => f.write_str("the node cannot be reached"),
            Fault::Misaddressed => f.write_str("another server answers at the node's address"),
            Fault::Denied(error) => error.trim_ascii_end().escape_ascii().fmt(f),
            Fault::Closed => f.write_str("it was closed"),
        }
    }
}

pub struct Greeting {
    /// One for each password to try.
    pub hellos: Vec<Vec<u8>>,
    /// Each must succeed before the next is sent.
    pub settings: Vec<Vec<u8>>,
}

impl Greeting {
    /// Gives a socket that has logged in, and its `CLIENT ID` on the node.
    pub async fn deliver(self, address: Address, node: NodeId) -> Result<(Socket, i64), Fault> {
        let connecting = net::connect(&address.host, address.port as u16);
        let mut socket = connecting.await.or(Err(Fault::Unreachable))?;
        let mut reply = self.log_in(&mut socket).await?;
        let is_meant = |id: &[u8]| id == node.to_string().as_bytes();
        match field(&reply, NODE_FIELD).and_then(text) {
            Some(id) if is_meant(id) => {}
            Some(_) => return Err(Fault::Misaddressed),
            None if reply.starts_with(NOT_A_MEMBER) => return Err(Fault::Misaddressed),
            // Version 0.1 does not name itself, and a stranger may not know the client's user.
            None if !is_error(&reply) || is_wrong_password(&reply) => {
                if ask_id(&mut socket).await?.is_some_and(|id| !is_meant(&id)) {
                    return Err(Fault::Misaddressed);
                }
                accepted(reply)?;
                // The connection must have the client's rights again.
                reply = self.log_in(&mut socket).await?;
            }
            None => {}
        }
        let client_id = field(&reply, "id").and_then(integer).unwrap_or(0);
        accepted(reply)?;
        for setting in &self.settings {
            accepted(exchange(&mut socket, setting).await?)?;
        }
        Ok((socket, client_id))
    }

    async fn log_in(&self, socket: &mut Socket) -> Result<Vec<u8>, Fault> {
        let mut reply = Vec::new();
        for hello in &self.hellos {
            reply = exchange(socket, hello).await?;
            if !is_wrong_password(&reply) {
                break;
            }
        }
        Ok(reply)
    }
}

/// Asks with the rights of the cluster secret, if this router has it. `None` if the node won't say.
async fn ask_id(socket: &mut Socket) -> Result<Option<Vec<u8>>, Fault> {
    let security = security::current();
    if let Some(login) = security.login().filter(|_| security.secret.is_some()) {
        exchange(socket, &encode(&login)).await?;
    }
    let reply = exchange(socket, &encode(&["CLUSTER", "MYID"])).await?;
    Ok(text(&reply).map(Vec::from))
}

fn is_wrong_password(reply: &[u8]) -> bool {
    ErrorCode::of_reply(reply) == Some(ErrorCode::WrongPass)
}

/// Of the reply to `HELLO`.
fn field<'a>(reply: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let fields = Some(reply).filter(|reply| !is_error(reply)).map(elements)?;
    fields.skip_while(|it| text(it) != Some(name.as_bytes())).nth(1)
}

fn accepted(reply: Vec<u8>) -> Result<Vec<u8>, Fault> {
    if is_error(&reply) { Err(Fault::Denied(reply)) } else { Ok(reply) }
}

async fn exchange(socket: &mut Socket, request: &[u8]) -> Result<Vec<u8>, Fault> {
    socket.write_all(request).await.or(Err(Fault::Unreachable))?;
    let (mut reply, mut scanner) = (Vec::with_capacity(256), Scanner::default());
    while scanner.reply_len(&reply).or(Err(Fault::Unreachable))?.is_none() {
        if !matches!(socket.read_buf(&mut reply).await, Ok(1..)) || reply.len() > READ_SIZE {
            return Err(Fault::Unreachable);
        }
    }
    Ok(reply)
}
