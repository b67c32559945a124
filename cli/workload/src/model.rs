//! One group's keys on the unclustered node, which can be set to any state that they have had.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_wire::resp::Frame;

use crate::contents::{self, Normalizer};
use crate::environment::{Connection, Environment};
use crate::judge::{Oracle, State, Value};
use crate::keys::{Key, KeySet, Names};
use crate::request::{Command, Form, Request, command};

/// Clocks count whole milliseconds, and a key lives through the one of its deadline.
pub const LAPSE_MARGIN: Duration = Duration::from_millis(2);

pub struct Model<E: Environment> {
    environment: Rc<E>,
    connection: E::Connection,
    names: Names,
    normalizer: Normalizer,
    /// What the node holds now.
    state: State,
}

impl<E: Environment> Model<E> {
    pub async fn new(
        environment: Rc<E>,
        names: Names,
        normalizer: Normalizer,
    ) -> anyhow::Result<Self> {
        let connection = environment.connect_to_model().await.context("cannot reach the model")?;
        let mut model =
            Model { environment, connection, names, normalizer, state: State::default() };
        model.capture(KeySet::ALL).await?;
        Ok(model)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    async fn exchange(&mut self, commands: &[Command]) -> anyhow::Result<Vec<Frame>> {
        self.connection.exchange(commands).await.context("the model does not answer")
    }

    async fn restore(&mut self, state: &State) -> anyhow::Result<()> {
        let is_stale = |&key: &Key| !Rc::ptr_eq(&self.state[key as usize], &state[key as usize]);
        let restore = |key: Key| {
            let (name, Value { dump, deadline, .. }) = (self.names.of(key), &*state[key as usize]);
            let Some(dump) = dump else { return vec!["DEL".into(), name.into()] };
            let deadline = deadline.unwrap_or(0).to_string();
            let words = [b"RESTORE", name, deadline.as_bytes(), dump, b"REPLACE", b"ABSTTL"];
            words.map(Vec::from).into()
        };
        let commands = Vec::from_iter(Key::ALL.into_iter().filter(is_stale).map(restore));
        if !commands.is_empty() {
            for reply in self.exchange(&commands).await? {
                ensure!(!matches!(reply, Frame::Error(_)), "the model cannot go back: {reply:?}");
            }
        }
        self.state = state.clone();
        Ok(())
    }

    async fn capture(&mut self, keys: KeySet) -> anyhow::Result<()> {
        let reads = Vec::from_iter(keys.iter().map(|key| contents::reads(&self.names, key)));
        let dumps = keys.iter().map(|key| vec!["DUMP".into(), self.names.of(key).into()]);
        let commands = Vec::from_iter(dumps.chain(reads.iter().flatten().cloned()));
        let mut dumps = self.exchange(&commands).await?;
        let mut replies = dumps.split_off(reads.len()).into_iter().peekable();
        for ((key, reads), dump) in keys.iter().zip(reads).zip(dumps) {
            let deadline = replies.peek().and_then(Frame::as_integer).filter(|&at| at > 0);
            let contents = self.normalizer.contents(&reads, replies.by_ref());
            let dump = dump.as_bytes().map(Vec::from);
            if contents != self.state[key as usize].contents {
                self.state[key as usize] = Rc::new(Value { contents, dump, deadline });
            }
        }
        Ok(())
    }
}

impl<E: Environment> Oracle for Model<E> {
    async fn run(&mut self, state: &State, request: &Request) -> anyhow::Result<(Frame, State)> {
        self.restore(state).await?;
        // Within a transaction, a blocking command answers at once.
        let commands = [vec![command("MULTI")], request.on_the_wire(), vec![command("EXEC")]];
        let reply = match self.exchange(&commands.concat()).await?.pop() {
            Some(all @ Frame::Array(_)) if request.form == Form::Transaction => all,
            Some(Frame::Array(mut only)) if only.len() == 1 => only.remove(0),
            other => bail!("the model refuses a request: {other:?}"),
        };
        if let Some(lapse) = request.lapse {
            self.environment.sleep(lapse + LAPSE_MARGIN).await;
        }
        self.capture(request.touches).await?;
        Ok((self.normalizer.answer(request, reply), self.state.clone()))
    }
}
