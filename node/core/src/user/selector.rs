//! One set of permissions: commands, keys, channels and databases. A command must fit a single selector.

use slotwise_wire::command::{self, Categories, CommandId, Flags, KeyFlags, Spec};
use slotwise_wire::glob;

use super::databases::Databases;
use super::{Denial, Problem, SYNTAX, Word};

const UNKNOWN: Problem = "Unknown command or category name in ACL";
const READ: u8 = 1;
const WRITE: u8 = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    allowed: Vec<bool>,
    /// Commands that are allowed only with one of these first arguments.
    first_arguments: Vec<(CommandId, Word)>,
    /// What `allowed` was made from, in order, beginning with `+@all` or `-@all`.
    command_rules: Vec<Word>,
    /// `None` is every key.
    keys: Option<Vec<(Word, u8)>>,
    /// `None` is every channel.
    channels: Option<Vec<Word>>,
    databases: Databases,
}

impl Selector {
    pub fn new(all_channels: bool) -> Selector {
        Selector {
            allowed: vec![false; CommandId::COUNT],
            first_arguments: Vec::new(),
            command_rules: vec![b"-@all".into()],
            keys: Some(Vec::new()),
            channels: (!all_channels).then(Vec::new),
            databases: Databases::All,
        }
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), Problem> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"allkeys" | b"~*", _) => self.keys = None,
            (b"resetkeys", _) => self.keys = Some(Vec::new()),
            (b"allchannels" | b"&*", _) => self.channels = None,
            (b"resetchannels", _) => self.channels = Some(Vec::new()),
            (b"alldbs", _) => self.databases = Databases::All,
            (b"resetdbs", _) => self.databases = Databases::Only([].into()),
            ([b'd', b'b', b'=', list @ ..], _) => self.databases = Databases::parse(list)?,
            (b"allcommands" | b"+@all", _) => self.reset_commands(true),
            (b"nocommands" | b"-@all", _) => self.reset_commands(false),
            (_, [b'~' | b'%', ..]) => self.add_keys(rule)?,
            (_, [b'&', pattern @ ..]) => self.add_channels(pattern)?,
            (lower @ [b'+' | b'-', ..], _) => self.add_command_rule(lower)?,
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn reset_commands(&mut self, allowed: bool) {
        self.allowed.fill(allowed);
        self.first_arguments.clear();
        self.command_rules = vec![if allowed { b"+@all" } else { b"-@all" }.into()];
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), Problem> {
        let keys = self.keys.as_mut().ok_or(
            "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does \
             not have any effect. Try 'resetkeys' to start with an empty list of patterns",
        )?;
        let mut halves = rule.splitn(2, |&byte| byte == b'~');
        let access = match &halves.next().unwrap_or_default().to_ascii_uppercase()[..] {
            b"%R" => READ,
            b"%W" => WRITE,
            b"" | b"%RW" | b"%WR" => READ | WRITE,
            _ => return Err(SYNTAX),
        };
        let pattern = plain(halves.next().unwrap_or_default())?;
        match keys.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, granted)) => *granted |= access,
            None => keys.push((pattern, access)),
        }
        Ok(())
    }

    fn add_channels(&mut self, pattern: &[u8]) -> Result<(), Problem> {
        let channels = self.channels.as_mut().ok_or(
            "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and \
             does not have any effect. Try 'resetchannels' to start with an empty list of channels",
        )?;
        let pattern = plain(pattern)?;
        if !channels.contains(&pattern) {
            channels.push(pattern);
        }
        Ok(())
    }

    fn add_command_rule(&mut self, rule: &[u8]) -> Result<(), Problem> {
        let (allow, subject) = (rule[0] == b'+', &rule[1..]);
        if let Some(name) = subject.strip_prefix(b"@") {
            let category = category(name).ok_or(UNKNOWN)?;
            let members = command::all().iter().filter(|spec| spec.categories.contains(category));
            members.for_each(|spec| self.set(spec, allow));
        } else if let Some(spec) = named(subject) {
            [spec].into_iter().chain(spec.subcommands()).for_each(|spec| self.set(spec, allow));
        } else {
            let bar = subject.iter().rposition(|&byte| byte == b'|').filter(|_| allow);
            let (name, argument) = subject.split_at(bar.ok_or(UNKNOWN)?);
            let spec = named(name).filter(|spec| spec.subcommands().is_empty()).ok_or(UNKNOWN)?;
            if spec.container().is_some() {
                return Err("Allowing first-arg of a subcommand is not supported");
            }
            let argument = Some(plain(&argument[1..])?).filter(|word| !word.is_empty());
            self.first_arguments.push((spec.id, argument.ok_or(SYNTAX)?));
        }
        let is_replaced =
            |old: &Word| matches!(old[1..].strip_prefix(subject), Some([] | [b'|', ..]));
        self.command_rules.retain(|old| !is_replaced(old));
        self.command_rules.push(rule.into());
        Ok(())
    }

    fn set(&mut self, spec: &Spec, allow: bool) {
        self.allowed[spec.id as usize] = allow;
        self.first_arguments.retain(|(id, _)| *id != spec.id);
    }

    pub fn is_unrestricted(&self) -> bool {
        self.keys.is_none()
            && self.channels.is_none()
            && !self.allowed.contains(&false)
            && !self.limits_databases()
    }

    pub fn limits_databases(&self) -> bool {
        self.databases != Databases::All
    }

    /// Without a `database`, the rule for databases is left out.
    pub fn check(
        &self,
        database: Option<usize>,
        spec: &Spec,
        argv: &[&[u8]],
    ) -> Result<(), Denial> {
        if let Some(at) =
            database.and_then(|selected| self.databases.obstacle(selected, spec, argv))
        {
            return Err(Denial::Database(at));
        }
        let fits = |(id, first): &(CommandId, Word)| {
            *id == spec.id && argv.get(1).is_some_and(|word| word.eq_ignore_ascii_case(first))
        };
        if !self.allowed[spec.id as usize]
            && !spec.flags.contains(Flags::NO_AUTH)
            && !self.first_arguments.iter().any(fits)
        {
            return Err(Denial::Command);
        }
        if self.keys.is_some() && spec.has_keys() {
            let is_denied = |&at: &usize| !self.allows_key(argv[at], spec.key_flags(argv, at));
            spec.key_positions(argv).find(is_denied).map_or(Ok(()), |at| Err(Denial::Key(at)))?;
            // Such a pattern can name any key.
            sort_lookup(spec, argv)
                .filter(|_| {
                    !self.keys.iter().flatten().any(|(it, access)| it == b"*" && access & READ != 0)
                })
                .map_or(Ok(()), |at| Err(Denial::Lookup(at)))?;
        }
        let channels = match spec.id {
            CommandId::Publish | CommandId::Spublish => 1..2,
            CommandId::Subscribe | CommandId::Ssubscribe | CommandId::Psubscribe => 1..argv.len(),
            _ => 0..0,
        };
        let is_denied =
            |&at: &usize| !self.allows_channel(argv[at], spec.id == CommandId::Psubscribe);
        channels.into_iter().find(is_denied).map_or(Ok(()), |at| Err(Denial::Channel(at)))
    }

    fn allows_key(&self, key: &[u8], flags: KeyFlags) -> bool {
        let changes = KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE;
        let needed = (u8::from(flags.contains(KeyFlags::ACCESS)) * READ)
            | (u8::from(flags.intersects(changes)) * WRITE);
        let grants = |(pattern, access): &(Word, u8)| {
            access & needed == needed && glob::matches(pattern, key)
        };
        self.keys.as_ref().is_none_or(|keys| keys.iter().any(grants))
    }

    /// A subscription to a pattern needs that very pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let grants = |pattern: &Word| {
            if is_pattern { pattern == name } else { glob::matches(pattern, name) }
        };
        self.channels.as_ref().is_none_or(|channels| channels.iter().any(grants))
    }

    pub fn command_rules(&self) -> Vec<Word> {
        self.command_rules.clone()
    }

    pub fn key_rules(&self) -> Vec<Word> {
        let rule = |(pattern, access): &(Word, u8)| {
            [["", "%R~", "%W~", "~"][usize::from(*access)].as_bytes(), pattern].concat()
        };
        self.keys.as_ref().map_or(vec![b"~*".into()], |keys| keys.iter().map(rule).collect())
    }

    pub fn channel_rules(&self) -> Vec<Word> {
        let rule = |pattern: &Word| [b"&", &pattern[..]].concat();
        self.channels.as_ref().map_or(vec![b"&*".into()], |all| all.iter().map(rule).collect())
    }

    pub fn database_rule(&self) -> Word {
        self.databases.rule()
    }

    /// Rules that make this selector from a new one.
    pub fn rules(&self) -> Vec<Word> {
        let reset = self.channels.iter().map(|_| b"resetchannels".into()).collect();
        // Neither Redis nor an older member knows `alldbs`.
        let databases = Vec::from_iter(self.limits_databases().then(|| self.database_rule()));
        [self.key_rules(), reset, self.channel_rules(), databases, self.command_rules()].concat()
    }
}

pub fn category(name: &[u8]) -> Option<Categories> {
    Categories::from_name(&str::from_utf8(name).ok()?.to_ascii_uppercase())
}

fn named(name: &[u8]) -> Option<&'static Spec> {
    command::all().iter().find(|spec| spec.name.as_bytes() == name)
}

/// Rules are listed with spaces between them, so none may contain one.
pub fn plain(text: &[u8]) -> Result<Word, Problem> {
    let is_plain = !text.iter().any(|&byte| byte == 0 || byte.is_ascii_whitespace());
    is_plain.then(|| text.to_vec()).ok_or(SYNTAX)
}

/// The position of a `BY` or `GET` with which `SORT` reads other keys.
fn sort_lookup(spec: &Spec, argv: &[&[u8]]) -> Option<usize> {
    let looks_up = |pair: &[&[u8]]| {
        (pair[0].eq_ignore_ascii_case(b"by") || pair[0].eq_ignore_ascii_case(b"get"))
            && pair[1].contains(&b'*')
    };
    let options =
        argv.get(2..).filter(|_| matches!(spec.id, CommandId::Sort | CommandId::SortRo))?;
    options.windows(2).position(looks_up).map(|at| at + 2)
}
