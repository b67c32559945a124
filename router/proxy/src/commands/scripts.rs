//! The commands that bring, name or drop [scripts](crate::scripts).

use slotwise_wire::command::CommandId;

use super::handling::Reach;
use super::{Outcome, Request, merge};
use crate::call::Call;
use crate::client::Session;

impl Session<'_> {
    /// Remembers the script that a request brings. True if it names one instead.
    pub(super) fn note_script(&mut self, Request { spec, argv, .. }: Request) -> bool {
        match spec.id {
            CommandId::Eval | CommandId::EvalRo => self.router.scripts.remember(argv[1]),
            CommandId::ScriptLoad => self.router.scripts.remember(argv[2]),
            CommandId::Evalsha | CommandId::EvalshaRo | CommandId::ScriptExists => return true,
            _ => {}
        }
        false
    }
}

/// EVAL and EVALSHA, and their read-only forms
pub fn eval(session: &mut Session, request: Request) -> Outcome {
    let call = Call { names_scripts: session.note_script(request), ..session.keyed_call(request)? };
    Ok(session.forward_restoring_names(request, call))
}

/// SCRIPT EXISTS sha1...
pub fn exists(session: &mut Session, request: Request) -> Outcome {
    let calls = session.calls_to(Reach::Shards, request);
    let calls = calls.into_iter().map(|call| Call { names_scripts: true, ..call });
    Ok(session.gather(calls, |session, replies| merge::least(&mut session.client.reply, replies)))
}

/// SCRIPT FLUSH [ASYNC | SYNC]
pub fn flush(session: &mut Session, request: Request) -> Outcome {
    Ok(session.gather(session.calls_to(Reach::Shards, request), |session, replies| {
        if !merge::has_failed(&mut session.client.reply, replies) {
            session.router.scripts.flush();
            session.client.reply.ok();
        }
    }))
}
