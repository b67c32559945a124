//! Converts between the Raft library's types and the ones that we send and store.

use protobuf::ProtobufEnum;
use raft::eraftpb::{Entry, Message, MessageType, Snapshot};
use slotwise_proto::control::{Checkpoint, LogEntry, RaftEnvelope};

pub fn envelope(cluster_id: u64, message: &Message) -> RaftEnvelope {
    RaftEnvelope {
        cluster_id,
        kind: message.msg_type.value(),
        from: message.from,
        to: message.to,
        term: message.term,
        log_term: message.log_term,
        index: message.index,
        commit: message.commit,
        commit_term: message.commit_term,
        reject: message.reject,
        reject_hint: message.reject_hint,
        context: message.context.to_vec(),
        entries: message.entries.iter().map(log_entry).collect(),
        checkpoint: message.snapshot.as_ref().map(checkpoint),
    }
}

/// `None` for anything that members do not send each other: the library trusts its input.
pub fn message(envelope: RaftEnvelope) -> Option<Message> {
    use MessageType::*;
    let msg_type = MessageType::from_i32(envelope.kind)?;
    let is_between_members = matches!(
        msg_type,
        MsgAppend
            | MsgAppendResponse
            | MsgHeartbeat
            | MsgHeartbeatResponse
            | MsgRequestPreVote
            | MsgRequestPreVoteResponse
            | MsgRequestVote
            | MsgRequestVoteResponse
            | MsgSnapshot
    );
    let follows_on = |(entry, gap): (&LogEntry, u64)| {
        envelope.index.checked_add(gap) == Some(entry.index) && entry.term > 0
    };
    let is_sound = envelope.term > 0 || envelope.reject;
    if !is_between_members || !is_sound || !envelope.entries.iter().zip(1..).all(follows_on) {
        return None;
    }
    Some(Message {
        msg_type,
        from: envelope.from,
        to: envelope.to,
        term: envelope.term,
        log_term: envelope.log_term,
        index: envelope.index,
        commit: envelope.commit,
        commit_term: envelope.commit_term,
        reject: envelope.reject,
        reject_hint: envelope.reject_hint,
        context: envelope.context.into(),
        entries: envelope.entries.iter().map(entry).collect(),
        snapshot: envelope.checkpoint.as_ref().map(snapshot).into(),
        ..Message::default()
    })
}

pub fn log_entry(entry: &Entry) -> LogEntry {
    LogEntry { index: entry.index, term: entry.term, data: entry.data.to_vec() }
}

pub fn entry(entry: &LogEntry) -> Entry {
    let data = entry.data.clone().into();
    Entry { index: entry.index, term: entry.term, data, ..Entry::default() }
}

pub fn checkpoint(snapshot: &Snapshot) -> Checkpoint {
    let metadata = snapshot.get_metadata();
    let voters = metadata.get_conf_state().voters.clone();
    Checkpoint { index: metadata.index, term: metadata.term, voters, data: snapshot.data.to_vec() }
}

pub fn snapshot(checkpoint: &Checkpoint) -> Snapshot {
    let mut snapshot = Snapshot { data: checkpoint.data.clone().into(), ..Snapshot::default() };
    let metadata = snapshot.mut_metadata();
    (metadata.index, metadata.term) = (checkpoint.index, checkpoint.term);
    metadata.mut_conf_state().voters.clone_from(&checkpoint.voters);
    snapshot
}
