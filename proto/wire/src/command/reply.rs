//! The replies to `COMMAND`, its subcommands and every `HELP`.
//!
//! Each takes `served`, which tells whether this process runs a command; the others are left out.

use super::module;
use super::syntax::{self, Argument, Kind};
use super::{Categories, CommandId, Flags, KeyFlags, KeySearch, KeySpec, KeyStart, ResolveError};
use super::{Spec, all, lookup, resolve};
use crate::glob;
use crate::resp::Reply;

type Served<'a> = &'a dyn Fn(CommandId) -> bool;

/// Answers `argv`, which resolved to `spec`: `COMMAND` or one of its subcommands.
pub fn answer(spec: &Spec, argv: &[&[u8]], reply: &mut Reply, served: Served) {
    let arguments = argv.get(2..).unwrap_or_default();
    let top_level = all().iter().filter(|spec| !spec.name.contains('|') && spec.is_offered(served));
    let chosen: Vec<_> = match arguments {
        [] => top_level.map(Some).collect(),
        names => names.iter().map(|name| named(name, served)).collect(),
    };
    match spec.id {
        CommandId::CommandCount => reply.count(chosen.len()),
        CommandId::CommandDocs => docs(chosen.into_iter().flatten().collect(), reply, served),
        CommandId::CommandList => list(arguments, reply, served),
        CommandId::CommandGetkeys => keys(arguments, false, reply, served),
        CommandId::CommandGetkeysandflags => keys(arguments, true, reply, served),
        CommandId::CommandHelp => help(spec, reply, served),
        _ => {
            reply.array(chosen.len());
            for spec in chosen {
                match spec {
                    Some(spec) => info(spec, reply, served),
                    None => reply.null(),
                }
            }
        }
    }
}

/// Explains the subcommands of a container, given the container or its `HELP`.
pub fn help(spec: &Spec, reply: &mut Reply, served: Served) {
    let container = spec.container().unwrap_or(spec);
    let subcommands = served_subcommands(container, served);
    let name = container.name.to_uppercase();
    reply.array(1 + 2 * subcommands.len());
    reply.simple(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for spec in subcommands {
        reply.simple(format!("{} {}", spec.short_name().to_uppercase(), spec.syntax).trim_end());
        reply.simple(format!("    {}", spec.summary));
    }
}

impl Spec {
    /// Whether it is served or, for a container, any subcommand but `HELP` is.
    pub fn is_offered(&self, served: Served) -> bool {
        let works = |spec: &Spec| spec.short_name() != "help" && served(spec.id);
        match self.container() {
            Some(container) => served(self.id) && container.is_offered(served),
            None => served(self.id) || self.subcommands().iter().any(works),
        }
    }
}

fn served_subcommands(container: &Spec, served: Served) -> Vec<&'static Spec> {
    container.subcommands().iter().filter(|spec| served(spec.id)).collect()
}

/// The row for `get` or `config|get`.
fn named(name: &[u8], served: Served) -> Option<&'static Spec> {
    let spec = match memchr::memchr(b'|', name) {
        Some(bar) => lookup(&name[..bar])?.subcommand(&name[bar + 1..])?,
        None => lookup(name)?,
    };
    spec.is_offered(served).then_some(spec)
}

fn status_set(reply: &mut Reply, names: impl Iterator<Item = String>) {
    let names: Vec<_> = names.collect();
    reply.set(names.len());
    names.iter().for_each(|name| reply.simple(name));
}

fn info(spec: &Spec, reply: &mut Reply, served: Served) {
    reply.array(10);
    reply.bulk(spec.name);
    reply.integer(spec.arity.into());
    let flags = (spec.flags - Flags::MAY_REPLICATE).iter_names();
    status_set(reply, flags.map(|(name, _)| name.replace("MOVABLE_", "MOVABLE").to_lowercase()));
    reply.integer(spec.first_key.into());
    reply.integer(spec.last_key.into());
    reply.integer(spec.key_step.into());
    let categories = spec.categories.iter_names();
    status_set(reply, categories.map(|(name, _)| format!("@{}", name.to_lowercase())));
    reply.set(spec.tips.len());
    spec.tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(spec.key_specs.len());
    spec.key_specs.iter().for_each(|keys| key_spec(keys, reply));
    let subcommands = served_subcommands(spec, served);
    match subcommands.len() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    subcommands.iter().for_each(|spec| info(spec, reply, served));
}

/// The four kinds of access keep their capitals.
fn key_flags(flags: KeyFlags, reply: &mut Reply) {
    let spell = |name: &str| if name.len() == 2 { name.to_owned() } else { name.to_lowercase() };
    status_set(reply, flags.iter_names().map(|(name, _)| spell(name)));
}

fn key_spec(spec: &KeySpec, reply: &mut Reply) {
    let open = |reply: &mut Reply, name: &str, kind: &str, fields: usize| {
        reply.bulk(name);
        reply.map(2);
        ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
        reply.map(fields);
    };
    let numbers = |reply: &mut Reply, fields: &[(&str, i64)]| {
        for &(name, number) in fields {
            reply.bulk(name);
            reply.integer(number);
        }
    };
    reply.map(3);
    reply.bulk("flags");
    key_flags(spec.flags, reply);
    match spec.start {
        KeyStart::Index(index) => {
            open(reply, "begin_search", "index", 1);
            numbers(reply, &[("index", index.into())]);
        }
        KeyStart::Keyword { word, from } => {
            open(reply, "begin_search", "keyword", 2);
            text_field(reply, "keyword", word);
            numbers(reply, &[("startfrom", from.into())]);
        }
        KeyStart::Unknown => open(reply, "begin_search", "unknown", 0),
    }
    let step = ("keystep", spec.step.into());
    match spec.search {
        KeySearch::Range { last, limit } => {
            open(reply, "find_keys", "range", 3);
            numbers(reply, &[("lastkey", last.into()), step, ("limit", limit.into())]);
        }
        KeySearch::Counted => {
            open(reply, "find_keys", "keynum", 3);
            numbers(reply, &[("keynumidx", 0), ("firstkey", 1), step]);
        }
        KeySearch::Unknown => open(reply, "find_keys", "unknown", 0),
    }
}

fn text_field(reply: &mut Reply, name: &str, text: &str) {
    reply.bulk(name);
    reply.bulk(text);
}

fn docs(specs: Vec<&Spec>, reply: &mut Reply, served: Served) {
    reply.map(specs.len());
    for spec in specs {
        let (syntax, subcommands) = (syntax::parse(spec.syntax), served_subcommands(spec, served));
        reply.bulk(spec.name);
        reply.map(3 + usize::from(!syntax.is_empty()) + usize::from(!subcommands.is_empty()));
        text_field(reply, "summary", spec.summary);
        text_field(reply, "since", spec.since);
        text_field(reply, "group", spec.group.name());
        if !syntax.is_empty() {
            arguments(&syntax, reply);
        }
        if !subcommands.is_empty() {
            reply.bulk("subcommands");
            docs(subcommands, reply, served);
        }
    }
}

fn arguments(list: &[Argument], reply: &mut Reply) {
    reply.bulk("arguments");
    reply.array(list.len());
    for argument in list {
        let flags = [(argument.optional, "optional"), (argument.repeated, "multiple")];
        reply.map(4);
        text_field(reply, "name", &argument.name());
        reply.bulk("flags");
        status_set(reply, flags.iter().filter(|(on, _)| *on).map(|(_, name)| name.to_string()));
        match &argument.kind {
            Kind::Token(word) => {
                text_field(reply, "type", "pure-token");
                text_field(reply, "token", word.trim_matches('"'));
            }
            Kind::Value(name) => {
                text_field(reply, "type", if *name == "key" { "key" } else { "string" });
                text_field(reply, "display_text", name);
            }
            Kind::Sequence(parts) => {
                text_field(reply, "type", "block");
                arguments(parts, reply);
            }
            Kind::Choice(parts) => {
                text_field(reply, "type", "oneof");
                arguments(parts, reply);
            }
        }
    }
}

fn list(filter: &[&[u8]], reply: &mut Reply, served: Served) {
    let mut specs: Vec<_> = all().iter().filter(|spec| spec.is_offered(served)).collect();
    match filter {
        [] => {}
        [by, kind, value] if by.eq_ignore_ascii_case(b"filterby") => {
            match &*kind.to_ascii_lowercase() {
                b"module" => {
                    let named = module::ALL.into_iter().find(|it| it.name.as_bytes() == *value);
                    specs.retain(|spec| named.as_ref().is_some_and(|it| it.group == spec.group));
                }
                b"pattern" => {
                    specs.retain(|spec| glob::matches_ignoring_case(value, spec.name.as_bytes()));
                }
                b"aclcat" => {
                    let name = String::from_utf8_lossy(value).to_uppercase();
                    let category = Categories::from_name(&name).unwrap_or(Categories::empty());
                    specs.retain(|spec| spec.categories.intersects(category));
                }
                _ => return reply.error("ERR syntax error"),
            }
        }
        _ => return reply.error("ERR syntax error"),
    }
    reply.bulks(specs.iter().map(|spec| spec.name));
}

fn keys(request: &[&[u8]], with_flags: bool, reply: &mut Reply, served: Served) {
    let resolved = resolve(request);
    let spec = resolved.as_ref().map_or_else(ResolveError::spec, |spec| Some(*spec));
    let Some(spec) = spec.filter(|spec| spec.is_offered(served)) else {
        return reply.error("ERR Invalid command specified");
    };
    if !spec.has_keys() {
        return reply.error("ERR The command has no key arguments");
    }
    if resolved.is_err() {
        return reply.error("ERR Invalid number of arguments specified for command");
    }
    let positions: Vec<_> = spec.key_positions(request).collect();
    let counts_keys = spec.key_specs.iter().any(|keys| matches!(keys.search, KeySearch::Counted));
    let unconditional = usize::from(counts_keys && spec.first_key > 0);
    if positions.len() <= unconditional && !spec.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return reply.error("ERR Invalid arguments specified for command");
    }
    reply.array(positions.len());
    for position in positions {
        if with_flags {
            reply.array(2);
        }
        reply.bulk(request[position]);
        if with_flags {
            key_flags(spec.key_flags(request, position), reply);
        }
    }
}
