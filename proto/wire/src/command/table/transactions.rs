//! Transaction commands.

commands! {
    group Transactions;

    Discard "discard" 1 "2.0.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION]
        : "" "Abandons the open transaction.";
    Exec "exec" 1 "1.2.0" [NOSCRIPT LOADING STALE SKIP_SLOWLOG] acl[TRANSACTION]
        : "" "Runs the queued commands atomically.";
    Multi "multi" 1 "1.2.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION]
        : "" "Starts queueing commands for EXEC.";
    Unwatch "unwatch" 1 "2.2.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION]
        : "" "Ends every WATCH of this connection.";
    Watch "watch" -2 "2.2.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION] keys[at(1).until(-1) => RO]
        : "key..." "Makes the next EXEC fail if these keys change first.";
}
