//! What the router does with each command of the table.

use std::sync::LazyLock;

use slotwise_wire::command::{self, CommandId, Flags, Spec};

use super::merge::{self, Merge};
use super::{
    Outcome, Request, blocking, clients, connection, hot_keys, info, keyspace, login, maintenance,
    scripts, split, tracking, transaction,
};
use crate::client::Session;

type Handler = fn(&mut Session, Request) -> Outcome;

#[derive(Clone, Copy)]
pub enum Reach {
    /// Each one's primary.
    Shards,
    Nodes,
}

#[derive(Clone, Copy)]
pub enum Handling {
    /// To the owner of its keys, or anywhere if it has none.
    Keyed,
    Anywhere,
    Publish,
    Everywhere(Reach, Merge),
    Special(Handler),
    /// The same, but after all earlier requests and before any later one.
    Alone(Handler),
    /// For a spread database. In a whole one it goes to the home slot, like a command with keys.
    Database(Handler),
    Unavailable,
}

#[inline]
pub fn handling(id: CommandId) -> Handling {
    static TABLE: LazyLock<Vec<Handling>> =
        LazyLock::new(|| command::all().iter().map(choose).collect());
    TABLE[id as usize]
}

pub fn is_served(id: CommandId) -> bool {
    !matches!(handling(id), Handling::Unavailable)
}

fn choose(spec: &Spec) -> Handling {
    use CommandId::*;
    use Handling::{Alone, Anywhere, Database, Everywhere, Keyed, Special, Unavailable};
    use Reach::{Nodes, Shards};
    let family = spec.container().unwrap_or(spec).id;
    match spec.id {
        Del | Exists | JsonMget | JsonMset | Mget | Mset | Touch | Unlink => Special(split::split),
        Scan => Database(keyspace::scan),
        Clusterscan => Special(keyspace::cluster_scan),
        Keys => Database(keyspace::keys),
        Randomkey => Database(keyspace::random_key),
        Dbsize => Database(|it, request| Ok(it.everywhere(Shards, request, merge::sum))),
        Flushdb => Database(|it, request| Ok(it.everywhere(Shards, request, merge::all_succeeded))),
        Eval | EvalRo | Evalsha | EvalshaRo => Special(scripts::eval),
        ScriptExists => Alone(scripts::exists),
        ScriptFlush => Alone(scripts::flush),
        Info => Alone(info::info),
        Wait | Waitaof => Alone(blocking::wait),
        Publish => Handling::Publish,

        Lastsave => Everywhere(Shards, merge::least),
        FunctionKill | ScriptKill | ScriptShow => Everywhere(Shards, merge::any_success),
        FunctionStats => Everywhere(Shards, merge::running_function),
        Bgsave => Special(|it, request| {
            let cancels =
                request.argv.last().is_some_and(|word| word.eq_ignore_ascii_case(b"cancel"));
            Ok(it.everywhere(
                Shards,
                request,
                if cancels { merge::any_success } else { merge::all_succeeded },
            ))
        }),
        Bgrewriteaof | Flushall | FunctionDelete | FunctionFlush | FunctionLoad
        | FunctionRestore | Save | ScriptLoad => Everywhere(Shards, merge::all_succeeded),
        CommandlogReset | ConfigResetstat | ConfigRewrite | ConfigSet | HotkeysReset
        | MemoryPurge | SlowlogReset => Everywhere(Nodes, merge::all_succeeded),
        CommandlogGet | PubsubChannels | PubsubShardchannels | SlowlogGet => {
            Everywhere(Nodes, merge::union)
        }
        // A router may subscribe to one pattern on every node.
        PubsubNumpat => Everywhere(Nodes, merge::greatest),
        CommandlogLen | PubsubNumsub | PubsubShardnumsub | SlowlogLen => {
            Everywhere(Nodes, merge::sum)
        }
        HotkeysGet => Alone(hot_keys::get),
        HotkeysStart => Special(hot_keys::start),
        HotkeysStop => Everywhere(Nodes, hot_keys::merge_stops),
        ClusterKeyslot | ConfigGet | FunctionDump | FunctionList | Lolwut | ModuleList
        | ScriptDebug | Swapdb | Time => Anywhere,

        Multi => Special(transaction::multi),
        Exec => Special(transaction::exec),
        Discard => Special(transaction::discard),
        Watch => Alone(transaction::watch),
        Unwatch => Special(transaction::unwatch),

        Auth => Alone(login::auth),
        Hello => Alone(login::hello),
        Reset => Alone(login::reset),
        Select => Special(login::select),
        ClientNoTouch => Special(login::no_touch),
        Subscribe | Psubscribe | Ssubscribe | Unsubscribe | Punsubscribe | Sunsubscribe => {
            Alone(connection::change_subscriptions)
        }
        Readonly | Readwrite => Alone(connection::read_mode),
        Echo | Ping | Quit | Role => Special(connection::small_talk),
        ClientCapa | ClientGetname | ClientId | ClientInfo | ClientSetinfo | ClientSetname => {
            Special(clients::own)
        }
        ClientMaintNotifications => Special(maintenance::switch),
        ClientNoEvict => Alone(clients::no_evict),
        ClientReply => Special(clients::reply_mode),
        ClientUnblock => Alone(clients::unblock),
        ClientTracking => Alone(tracking::switch),
        ClientCaching => Special(tracking::caching),
        ClientGetredir | ClientTrackinginfo => Special(tracking::describe),
        ClientKill => Alone(clients::kill),
        ClientList => Alone(clients::list),

        Migrate | RestoreAsking => Unavailable,
        // A router's client knows of no slots.
        ClusterCancelslotmigrations
        | ClusterFlushslot
        | ClusterGetslotmigrations
        | ClusterMigrateslots
        | ClusterMigration
        | ClusterSyncslots
        | Trimslots => Unavailable,
        _ if family == Acl => Anywhere,
        _ if family == Command || spec.short_name() == "help" => Special(connection::describe),
        _ if spec.flags.contains(Flags::BLOCKING) => Special(blocking::block),
        _ if !spec.key_specs.is_empty() => Keyed,
        _ => Unavailable,
    }
}
