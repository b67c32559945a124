//! Transaction commands.

commands! {
    group Transactions;

    Discard "discard" 1 "2.0.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION];
    Exec "exec" 1 "1.2.0" [NOSCRIPT LOADING STALE SKIP_SLOWLOG] acl[TRANSACTION];
    Multi "multi" 1 "1.2.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION];
    Unwatch "unwatch" 1 "2.2.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION];
    Watch "watch" -2 "2.2.0" [NOSCRIPT LOADING STALE FAST ALLOW_BUSY] acl[TRANSACTION] keys[at(1).until(-1) => RO];
}
