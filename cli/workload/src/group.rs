//! Five keys, the two clients that use them, and the check that follows each operation.

use std::collections::VecDeque;
use std::fmt::Write;
use std::rc::Rc;

use anyhow::{bail, ensure};
use fastrand::Rng;
use futures_util::future::join;
use slotwise_wire::resp::Frame;

use crate::client::{Client, Style};
use crate::contents::{self, Brief, Contents, Normalizer};
use crate::environment::{Environment, Failover};
use crate::generator::{Generator, Operation};
use crate::judge::{History, Observation, Oracle, State, explain};
use crate::keys::{Key, KeySet, Names};
use crate::model::{LAPSE_MARGIN, Model};
use crate::request::{Attempt, Command, Form, Outcome, Request};
use crate::tally::Tally;
use crate::workload::Plan;

/// A failure is reported with this many requests before it.
const REMEMBERED_ATTEMPTS: usize = 8;

pub struct Group<E: Environment> {
    environment: Rc<E>,
    plan: Rc<Plan>,
    names: Names,
    normalizer: Normalizer,
    /// For all the keys of the first slot, and for the key of the other.
    reads: [Vec<Command>; 2],
    generator: Generator,
    client: Client<E>,
    /// Pushes to what the first waits for, and changes what it watches.
    second_client: Client<E>,
    model: Model<E>,
    history: History,
    recent: VecDeque<Attempt>,
    tally: Tally,
}

impl<E: Environment> Group<E> {
    pub async fn new(
        environment: Rc<E>,
        plan: Rc<Plan>,
        names: Names,
        normalizer: Normalizer,
        style: Style,
        mut random: Rng,
    ) -> anyhow::Result<Self> {
        let entries = match (style, &plan.router) {
            (Style::Routed, Some(router)) => vec![router.clone()],
            _ => plan.nodes.clone(),
        };
        let [client, second_client] = [random.fork(), random.fork()].map(|random| {
            Client::new(environment.clone(), names.database, style, random, entries.clone())
        });
        let large = (random.u8(..3) == 0).then_some(plan.large_value);
        let model = Model::new(environment.clone(), names.clone(), normalizer).await?;
        let slots = [Key::First, Key::Remote].map(|key| names.slot(key));
        let reads = [KeySet::HOME, KeySet::REMOTE]
            .map(|keys| keys.iter().flat_map(|key| contents::reads(&names, key)).collect());
        Ok(Group {
            reads,
            generator: Generator::new(random, names.clone(), large, plan.longest_wait),
            history: History::new(slots, model.state().clone()),
            recent: VecDeque::new(),
            tally: Tally::default(),
            environment,
            plan,
            names,
            normalizer,
            client,
            second_client,
            model,
        })
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    /// What the model says that the keys hold.
    pub fn state(&self) -> &State {
        self.history.current()
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn disconnect(&mut self) {
        self.client.disconnect();
        self.second_client.disconnect();
    }

    /// Carries out one operation, and judges it.
    pub async fn step(&mut self) -> anyhow::Result<()> {
        let size = |key: Key| self.state()[key as usize].dump.as_ref().map_or(0, Vec::len);
        let operation = match Key::ALL.into_iter().find(|&it| size(it) > 2 * self.plan.large_value)
        {
            Some(oversized) => self.generator.deletion(oversized),
            None => self.generator.next(),
        };
        let mut attempts = self.carry_out(operation).await?;
        for attempt in &mut attempts {
            self.interpret(attempt)?;
            self.tally.count(attempt, self.is_routed());
        }
        self.check(&attempts).await?;
        self.recent.extend(attempts);
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED_ATTEMPTS));
        Ok(())
    }

    /// Reads the keys, and fails unless the model can explain them and these attempts.
    pub async fn check(&mut self, attempts: &[Attempt]) -> anyhow::Result<()> {
        loop {
            let (safe, start) = (self.environment.safe_until(), self.environment.now());
            let found = self.read_back().await;
            let span = start..self.environment.now();
            let mut failovers = Vec::new();
            let mut explanation = None;
            // Asking about failovers is slow, and seldom needed.
            for asks in [false, true] {
                if asks {
                    failovers = self.environment.failovers().await;
                    failovers.retain(|failover| self.history.is_affected_by(failover));
                }
                let attempts = &self.as_the_nodes_saw(attempts, &failovers);
                let observation = Observation { attempts, found: &found, span: span.clone() };
                explanation =
                    explain(&mut self.model, &self.history, &observation, &failovers).await?;
                if explanation.is_some() {
                    break;
                }
            }
            if let Some(explanation) = explanation {
                self.tally.allowed_losses += u64::from(explanation.has_loss);
                self.history = explanation.history;
                self.history.forget_before(safe);
                return Ok(());
            }
            let torn = self.history.torn_key(&found);
            if let Some(key) = torn.filter(|_| failovers.iter().any(|it| it.tears_values)) {
                // The model cannot be given such a value, but knows the key as missing.
                let name = self.names.of(key);
                self.client.insist(name, &[vec!["DEL".into(), name.into()]]).await;
                continue;
            }
            // A reading that met a failover may be part old and part new.
            if !failovers.iter().any(|failover| (start..=span.end).contains(&failover.at)) {
                bail!(self.complaint(attempts, &found, &failovers).await?);
            }
        }
    }

    fn is_routed(&self) -> bool {
        self.client.style() == Style::Routed
    }

    async fn carry_out(&mut self, operation: Operation) -> anyhow::Result<Vec<Attempt>> {
        let Group { environment, client, second_client, .. } = self;
        let environment = &**environment;
        Ok(match operation {
            Operation::Single { request, confirms } => {
                let mut attempt = attempt(environment, client, request).await;
                if confirms && matches!(attempt.outcome, Outcome::Answered(_)) {
                    attempt.is_confirmed = client.confirm(self.plan.replicas).await;
                }
                vec![attempt]
            }
            Operation::Expiry([first, second]) => vec![
                attempt(environment, client, first).await,
                attempt(environment, client, second).await,
            ],
            Operation::Blocking { setup, waiter, pusher, delay } => {
                let setup = attempt(environment, client, setup).await;
                let push = async {
                    environment.sleep(delay).await;
                    attempt(environment, second_client, pusher).await
                };
                let (waiter, pusher) = join(attempt(environment, client, waiter), push).await;
                vec![setup, waiter, pusher]
            }
            Operation::Watch { intrusion, transaction } => {
                self.watch(intrusion, transaction).await?
            }
        })
    }

    async fn watch(
        &mut self,
        intrusion: Option<Request>,
        request: Request,
    ) -> anyhow::Result<Vec<Attempt>> {
        let (environment, mut attempts) = (&*self.environment, Vec::new());
        let Some(target) = self.client.watch(self.names.of(Key::Counter)).await else {
            return Ok(attempts);
        };
        if let Some(intrusion) = intrusion {
            attempts.push(attempt(environment, &mut self.second_client, intrusion).await);
        }
        let start = environment.now();
        let outcome = self.client.commit(&target, &request).await;
        let commit =
            Attempt { request, outcome, span: start..environment.now(), is_confirmed: false };
        if let [intrusion @ Attempt { outcome: Outcome::Answered(Frame::Integer(_)), .. }] =
            &attempts[..]
            && matches!(commit.outcome, Outcome::Answered(_))
        {
            let may_have_lost_it = |failover: &Failover| failover.at >= intrusion.span.start;
            ensure!(
                environment.failovers().await.iter().any(may_have_lost_it),
                "WATCH missed a write:\n  {intrusion}\n  {commit}"
            );
        }
        attempts.push(commit);
        Ok(attempts)
    }

    /// Brings a reply into the form that is compared, and fails on a refusal that is never right.
    fn interpret(&self, attempt: &mut Attempt) -> anyhow::Result<()> {
        let spans_slots =
            attempt.request.touches.spans_slots() && self.names.database.home.is_none();
        attempt.outcome = match std::mem::replace(&mut attempt.outcome, Outcome::InDoubt) {
            Outcome::Answered(Frame::Error(error))
                if spans_slots && error.starts_with("ERR Script attempted to access") =>
            {
                Outcome::Refused(error)
            }
            Outcome::Answered(reply) => {
                Outcome::Answered(self.normalizer.answer(&attempt.request, reply))
            }
            other => other,
        };
        let Outcome::Refused(reason) = &attempt.outcome else { return Ok(()) };
        match reason.split(' ').next() {
            Some("OOM") if !self.plan.may_fill_memory => bail!("OOM below maxmemory: {attempt}"),
            Some("CROSSSLOT") if !spans_slots => bail!("CROSSSLOT within one slot: {attempt}"),
            Some("MOVED" | "ASK" | "TRYAGAIN") if self.is_routed() => {
                bail!("the router passed a redirection on: {attempt}")
            }
            Some("ERR") if !spans_slots => bail!("a command was not queued: {attempt}"),
            _ => Ok(()),
        }
    }

    /// The router splits some commands by slot, and repeats a blocked one after a failover.
    fn as_the_nodes_saw(&self, attempts: &[Attempt], failovers: &[Failover]) -> Vec<Attempt> {
        let mut seen = Vec::new();
        for attempt in attempts {
            let request = &attempt.request;
            let in_doubt =
                |request| Attempt { request, outcome: Outcome::InDoubt, ..attempt.clone() };
            let met_failover = failovers.iter().any(|failover| failover.at >= attempt.span.start);
            let words_per_key = match &request.commands[0][0][..] {
                _ if !self.is_routed() || request.is_compound() => None,
                _ if request.form == Form::Blocking && met_failover => {
                    seen.push(in_doubt(request.clone()));
                    None
                }
                _ if matches!(attempt.outcome, Outcome::Answered(_)) => None,
                b"MSET" => Some(2),
                b"DEL" | b"UNLINK" => Some(1),
                _ => None,
            };
            let Some(width) = words_per_key.filter(|_| request.touches.spans_slots()) else {
                seen.push(attempt.clone());
                continue;
            };
            let (name, operands) = request.commands[0].split_at(1);
            let part =
                |words| Request { commands: vec![[name, words].concat()], ..request.clone() };
            seen.extend(operands.chunks(width).map(part).map(in_doubt));
        }
        seen
    }

    async fn read_back(&mut self) -> Vec<Contents> {
        let (mut found, Group { names, client, normalizer, reads, .. }) = (Vec::new(), self);
        for (key, reads) in [Key::First, Key::Remote].into_iter().zip(reads) {
            let mut replies = client.insist(names.of(key), reads).await.into_iter();
            let of_each_key = reads.chunk_by(|_, next| !contents::is_first_read(next));
            found.extend(of_each_key.map(|reads| normalizer.contents(reads, replies.by_ref())));
        }
        found
    }

    async fn complaint(
        &mut self,
        attempts: &[Attempt],
        found: &[Contents],
        failovers: &[Failover],
    ) -> anyhow::Result<String> {
        let (prefix, style) = (&self.names.prefix, self.client.style());
        let [home, remote] = [Key::First, Key::Remote].map(|key| self.names.slot(key));
        let mut text = format!(
            "the keys {prefix}* of slots {home} and {remote} in database {} differ from the model \
             ({style:?} client)",
            self.names.database.number
        );
        self.recent.iter().try_for_each(|attempt| write!(text, "\n  earlier: {attempt}"))?;
        let mut state = self.state().clone();
        for attempt in attempts {
            write!(text, "\n  now: {attempt}")?;
            if !matches!(attempt.outcome, Outcome::Refused(_)) {
                let reply;
                (reply, state) = self.model.run(&state, &attempt.request).await?;
                write!(text, "\n    the model answers {}", Brief(&reply))?;
            }
        }
        for ((key, value), found) in Key::ALL.into_iter().zip(&state).zip(found) {
            if value.contents != *found {
                let name = self.names.of(key).escape_ascii();
                let (found, expected) = (Brief(&found[..]), Brief(&value.contents[..]));
                write!(text, "\n  {name} holds {found}\n    the model has {expected}")?;
            }
        }
        for Failover { at, loss, .. } in failovers.iter().rev().take(3) {
            write!(text, "\n  the failover at {at:.3?} may lose {loss:.3?}")?;
        }
        Ok(text)
    }
}

async fn attempt<E: Environment>(
    environment: &E,
    client: &mut Client<E>,
    request: Request,
) -> Attempt {
    let start = environment.now();
    let outcome = client.perform(&request).await;
    let span = start..environment.now();
    if let Some(lapse) = request.lapse {
        environment.sleep(lapse + LAPSE_MARGIN).await;
    }
    Attempt { request, outcome, span, is_confirmed: false }
}
