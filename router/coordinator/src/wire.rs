//! Converts between the Raft library's types and the ones that we send and store.

use protobuf::ProtobufEnum;
use raft::eraftpb::{ConfState, Entry, EntryType, Message, MessageType, Snapshot};
use slotwise_topology::LEVEL;
use slotwise_transport::control::{Checkpoint, LogEntry, RaftEnvelope};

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
        sender: None,
        level: Some(LEVEL),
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

/// The library keeps the data of an entry that changes the group for itself.
pub fn decree(entry: &Entry) -> &[u8] {
    if entry.entry_type == EntryType::EntryNormal { &entry.data } else { &entry.context }
}

pub fn log_entry(entry: &Entry) -> LogEntry {
    let regroups = (entry.entry_type != EntryType::EntryNormal).then_some(true);
    LogEntry { index: entry.index, term: entry.term, data: decree(entry).to_vec(), regroups }
}

pub fn entry(entry: &LogEntry) -> Entry {
    let empty = Entry { index: entry.index, term: entry.term, ..Entry::default() };
    let decree = entry.data.clone().into();
    match entry.regroups() {
        true => Entry { entry_type: EntryType::EntryConfChange, context: decree, ..empty },
        false => Entry { data: decree, ..empty },
    }
}

pub fn checkpoint(snapshot: &Snapshot) -> Checkpoint {
    let metadata = snapshot.get_metadata();
    let ConfState { voters, learners, .. } = metadata.get_conf_state().clone();
    let data = snapshot.data.to_vec();
    Checkpoint { index: metadata.index, term: metadata.term, voters, learners, data }
}

pub fn snapshot(checkpoint: &Checkpoint) -> Snapshot {
    let mut snapshot = Snapshot { data: checkpoint.data.clone().into(), ..Snapshot::default() };
    let metadata = snapshot.mut_metadata();
    (metadata.index, metadata.term) = (checkpoint.index, checkpoint.term);
    metadata.set_conf_state(group(checkpoint));
    snapshot
}

pub fn group(Checkpoint { voters, learners, .. }: &Checkpoint) -> ConfState {
    ConfState { voters: voters.clone(), learners: learners.clone(), ..ConfState::default() }
}
