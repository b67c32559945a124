//! Server commands.

commands! {
    group Server;

    Acl "acl" -2 "6.0.0" []
        : "" "Groups the commands about users and their rights.";
    AclCat "acl|cat" -2 "6.0.0" [NOSCRIPT LOADING STALE]
        : "[category]" "Lists the command categories, or one category's commands.";
    AclDeluser "acl|deluser" -3 "6.0.0" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "username..." "Removes users and closes their connections.";
    AclDryrun "acl|dryrun" -4 "7.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "username command [arg]..." "Tells whether a user may run a command.";
    AclGenpass "acl|genpass" -2 "6.0.0" [NOSCRIPT LOADING STALE]
        : "[bits]" "Makes up a random password.";
    AclGetuser "acl|getuser" 3 "6.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "username" "Describes one user's rights.";
    AclHelp "acl|help" 2 "6.0.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    AclList "acl|list" 2 "6.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "" "Describes every user, one per line.";
    AclLoad "acl|load" 2 "6.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "" "Reads the users from the ACL file again.";
    AclLog "acl|log" -2 "6.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "[count | RESET]" "Shows or clears recent refusals.";
    AclSave "acl|save" 2 "6.0.0" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "" "Writes the users to the ACL file.";
    AclSetuser "acl|setuser" -3 "6.0.0" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "username [rule]..." "Adds a user or changes one's rights.";
    AclUsers "acl|users" 2 "6.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "" "Lists the user names.";
    AclWhoami "acl|whoami" 2 "6.0.0" [NOSCRIPT LOADING STALE]
        : "" "Tells which user this connection is.";
    Bgrewriteaof "bgrewriteaof" 1 "1.0.0" [ADMIN NOSCRIPT NO_ASYNC_LOADING]
        : "" "Compacts the append-only file in the background.";
    Bgsave "bgsave" -1 "1.0.0" [ADMIN NOSCRIPT NO_ASYNC_LOADING]
        : "[SCHEDULE | CANCEL]" "Writes a snapshot in the background, or stops doing so.";
    Command "command" -1 "2.8.13" [LOADING STALE] acl[CONNECTION] tips[UNORDERED]
        : "" "Describes every command.";
    CommandCount "command|count" 2 "2.8.13" [LOADING STALE] acl[CONNECTION]
        : "" "Tells how many commands there are.";
    CommandDocs "command|docs" -2 "7.0.0" [LOADING STALE] acl[CONNECTION] tips[UNORDERED]
        : "[command-name]..." "Gives the documentation of commands.";
    CommandGetkeys "command|getkeys" -3 "2.8.13" [LOADING STALE] acl[CONNECTION]
        : "command [arg]..." "Picks the keys out of a request.";
    CommandGetkeysandflags "command|getkeysandflags" -3 "7.0.0" [LOADING STALE] acl[CONNECTION]
        : "command [arg]..." "Picks the keys out of a request and tells how each is used.";
    CommandHelp "command|help" 2 "5.0.0" [LOADING STALE] acl[CONNECTION]
        : "" "Explains the subcommands.";
    CommandInfo "command|info" -2 "2.8.13" [LOADING STALE] acl[CONNECTION] tips[UNORDERED]
        : "[command-name]..." "Gives the arity, flags and key positions of commands.";
    CommandList "command|list" -2 "7.0.0" [LOADING STALE] acl[CONNECTION] tips[UNORDERED]
        : "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]" "Lists command names.";
    Commandlog "commandlog" -2 "8.1.0" []
        : "" "Groups the commands about slow and large commands.";
    CommandlogGet "commandlog|get" 4 "8.1.0" [ADMIN LOADING STALE] tips[ALL_NODES RANDOM]
        : "count <SLOW | LARGE-REQUEST | LARGE-REPLY>" "Shows the latest entries of a log.";
    CommandlogHelp "commandlog|help" 2 "8.1.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    CommandlogLen "commandlog|len" 3 "8.1.0" [ADMIN LOADING STALE] tips[ALL_NODES AGG_SUM RANDOM]
        : "<SLOW | LARGE-REQUEST | LARGE-REPLY>" "Counts the entries of a log.";
    CommandlogReset "commandlog|reset" 3 "8.1.0" [ADMIN LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "<SLOW | LARGE-REQUEST | LARGE-REPLY>" "Empties a log.";
    Config "config" -2 "2.0.0" []
        : "" "Groups the commands about settings.";
    ConfigGet "config|get" -3 "2.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "parameter..." "Reads the settings that fit glob patterns.";
    ConfigHelp "config|help" 2 "5.0.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    ConfigResetstat "config|resetstat" 2 "2.0.0" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "" "Sets INFO's counters back to zero.";
    ConfigRewrite "config|rewrite" 2 "2.8.0" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "" "Writes the current settings to the configuration file.";
    ConfigSet "config|set" -4 "2.0.0" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "<parameter value>..." "Changes settings while the server runs.";
    Dbsize "dbsize" 1 "1.0.0" [READONLY FAST] acl[KEYSPACE] tips[ALL_SHARDS AGG_SUM]
        : "" "Counts the keys of the current database.";
    Debug "debug" -2 "1.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "" "Reaches into the server, for tests.";
    Failover "failover" -1 "6.2.0" [ADMIN NOSCRIPT STALE]
        : "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]" "Swaps roles with a replica.";
    Flushall "flushall" -1 "1.0.0" [WRITE] acl[KEYSPACE DANGEROUS] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "[ASYNC | SYNC]" "Empties every database.";
    Flushdb "flushdb" -1 "1.0.0" [WRITE] acl[KEYSPACE DANGEROUS] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "[ASYNC | SYNC]" "Empties the current database.";
    Hotkeys "hotkeys" -2 "8.6.0" []
        : "" "Groups the commands that find the busiest keys.";
    HotkeysGet "hotkeys|get" 2 "8.6.0" [ADMIN NOSCRIPT] tips[RANDOM SPECIAL_REQUEST SPECIAL_RESPONSE]
        : "" "Lists the keys that took the most time or bytes, and the clients that sent them.";
    HotkeysHelp "hotkeys|help" 2 "8.6.1" [LOADING STALE]
        : "" "Explains the subcommands.";
    HotkeysReset "hotkeys|reset" 2 "8.6.0" [ADMIN NOSCRIPT] tips[SPECIAL_REQUEST]
        : "" "Forgets what was measured.";
    HotkeysStart "hotkeys|start" -2 "8.6.0" [ADMIN NOSCRIPT] tips[SPECIAL_REQUEST]
        : "METRICS count [CPU] [NET] [COUNT k] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot...]"
          "Starts measuring each key's time or bytes.";
    HotkeysStop "hotkeys|stop" 2 "8.6.0" [ADMIN NOSCRIPT] tips[SPECIAL_REQUEST]
        : "" "Stops measuring, and keeps the result.";
    Info "info" -1 "1.0.0" [LOADING STALE] acl[DANGEROUS] tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE]
        : "[section]..." "Reports the server's state and counters.";
    Lastsave "lastsave" 1 "1.0.0" [LOADING STALE FAST] acl[ADMIN DANGEROUS] tips[RANDOM]
        : "" "Tells when the last snapshot was completed.";
    Latency "latency" -2 "2.8.13" []
        : "" "Groups the commands about delays.";
    LatencyDoctor "latency|doctor" 2 "2.8.13" [ADMIN NOSCRIPT LOADING STALE] tips[RANDOM ALL_NODES SPECIAL_RESPONSE]
        : "" "Explains recent delays in prose.";
    LatencyGraph "latency|graph" 3 "2.8.13" [ADMIN NOSCRIPT LOADING STALE] tips[RANDOM ALL_NODES SPECIAL_RESPONSE]
        : "event" "Draws an event's delays.";
    LatencyHelp "latency|help" 2 "2.8.13" [LOADING STALE]
        : "" "Explains the subcommands.";
    LatencyHistogram "latency|histogram" -2 "7.0.0" [ADMIN NOSCRIPT LOADING STALE]
        tips[RANDOM ALL_NODES SPECIAL_RESPONSE]
        : "[command]..." "Shows how the run times of commands are distributed.";
    LatencyHistory "latency|history" 3 "2.8.13" [ADMIN NOSCRIPT LOADING STALE] tips[RANDOM ALL_NODES SPECIAL_RESPONSE]
        : "event" "Lists an event's delays.";
    LatencyHotkeys "latency|hotkeys" 3 "8.0.0" [ADMIN NOSCRIPT LOADING STALE] tips[RANDOM ALL_NODES SPECIAL_RESPONSE]
        : "milliseconds" "Lists the keys that a sample of recent commands named most. Slotwise only.";
    LatencyLatest "latency|latest" 2 "2.8.13" [ADMIN NOSCRIPT LOADING STALE] tips[RANDOM ALL_NODES SPECIAL_RESPONSE]
        : "" "Shows each event's most recent delay.";
    LatencyReset "latency|reset" -2 "2.8.13" [ADMIN NOSCRIPT LOADING STALE] tips[ALL_NODES AGG_SUM]
        : "[event]..." "Forgets recorded delays.";
    Lolwut "lolwut" -1 "5.0.0" [READONLY FAST]
        : "[VERSION version]" "Shows the version.";
    Memory "memory" -2 "4.0.0" []
        : "" "Groups the commands about memory.";
    MemoryDoctor "memory|doctor" 2 "4.0.0" [] tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE]
        : "" "Explains memory use in prose.";
    MemoryHelp "memory|help" 2 "4.0.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    MemoryMallocStats "memory|malloc-stats" 2 "4.0.0" [] tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE]
        : "" "Shows the allocator's own report.";
    MemoryPurge "memory|purge" 2 "4.0.0" [] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "" "Hands unused pages back to the system.";
    MemoryStats "memory|stats" 2 "4.0.0" [] tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE]
        : "" "Breaks memory use down.";
    MemorySurvey "memory|survey" 3 "8.0.0" [ADMIN NOSCRIPT] tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE]
        : "cursor" "Walks on through the keys, listing those that are big or just past an encoding limit. Slotwise only.";
    MemoryUsage "memory|usage" -3 "4.0.0" [READONLY] keys[at(2) => RO]
        : "key [SAMPLES count]" "Tells how many bytes a key takes.";
    Module "module" -2 "4.0.0" []
        : "" "Groups the commands about modules. Those that Slotwise lists are built in.";
    ModuleHelp "module|help" 2 "5.0.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    ModuleList "module|list" 2 "4.0.0" [ADMIN NOSCRIPT] tips[UNORDERED]
        : "" "Lists the loaded modules.";
    Monitor "monitor" 1 "1.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "" "Streams every command that the server runs.";
    Psync "psync" -3 "2.8.0" [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI]
        : "replicationid offset" "Starts or resumes a replication stream.";
    Replconf "replconf" -1 "3.0.0" [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY]
        : "" "Exchanges replication settings and offsets.";
    Replicaof "replicaof" 3 "5.0.0" [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING]
        : "<host port | NO ONE>" "Follows another server, or stops following.";
    RestoreAsking "restore-asking" -4 "3.0.0" [WRITE DENYOOM ASKING] acl[KEYSPACE DANGEROUS] keys[at(1) => OW UPDATE]
        : "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]"
          "RESTORE into a slot that is being imported.";
    Role "role" 1 "2.8.12" [NOSCRIPT LOADING STALE FAST] acl[ADMIN DANGEROUS]
        : "" "Tells whether this is a primary or a replica, and how far along.";
    Save "save" 1 "1.0.0" [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI]
        : "" "Writes a snapshot and replies when it is done.";
    Shutdown "shutdown" -1 "1.0.0" [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY]
        : "[NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]" "Stops the server, saving first if so configured.";
    Slaveof "slaveof" 3 "1.0.0" [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING]
        : "<host port | NO ONE>" "The older name of REPLICAOF.";
    Slowlog "slowlog" -2 "2.2.12" []
        : "" "Groups the commands about slow commands.";
    SlowlogGet "slowlog|get" -2 "2.2.12" [ADMIN LOADING STALE] tips[ALL_NODES RANDOM]
        : "[count]" "Shows the latest slow commands.";
    SlowlogHelp "slowlog|help" 2 "6.2.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    SlowlogLen "slowlog|len" 2 "2.2.12" [ADMIN LOADING STALE] tips[ALL_NODES AGG_SUM RANDOM]
        : "" "Counts the recorded slow commands.";
    SlowlogReset "slowlog|reset" 2 "2.2.12" [ADMIN LOADING STALE] tips[ALL_NODES ALL_SUCCEEDED]
        : "" "Forgets the recorded slow commands.";
    Swapdb "swapdb" 3 "4.0.0" [WRITE FAST] acl[KEYSPACE DANGEROUS]
        : "index1 index2" "Exchanges the contents of two databases.";
    Sync "sync" 1 "1.0.0" [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI]
        : "" "Starts a replication stream from scratch.";
    Time "time" 1 "2.6.0" [LOADING STALE FAST] tips[RANDOM]
        : "" "Reads the server's clock.";
}
