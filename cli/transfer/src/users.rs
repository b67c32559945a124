//! Bringing ACL users along.

use anyhow::Result;
use slotwise_wire::resp::{Frame, split_words};

use crate::progress::Progress;
use crate::servers::Servers;
use crate::target::Target;

/// As `ACL LIST` shows them, with passwords hashed.
pub fn list(servers: &mut Servers, progress: &Progress) -> Result<Vec<String>> {
    let reply = servers.call_any(0, &["ACL", "LIST"])?;
    if let Frame::Error(error) = &reply {
        progress.remark(format!("the users are left out, since ACL LIST fails: {error}"));
    }
    Ok(reply.as_array().into_iter().flatten().filter_map(Frame::as_str).map(Into::into).collect())
}

/// Creates those that the target lacks. Its own stay as they are, so nobody is locked out.
pub fn bring(users: &[String], target: &mut Target, progress: &Progress) -> Result<()> {
    let name_of = |line: &str| line.split(' ').nth(1).unwrap_or_default().to_owned();
    let others = Vec::from_iter(users.iter().filter(|line| name_of(line) != "default"));
    if others.is_empty() {
        return Ok(());
    }
    let own = list(&mut target.servers, progress)?;
    for line in others.into_iter().filter(|line| !own.contains(line)) {
        let name = name_of(line).escape_debug().to_string();
        if own.iter().any(|it| name_of(it) == name_of(line)) {
            progress.remark(format!("the target has a user {name} with other rules, and keeps it"));
            continue;
        }
        let words = split_words(line.as_bytes()).unwrap_or_default();
        let command =
            [&b"ACL"[..], b"SETUSER"].into_iter().chain(words.iter().skip(1).map(Vec::as_slice));
        progress.remark(match target.broadcast(&Vec::from_iter(command)) {
            Ok(()) => format!("created the user {name}"),
            Err(error) => format!("the user {name} is left out: {error:#}"),
        });
    }
    Ok(())
}
