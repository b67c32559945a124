//! One Sentinel client: its handshake, its subscriptions and the commands about the connection.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use slotwise_transport::net::Socket;
use slotwise_transport::security;
use slotwise_wire::command::{self, CommandId, Flags, ResolveError};
use slotwise_wire::glob;
use slotwise_wire::resp::{Argv, Hello, Parsed, Reply, RequestParser, is_http, label};
use slotwise_wire::tracking::Tracker;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::broadcast::Receiver;

use super::Sentinel;
use super::clients::Client;
use super::events::Event;

/// No request to a Sentinel is long.
const LONGEST_REQUEST: usize = 16 << 10;
const MOST_SUBSCRIPTIONS: usize = 256;
const MOST_PREFIXES: usize = 256;
const NO_PASSWORD: &str = "ERR AUTH <password> called without any password configured for the \
    default user. Are you sure your configuration is correct?";

pub struct Connection {
    sentinel: Arc<Sentinel>,
    client: Client,
    reply: Reply,
    /// Channels and patterns.
    topics: [BTreeSet<Vec<u8>>; 2],
    /// Only while it has a subscription.
    events: Option<Receiver<Arc<[Event]>>>,
    /// A Sentinel has no keys, so no mode of tracking has anything to send.
    tracker: Option<Tracker>,
    is_authenticated: bool,
    is_closing: bool,
}

fn is_served(id: CommandId) -> bool {
    use CommandId::*;
    let of_connection = matches!(id, Auth | Echo | Hello | Ping | Quit | Info | Role | AclWhoami);
    let shows_client = matches!(id, ClientGetname | ClientId | ClientInfo | ClientList);
    let sets_client = matches!(id, ClientNoEvict | ClientSetinfo | ClientSetname);
    let tracks = matches!(id, ClientCaching | ClientGetredir | ClientTracking | ClientTrackinginfo);
    let of_client = shows_client || sets_client || tracks || id == ClientHelp;
    let subscribes = matches!(id, Subscribe | Psubscribe | Unsubscribe | Punsubscribe);
    of_connection || of_client || subscribes || id.spec().name.starts_with("command")
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.sentinel.clients.remove(self.client.id);
    }
}

impl Connection {
    pub fn new(sentinel: Arc<Sentinel>, client: Client, is_authenticated: bool) -> Self {
        sentinel.clients.update(&client);
        let (reply, topics) = Default::default();
        Connection {
            sentinel,
            client,
            reply,
            topics,
            events: None,
            tracker: None,
            is_authenticated,
            is_closing: false,
        }
    }

    pub async fn serve(mut self, mut stream: Socket) -> io::Result<()> {
        let (mut input, mut parser) = (Vec::new(), RequestParser::new(LONGEST_REQUEST));
        while !self.is_closing {
            match next_request(&mut parser, &mut input) {
                Ok(Some(words)) => self.run(&words).await,
                Ok(None) => tokio::select! {
                    read = stream.read_buf(&mut input) => self.is_closing = read? == 0,
                    Some(events) = async { Some(self.events.as_mut()?.recv().await) } => {
                        events.map_err(io::Error::other)?.iter().for_each(|it| self.deliver(it));
                    }
                },
                Err(error) => {
                    self.reply.error(error);
                    self.is_closing = true;
                }
            }
            stream.write_all(&std::mem::take(&mut self.reply.bytes)).await?;
        }
        Ok(())
    }

    async fn run(&mut self, words: &[Vec<u8>]) {
        let argv: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
        self.client.last_active = Instant::now();
        let outcome = match &argv[..] {
            [] => Ok(()),
            _ if is_http(&argv) => {
                self.is_closing = true;
                Ok(())
            }
            [name, ..] if !self.may_run(name) => Err("NOAUTH Authentication required.".into()),
            [name, arguments @ ..] if name.eq_ignore_ascii_case(b"sentinel") => {
                self.client.last_command = "sentinel";
                match self.require_ordinary_mode("sentinel") {
                    Ok(()) => self.sentinel.query(arguments, &mut self.reply).await,
                    refusal => refusal,
                }
            }
            _ => self.run_ordinary(&argv),
        };
        outcome.unwrap_or_else(|error| self.reply.error(error));
        self.client.subscriptions = self.topics.each_ref().map(BTreeSet::len);
        self.client.is_tracking = self.tracker.is_some();
        if !argv.first().is_some_and(|name| name.eq_ignore_ascii_case(b"client")) {
            self.tracker.iter_mut().for_each(|tracker| tracker.exception = false);
        }
        self.client.is_resp3 = self.reply.is_resp3();
        self.sentinel.clients.update(&self.client);
    }

    fn run_ordinary(&mut self, argv: &[&[u8]]) -> Result<(), String> {
        use CommandId as Id;
        let spec = command::resolve(argv).map_err(|error| error.to_string())?;
        let arguments = &argv[1..];
        self.client.last_command = spec.name;
        match spec.id {
            Id::Subscribe | Id::Psubscribe => return self.subscribe(spec.id, arguments),
            Id::Unsubscribe | Id::Punsubscribe => {
                self.unsubscribe(spec.id, arguments);
                return Ok(());
            }
            Id::Ping | Id::Quit => {}
            _ => self.require_ordinary_mode(spec.name)?,
        }
        let (is_listening, reply) = (self.is_only_listening(), &mut self.reply);
        match (spec.id, arguments) {
            (Id::Ping, [] | [_]) if is_listening => {
                reply.bulks([&b"pong"[..], arguments.first().unwrap_or(&&b""[..])])
            }
            (Id::Ping, []) => reply.simple("PONG"),
            (Id::Ping | Id::Echo, [message]) => reply.bulk(message),
            (Id::Ping, _) => return Err(ResolveError::WrongArity(spec).to_string()),
            (Id::Quit, _) => {
                reply.ok();
                self.is_closing = true;
            }
            (Id::Auth, [_]) if security::current().password.is_none() => {
                return Err(NO_PASSWORD.into());
            }
            (Id::Auth, [password]) => {
                self.authenticate(b"default", password).map(|()| self.reply.ok())?
            }
            (Id::Auth, [user, password]) => {
                self.authenticate(user, password).map(|()| self.reply.ok())?
            }
            (Id::Auth, _) => return Err("ERR syntax error".into()),
            (Id::Hello, _) => self.hello(Hello::parse(arguments)?)?,
            (Id::ClientId, _) => reply.integer(self.client.id as i64),
            (Id::ClientGetname, _) => {
                reply.optional_bulk(Some(&self.client.name).filter(|it| !it.is_empty()))
            }
            (Id::ClientSetname, [_, name]) => {
                self.client.name = label(name, "Client names")?;
                reply.ok();
            }
            (Id::ClientSetinfo, [_, option, value]) => {
                self.client.set_info(option, value).map(|()| reply.ok())?
            }
            (Id::ClientTracking, [_, options @ ..]) => self.track(options)?,
            (Id::ClientCaching, [_, word]) => {
                Tracker::make_exception(self.tracker.as_mut(), word).map(|()| reply.ok())?
            }
            (Id::ClientGetredir, _) => reply.integer(Tracker::redirection(self.tracker.as_ref())),
            (Id::ClientTrackinginfo, _) => {
                let is_client = |id| self.sentinel.clients.contains(id);
                Tracker::describe(self.tracker.as_ref(), is_client, reply)
            }
            (Id::ClientNoEvict, [_, on_or_off]) => {
                self.client.set_no_evict(on_or_off).map(|()| reply.ok())?
            }
            (Id::ClientInfo, _) => reply.verbatim(b"txt", self.client.describe()),
            (Id::ClientList, [_, filter @ ..]) => {
                self.sentinel.clients.update(&self.client);
                reply.verbatim(b"txt", self.sentinel.clients.list(filter)?)
            }
            (Id::ClientHelp, _) => command::reply::help(spec, reply, &is_served),
            (Id::AclWhoami, _) => reply.bulk("default"),
            (Id::Info, _) => self.sentinel.info(arguments, reply),
            (Id::Role, _) => self.sentinel.role(reply),
            (id, _) if is_served(id) => command::reply::answer(spec, argv, reply, &is_served),
            _ if spec.name.starts_with("client|") || spec.name.starts_with("acl|") => {
                return Err(ResolveError::unknown_subcommand(argv).to_string());
            }
            _ => return Err(ResolveError::unknown_command(argv).to_string()),
        }
        Ok(())
    }

    fn track(&mut self, options: &[&[u8]]) -> Result<(), String> {
        let is_client = |id| self.sentinel.clients.contains(id);
        let tracker = Tracker::switch(self.tracker.as_ref(), options, is_client)?;
        if tracker.as_ref().is_some_and(|it| it.prefixes.len() > MOST_PREFIXES) {
            return Err(format!("ERR A Sentinel client may track {MOST_PREFIXES} prefixes"));
        }
        self.tracker = tracker;
        self.reply.ok();
        Ok(())
    }

    fn may_run(&self, name: &[u8]) -> bool {
        self.is_authenticated
            || command::lookup(name).is_some_and(|it| it.flags.contains(Flags::NO_AUTH))
    }

    fn authenticate(&mut self, user: &[u8], password: &[u8]) -> Result<(), String> {
        if user != b"default"
            || security::current().password.as_ref().is_some_and(|it| !it.matches(password))
        {
            return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
        }
        self.is_authenticated = true;
        Ok(())
    }

    fn hello(&mut self, Hello { protocol, credentials, name }: Hello) -> Result<(), String> {
        if let Some((user, password)) = credentials {
            self.authenticate(user, password)?;
        }
        if !self.is_authenticated {
            return Err(Hello::NEEDS_CREDENTIALS.into());
        }
        self.reply.protocol = protocol.unwrap_or(self.reply.protocol);
        self.client.name = name.unwrap_or_else(|| self.client.name.clone());
        Hello::answer(&mut self.reply, self.client.id, "sentinel", None);
        Ok(())
    }

    /// In RESP2 a subscriber could not tell other replies from messages.
    fn is_only_listening(&self) -> bool {
        self.events.is_some() && !self.reply.is_resp3()
    }

    fn require_ordinary_mode(&self, name: &str) -> Result<(), String> {
        let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed";
        match self.is_only_listening() {
            true => Err(format!("ERR Can't execute '{name}': {allowed} in this context")),
            false => Ok(()),
        }
    }

    fn subscription_count(&self) -> usize {
        self.topics.iter().map(BTreeSet::len).sum()
    }

    fn subscribe(&mut self, id: CommandId, names: &[&[u8]]) -> Result<(), String> {
        if self.subscription_count() + names.len() > MOST_SUBSCRIPTIONS {
            return Err(format!(
                "ERR A Sentinel client may have {MOST_SUBSCRIPTIONS} subscriptions"
            ));
        }
        self.events.get_or_insert_with(|| self.sentinel.events.subscribe());
        for name in names {
            self.topics[usize::from(id == CommandId::Psubscribe)].insert(name.to_vec());
            self.confirm(id, Some(name));
        }
        Ok(())
    }

    fn unsubscribe(&mut self, id: CommandId, names: &[&[u8]]) {
        let kind = usize::from(id == CommandId::Punsubscribe);
        let names: Vec<_> = match names {
            [] => self.topics[kind].iter().cloned().collect(),
            _ => names.iter().map(|name| name.to_vec()).collect(),
        };
        if names.is_empty() {
            self.confirm(id, None);
        }
        for name in names {
            self.topics[kind].remove(&name);
            self.confirm(id, Some(&name));
        }
        if self.subscription_count() == 0 {
            self.events = None;
        }
    }

    fn confirm(&mut self, id: CommandId, name: Option<&[u8]>) {
        let count = self.subscription_count();
        self.reply.push(3);
        self.reply.bulk(id.spec().name);
        self.reply.optional_bulk(name);
        self.reply.count(count);
    }

    fn deliver(&mut self, Event { channel, text }: &Event) {
        let ([channels, patterns], channel) = (&self.topics, channel.as_bytes());
        let mut send = |words: &[&[u8]]| {
            self.reply.push(words.len());
            words.iter().for_each(|word| self.reply.bulk(word));
        };
        if channels.contains(channel) {
            send(&[b"message", channel, text.as_bytes()]);
        }
        for pattern in patterns.iter().filter(|pattern| glob::matches(pattern, channel)) {
            send(&[b"pmessage", pattern, channel, text.as_bytes()]);
        }
    }
}

/// Takes a whole request off the front of `input`. The error is the last reply.
fn next_request(
    parser: &mut RequestParser,
    input: &mut Vec<u8>,
) -> Result<Option<Vec<Vec<u8>>>, String> {
    let mut argv = Argv::new();
    let (len, words) = match parser.parse(input, &mut argv).map_err(|it| format!("ERR {it}"))? {
        Parsed::Request { len } => (len, argv.iter().map(|word| word.to_vec()).collect()),
        Parsed::Inline { len, words } => (len, words),
        Parsed::Incomplete if input.len() > LONGEST_REQUEST => {
            return Err("ERR Protocol error: too big request".into());
        }
        Parsed::Incomplete => return Ok(None),
    };
    drop(argv);
    input.drain(..len);
    Ok(Some(words))
}
