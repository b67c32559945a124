//! Reading keys from a primary as they are now, together with how far its stream is.

use anyhow::{Context, Result, bail};
use slotwise_transport::client::{BlockingClient, Dialer, info_field};
use slotwise_wire::resp::{ErrorCode, Frame, encode_command};

use crate::servers::Request;
use crate::survey::Mark;
use crate::target::Target;

/// A key's value and deadline, or `None` if it does not exist.
pub type Dump = Option<(Vec<u8>, Option<i64>)>;

pub struct Copier {
    connection: BlockingClient,
    /// The source's user may lack the right to `SELECT`.
    database: u64,
    /// Redis 6 gives only the time that is left.
    knows_deadlines: bool,
}

pub struct Copies {
    pub dumps: Vec<Dump>,
    pub history: String,
    pub offset: u64,
}

impl Copier {
    pub fn connect(mark: &Mark, dialer: &Dialer) -> Result<Copier> {
        let mut connection = BlockingClient::connect(&mark.address, dialer)?;
        mark.node.iter().try_for_each(|id| connection.require_node(id))?;
        let version: Option<String> =
            info_field(&connection.ask(&["INFO", "server"])?, "redis_version");
        let major = version.and_then(|it| it.split('.').next()?.parse::<u32>().ok());
        Ok(Copier { connection, database: 0, knows_deadlines: major >= Some(7) })
    }

    /// The keys of each group share a slot. A group has no copies if its slot is leaving.
    pub fn copy(&mut self, database: u64, groups: &[&[&[u8]]]) -> Result<Vec<Option<Copies>>> {
        let source = &mut self.connection;
        if std::mem::replace(&mut self.database, database) != database {
            source.ask(&["SELECT", &database.to_string()])?;
        }
        let deadline: &[u8] = if self.knows_deadlines { b"PEXPIRETIME" } else { b"PTTL" };
        let mut requests = Vec::new();
        for keys in groups {
            let reads = keys.iter().flat_map(|&key| [[b"DUMP", key], [deadline, key]]);
            encode_command(&mut requests, &["MULTI"]);
            reads.for_each(|read| encode_command(&mut requests, &read));
            encode_command(&mut requests, &["INFO", "replication"]);
            encode_command(&mut requests, &["EXEC"]);
        }
        source.send_encoded(&requests)?;
        groups.iter().map(|keys| self.receive(keys)).collect()
    }

    fn receive(&mut self, keys: &[&[u8]]) -> Result<Option<Copies>> {
        let replies = (0..2 * keys.len() + 3).map(|_| self.connection.receive());
        let mut replies = replies.collect::<Result<Vec<_>>>()?;
        if let Some(Frame::Error(error)) = replies.iter().find(|it| matches!(it, Frame::Error(_))) {
            if ErrorCode::of(error).is_transient() {
                return Ok(None);
            }
            bail!("the source does not give the key '{}': {error}", keys[0].escape_ascii());
        }
        let Some(Frame::Array(mut replies)) = replies.pop() else { bail!("the source fails EXEC") };
        let info = replies.pop().unwrap_or(Frame::Null);
        let place = info_field(&info, "master_replid").zip(info_field(&info, "master_repl_offset"));
        let (history, offset) = place.context("the source's INFO does not say how far it is")?;
        let dumps = replies.as_chunks().0.iter().map(|[dump, time]| match self.knows_deadlines {
            true => dump_of(dump, time, &Frame::Null),
            false => dump_of(dump, &Frame::Null, time),
        });
        Ok(Some(Copies { dumps: dumps.collect::<Result<_>>()?, history, offset }))
    }
}

/// From the replies to `DUMP`, `PEXPIRETIME` and `PTTL`.
pub fn dump_of(payload: &Frame, deadline: &Frame, time_left: &Frame) -> Result<Dump> {
    let from_now = |ms: i64| if ms < 0 { ms } else { ms.saturating_add(crate::unix_ms() as i64) };
    match (payload, deadline.as_integer().or(time_left.as_integer().map(from_now))) {
        // It has gone between the two.
        (Frame::Null, _) | (Frame::Bulk(_), Some(-2)) => Ok(None),
        (Frame::Bulk(payload), Some(at)) => Ok(Some((payload.clone(), (at >= 0).then_some(at)))),
        other => bail!("the source does not give a key and its deadline: {other:?}"),
    }
}

/// What makes a key of the target the same as that of the source.
pub fn overwrite(target: &Target, route: (u64, u64), key: &[u8], dump: &Dump) -> Request {
    let name = &target.naming.key(route, key)[..];
    match dump {
        Some((payload, deadline)) => Request::restore((route.1, name), payload, *deadline, true),
        None => Request::new((route.1, name), &[b"UNLINK", name]),
    }
}
