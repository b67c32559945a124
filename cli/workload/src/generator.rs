//! Makes one group's operations from a seed.

use std::time::Duration;

use fastrand::Rng;

use crate::contents::{DEADLINE_STEP, FAR_FUTURE_MS};
use crate::keys::{Key, KeySet, Names};
use crate::request::{Command, Form, Request};
use crate::templates::{self, ANY_FAMILY, MEMBERS, Templates};

const LAPSE: Duration = Duration::from_millis(3);
/// The length of each member of a large collection.
const MEMBER_LEN: usize = 128;

pub enum Operation {
    /// With `confirms`, `WAIT` follows.
    Single { request: Request, confirms: bool },
    /// The second comes just after a deadline that the first has set.
    Expiry([Request; 2]),
    /// Another client may send `intrusion` between the `WATCH` of the counter and the transaction.
    Watch { intrusion: Option<Request>, transaction: Request },
    /// Another client sends `pusher` once `waiter` has waited for `delay`.
    Blocking { setup: Request, waiter: Request, pusher: Request, delay: Duration },
}

pub struct Generator {
    random: Rng,
    names: Names,
    /// The size of a large value, if this group has any.
    large: Option<usize>,
    longest_wait: Duration,
    /// What `$a` and `$b` stand for in this operation.
    operands: [Key; 2],
    timeout: Duration,
    values: u64,
    stream_ids: u64,
}

impl Generator {
    pub fn new(random: Rng, names: Names, large: Option<usize>, longest_wait: Duration) -> Self {
        let (operands, timeout) = ([Key::First, Key::Second], longest_wait);
        Generator {
            random,
            names,
            large,
            longest_wait,
            operands,
            timeout,
            values: 0,
            stream_ids: 0,
        }
    }

    pub fn next(&mut self) -> Operation {
        self.operands = match self.random.u8(..8) {
            0 => [Key::First, Key::Remote],
            1 => [Key::Remote, Key::First],
            2..5 => [Key::Second, Key::First],
            _ => [Key::First, Key::Second],
        };
        match self.random.u8(..20) {
            0..2 => self.expiry(),
            2 => self.watch(),
            3..6 if !self.family().blocking.is_empty() => self.blocking(),
            _ => Operation::Single {
                request: self.any_request(),
                confirms: self.random.u8(..8) == 0,
            },
        }
    }

    pub fn deletion(&mut self, key: Key) -> Operation {
        self.operands[0] = key;
        Operation::Single { request: self.request(Form::Plain, &["DEL $a"]), confirms: false }
    }

    fn family(&self) -> &'static Templates {
        templates::of(self.names.family)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn template(&mut self) -> &'static str {
        let family = self.family();
        loop {
            let choices = match self.random.u8(..20) {
                0 if self.large.is_some() && !family.large.is_empty() => family.large,
                0..7 => family.fill,
                7..14 => family.other,
                14..17 => ANY_FAMILY.fill,
                _ => ANY_FAMILY.other,
            };
            let template = self.pick(choices);
            // A cluster takes only a pattern that keeps to the slot of the key.
            if !(template.contains("$*") && self.operands.contains(&Key::Remote)) {
                return template;
            }
        }
    }

    fn templates(&mut self) -> Vec<&'static str> {
        (0..self.random.usize(2..=4)).map(|_| self.template()).collect()
    }

    fn any_request(&mut self) -> Request {
        let templates = self.templates();
        match self.random.u8(..10) {
            0..2 => self.request(Form::Transaction, &templates),
            2..4 => self.script(&templates),
            4 if self.operands.contains(&Key::Remote) => self.script_with_undeclared_slot(),
            _ => self.request(Form::Plain, &templates[..1]),
        }
    }

    fn script(&mut self, templates: &[&str]) -> Request {
        let mut request = self.request(Form::Plain, templates);
        let declared = match request.touches.meets(KeySet::REMOTE) || self.random.bool() {
            true => request.touches,
            // Any key of the slot, whether or not it exists or is used.
            false => self.pick(&Key::ALL[..4]).into(),
        };
        self.declare(&mut request, declared);
        request
    }

    /// It begins with the other slot, so that a node that lacks that refuses before any effect.
    fn script_with_undeclared_slot(&mut self) -> Request {
        self.operands = [Key::Remote; 2];
        let first = self.pick(self.family().fill);
        let mut request = self.request(Form::Plain, &[first, "INCR $n"]);
        self.declare(&mut request, Key::Counter.into());
        request
    }

    fn declare(&mut self, request: &mut Request, keys: KeySet) {
        let declared = Vec::from_iter(keys.iter().map(|key| self.names.of(key).to_vec()));
        request.first_key = declared[0].clone();
        request.form = Form::Script { declared, replicates_reads: self.random.bool() };
    }

    fn expiry(&mut self) -> Operation {
        self.operands = [Key::First, Key::Second];
        let [deadline, read] = self.pick(&[ANY_FAMILY.expiring, self.family().expiring].concat());
        let first = Request { lapse: Some(LAPSE), ..self.request(Form::Plain, &[deadline]) };
        let fills = if read.contains("$t") { ANY_FAMILY.fill } else { self.family().fill };
        let write = self.pick(fills);
        let second = match self.random.u8(..4) {
            0 => self.request(Form::Plain, &[write]),
            1 => self.request(Form::Transaction, &[read, write]),
            _ => self.script(&[read, write]),
        };
        Operation::Expiry([first, second])
    }

    fn watch(&mut self) -> Operation {
        self.operands = [Key::First, Key::Second];
        let intrusion = self.random.bool().then(|| self.request(Form::Plain, &["INCR $n"]));
        let templates = self.templates();
        Operation::Watch { intrusion, transaction: self.request(Form::Transaction, &templates) }
    }

    fn blocking(&mut self) -> Operation {
        let [setup, waiter, pusher] = self.pick(self.family().blocking);
        let delay = self.longest_wait.mul_f64(self.random.f64().powi(2));
        self.timeout = delay + self.longest_wait / 4;
        Operation::Blocking {
            setup: self.request(Form::Plain, &[setup]),
            waiter: self.request(Form::Blocking, &[waiter]),
            pusher: self.request(Form::Plain, &[pusher]),
            delay,
        }
    }

    fn request(&mut self, form: Form, templates: &[&str]) -> Request {
        let mut keys = Vec::new();
        let commands = templates.iter().map(|template| self.fill_in(template, &mut keys)).collect();
        let touches = keys.iter().fold(KeySet::default(), |set, &key| set | key.into());
        Request { form, commands, touches, first_key: self.names.of(keys[0]).into(), lapse: None }
    }

    fn fill_in(&mut self, template: &str, keys: &mut Vec<Key>) -> Command {
        let mut words = Command::new();
        for word in template.split(' ') {
            let key = match word {
                "$a" => self.operands[0],
                "$b" => self.operands[1],
                "$n" => Key::Counter,
                "$t" => Key::Text,
                "$*" => {
                    keys.extend([Key::Counter, Key::Text]);
                    words.push(format!("{}*", self.names.prefix).into());
                    continue;
                }
                _ => {
                    self.append_value(word, &mut words);
                    continue;
                }
            };
            keys.push(key);
            words.push(self.names.of(key).into());
        }
        words
    }

    fn append_value(&mut self, word: &str, words: &mut Command) {
        let (name, suffix) = word.split_at(word.find('-').unwrap_or(word.len()));
        let large = self.large.unwrap_or_default();
        let value = match name {
            "%member" => self.pick(&MEMBERS).into(),
            "%int" => self.random.u8(..40).to_string(),
            "%float" => (f64::from(self.random.u8(..80)) / 8.0).to_string(),
            // No other write has it.
            "%value" => {
                self.values += 1;
                format!("v{}", self.values)
            }
            "%seconds" => (DEADLINE_STEP * self.random.u32(1..9)).as_secs().to_string(),
            "%deadline" => (FAR_FUTURE_MS + self.random.i64(0..1_000_000)).to_string(),
            "%lapse" => LAPSE.as_millis().to_string(),
            "%timeout" => format!("{:.3}", self.timeout.as_secs_f64()),
            "%milliseconds" => self.timeout.as_millis().to_string(),
            "%next" => {
                self.stream_ids += 1;
                self.stream_ids.to_string()
            }
            "%recent" => self.stream_ids.saturating_sub(self.random.u64(..6)).to_string(),
            "%large" => self.text(large),
            // These four are JSON.
            "%document" => {
                self.values += 1;
                let (n, member) = (self.values, self.pick(&MEMBERS));
                format!(r#"{{"n":{n},"flag":true,"text":"","list":[1],"map":{{"{member}":null}}}}"#)
            }
            "%string" => format!("\"{}\"", self.pick(&MEMBERS)),
            "%large_string" => format!("\"{}\"", self.text(large)),
            "%strings" => {
                let string = |_| format!("\"{}\"", self.text(MEMBER_LEN)).into();
                return words.extend((0..large / MEMBER_LEN).map(string));
            }
            "%many" | "%pairs" | "%scored" => {
                for index in 0..large / MEMBER_LEN {
                    words.extend((name != "%many").then(|| index.to_string().into()));
                    words.push(self.text(MEMBER_LEN).into());
                }
                return;
            }
            _ => name.into(),
        };
        words.push((value + suffix).into());
    }

    fn text(&mut self, len: usize) -> String {
        format!("{:016x}", self.random.u64(..)).repeat(len / 16)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use slotwise_wire::command::{Group, resolve};

    use super::*;
    use crate::keys::Family;

    fn commands(family: Family, seed: u64) -> Vec<Command> {
        let names = Names::new(0, Default::default(), family, ["x", "y"]);
        let mut generator =
            Generator::new(Rng::with_seed(seed), names, Some(256), Duration::from_secs(1));
        let requests = (0..2000).flat_map(|_| match generator.next() {
            Operation::Single { request, .. } => vec![request],
            Operation::Expiry(requests) => requests.into(),
            Operation::Watch { transaction, .. } => vec![transaction],
            Operation::Blocking { setup, waiter, pusher, .. } => vec![setup, waiter, pusher],
        });
        requests.flat_map(|request| request.commands).collect()
    }

    #[test]
    fn a_seed_fixes_the_operations() {
        assert_eq!(commands(Family::List, 1), commands(Family::List, 1));
        assert_ne!(commands(Family::List, 1), commands(Family::List, 2));
    }

    #[test]
    fn the_commands_are_well_formed_and_of_every_family() {
        let mut groups = BTreeSet::new();
        for command in Family::ALL.into_iter().flat_map(|family| commands(family, 1)) {
            let words = Vec::from_iter(command.iter().map(Vec::as_slice));
            let shown = command.join(&b' ').escape_ascii().to_string();
            assert!(!shown.contains('%'), "{shown}");
            groups.insert(resolve(&words).unwrap_or_else(|_| panic!("{shown}")).group.name());
        }
        use Group::*;
        let all = [
            Array,
            Bitmap,
            Bloom,
            Generic,
            Geo,
            Hash,
            Hyperloglog,
            Json,
            List,
            Set,
            SortedSet,
            Stream,
            String,
        ];
        assert_eq!(groups, all.map(Group::name).into());
    }
}
