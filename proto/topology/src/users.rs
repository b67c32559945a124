//! The users that hold on every node.

use std::collections::BTreeSet;
use std::sync::Arc;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, message, skip_field, uint64};
use prost::{DecodeError, Message};

use super::change::{Notice, invalid};
use super::control::ListEdit;
use super::{Refusal, Topology, User};

/// Every whole topology carries them.
const MOST_BYTES: usize = 1 << 20;

/// The fields of the message `Users`.
const VERSION: u32 = 1;
const USERS: u32 = 2;

/// The message of that name. It is not generated, so that the copies and revisions of a topology
/// can share their users, and need neither copy nor compare their rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Users {
    pub version: u64,
    list: Arc<Vec<Arc<User>>>,
    /// The encoded length of `list`.
    bytes: usize,
}

impl Users {
    pub fn new(version: u64, users: impl IntoIterator<Item = User>) -> Users {
        let mut all = Users { version, ..Users::default() };
        users.into_iter().for_each(|user| all.push(Arc::new(user)));
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &User> {
        self.list.iter().map(Arc::as_ref)
    }

    /// Those whose names have other rules than in `earlier`, or had none.
    pub fn changed_since<'a>(&'a self, earlier: &'a Users) -> impl Iterator<Item = &'a User> {
        let (edit, new) = earlier.difference(self);
        // A name may be listed twice, so dropping one entry can bring another into force.
        let dropped = edit.iter().flat_map(|edit| &edit.dropped);
        let dropped = dropped.map(|&index| &earlier.list[index as usize]);
        let names: BTreeSet<_> = dropped.chain(&*new.list).map(|user| user.name.clone()).collect();
        self.iter().filter(move |user| names.contains(&user.name))
    }

    pub(super) fn difference(&self, newer: &Users) -> (Option<ListEdit>, Users) {
        let mut entries = Users { version: newer.version, ..Users::default() };
        if Arc::ptr_eq(&self.list, &newer.list) {
            return (None, entries);
        }
        let (edit, users) = ListEdit::between(&self.list, &newer.list, |a, b| a.name == b.name);
        users.into_iter().for_each(|user| entries.push(user));
        (edit, entries)
    }

    pub(super) fn patched(&self, edit: Option<ListEdit>, entries: Users) -> Option<Users> {
        let (edit, version) = (edit.unwrap_or_default(), entries.version);
        if edit == ListEdit::default() && entries.list.is_empty() {
            return Some(Users { version, ..self.clone() });
        }
        let list = edit.apply(&self.list, entries.list.to_vec())?;
        let gone = edit.dropped.iter().chain(&edit.replaced);
        let freed: usize = gone.map(|&index| length_of(&self.list[index as usize])).sum();
        Some(Users { version, list: Arc::new(list), bytes: self.bytes - freed + entries.bytes })
    }

    fn push(&mut self, user: Arc<User>) {
        self.bytes += length_of(&user);
        Arc::make_mut(&mut self.list).push(user);
    }

    /// They go to the end of the list, in place of any of the same names.
    fn set(&mut self, users: &Users) {
        let names: BTreeSet<_> = users.iter().map(|user| &user.name).collect();
        let old = Arc::make_mut(&mut self.list).extract_if(.., |old| names.contains(&old.name));
        self.bytes -= old.map(|old| length_of(&old)).sum::<usize>();
        users.list.iter().for_each(|user| self.push(Arc::clone(user)));
    }
}

fn length_of(user: &User) -> usize {
    message::encoded_len(USERS, user)
}

impl Message for Users {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        uint64::encode(VERSION, &self.version, buffer);
        self.iter().for_each(|user| message::encode(USERS, user, buffer));
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match field {
            VERSION => uint64::merge(wire_type, &mut self.version, buffer, context),
            USERS => {
                let mut user = User::default();
                message::merge(wire_type, &mut user, buffer, context)?;
                self.push(Arc::new(user));
                Ok(())
            }
            _ => skip_field(wire_type, field, buffer, context),
        }
    }

    fn encoded_len(&self) -> usize {
        uint64::encoded_len(VERSION, &self.version) + self.bytes
    }

    fn clear(&mut self) {
        *self = Users::default();
    }
}

impl Topology {
    pub(super) fn set_users(&mut self, change: &Users) -> Result<Notice, Refusal> {
        let mut all = self.users.clone().unwrap_or_default();
        if change.list.iter().all(|user| all.list.contains(user)) {
            return Ok(None);
        }
        if change.version != all.version {
            return Err(Refusal::Outdated);
        }
        all.set(change);
        all.version += 1;
        if all.encoded_len() > MOST_BYTES {
            return invalid("the rules of a cluster's users may take 1 MB in all");
        }
        self.users = Some(all);
        let names: Vec<_> =
            change.iter().map(|user| user.name.escape_ascii().to_string()).collect();
        Ok(Some(("users", format!("these users were changed: {}", names.join(", ")))))
    }
}
