//! The connections of a Sentinel port, as `CLIENT` shows and changes them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::label;

const SYNTAX: &str = "ERR syntax error";

#[derive(Clone)]
pub struct Client {
    pub id: u64,
    peer: SocketAddr,
    created: Instant,
    pub last_active: Instant,
    pub last_command: &'static str,
    pub name: String,
    library_name: String,
    library_version: String,
    /// The numbers of its channels and patterns.
    pub subscriptions: [usize; 2],
    pub is_resp3: bool,
    pub is_tracking: bool,
    no_evict: bool,
}

/// Each connection's latest account of itself.
#[derive(Default)]
pub struct Clients(Mutex<BTreeMap<u64, Client>>);

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

impl Client {
    pub fn new(id: u64, peer: SocketAddr) -> Client {
        let now = Instant::now();
        Client {
            id,
            peer,
            created: now,
            last_active: now,
            last_command: "NULL",
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            subscriptions: [0, 0],
            is_resp3: false,
            is_tracking: false,
            no_evict: false,
        }
    }

    /// CLIENT SETINFO LIB-NAME | LIB-VER value
    pub fn set_info(&mut self, option: &[u8], value: &[u8]) -> Result<(), String> {
        let option = String::from_utf8_lossy(option);
        let field = match option.to_lowercase().as_str() {
            "lib-name" => &mut self.library_name,
            "lib-ver" => &mut self.library_version,
            _ => return Err(format!("ERR Unrecognized option '{option:.128}'")),
        };
        *field = label(value, &option)?;
        Ok(())
    }

    /// CLIENT NO-EVICT ON | OFF. A Sentinel evicts no client in either case.
    pub fn set_no_evict(&mut self, on_or_off: &[u8]) -> Result<(), String> {
        if !is(on_or_off, "on") && !is(on_or_off, "off") {
            return Err(SYNTAX.into());
        }
        self.no_evict = is(on_or_off, "on");
        Ok(())
    }

    fn is_subscribed(&self) -> bool {
        self.subscriptions != [0, 0]
    }

    /// One line of `CLIENT LIST`.
    pub fn describe(&self) -> String {
        let flags = [(self.is_subscribed(), 'P'), (self.is_tracking, 't'), (self.no_evict, 'e')];
        let flags: String = flags.iter().filter(|(on, _)| *on).map(|(_, letter)| letter).collect();
        let fields: [(&str, &dyn std::fmt::Display); _] = [
            ("id", &self.id),
            ("addr", &self.peer),
            ("name", &self.name),
            ("age", &self.created.elapsed().as_secs()),
            ("idle", &self.last_active.elapsed().as_secs()),
            ("flags", &if flags.is_empty() { "N" } else { &flags }),
            ("db", &0),
            ("sub", &self.subscriptions[0]),
            ("psub", &self.subscriptions[1]),
            ("multi", &-1),
            ("cmd", &self.last_command),
            ("user", &"default"),
            ("resp", &if self.is_resp3 { 3 } else { 2 }),
            ("lib-name", &self.library_name),
            ("lib-ver", &self.library_version),
        ];
        fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
    }
}

impl Clients {
    fn all(&self) -> MutexGuard<'_, BTreeMap<u64, Client>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, client: &Client) {
        self.all().insert(client.id, client.clone());
    }

    pub fn contains(&self, id: u64) -> bool {
        self.all().contains_key(&id)
    }

    pub fn remove(&self, id: u64) {
        self.all().remove(&id);
    }

    /// CLIENT LIST [TYPE type | ID id...]
    pub fn list(&self, filter: &[&[u8]]) -> Result<String, String> {
        let all = self.all();
        let chosen: Vec<_> = match filter {
            [] => all.values().collect(),
            [word, class] if is(word, "type") => {
                let class = String::from_utf8_lossy(class);
                match class.to_lowercase().as_str() {
                    "normal" => all.values().filter(|it| !it.is_subscribed()).collect(),
                    "pubsub" => all.values().filter(|it| it.is_subscribed()).collect(),
                    "master" | "replica" | "slave" => Vec::new(),
                    _ => return Err(format!("ERR Unknown client type '{class:.128}'")),
                }
            }
            [word, ids @ ..] if is(word, "id") && !ids.is_empty() => {
                let ids: Option<Vec<_>> = ids.iter().map(|id| parse_i64(id)).collect();
                let ids = ids.ok_or("ERR Invalid client ID")?;
                all.values().filter(|it| ids.contains(&(it.id as i64))).collect()
            }
            _ => return Err(SYNTAX.into()),
        };
        Ok(chosen.into_iter().map(Client::describe).collect())
    }
}
