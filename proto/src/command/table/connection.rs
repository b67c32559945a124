//! Connection commands.

commands! {
    group Connection;

    Auth "auth" -2 "1.0.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION];
    Client "client" -2 "2.4.0" [];
    ClientCaching "client|caching" 3 "6.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientGetname "client|getname" 2 "2.6.9" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientGetredir "client|getredir" 2 "6.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientHelp "client|help" 2 "5.0.0" [LOADING STALE] acl[CONNECTION];
    ClientId "client|id" 2 "5.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientInfo "client|info" 2 "6.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION] tips[RANDOM];
    ClientKill "client|kill" -3 "2.4.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientList "client|list" -2 "2.4.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION] tips[RANDOM];
    ClientNoEvict "client|no-evict" 3 "7.0.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientNoTouch "client|no-touch" 3 "7.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientPause "client|pause" -3 "3.0.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientReply "client|reply" 3 "3.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientSetinfo "client|setinfo" 4 "7.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION] tips[ALL_NODES ALL_SUCCEEDED];
    ClientSetname "client|setname" 3 "2.6.9" [NOSCRIPT LOADING STALE] acl[CONNECTION] tips[ALL_NODES ALL_SUCCEEDED];
    ClientTracking "client|tracking" -3 "6.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientTrackinginfo "client|trackinginfo" 2 "6.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientUnblock "client|unblock" -3 "5.0.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION];
    ClientUnpause "client|unpause" 2 "6.2.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION];
    Echo "echo" 2 "1.0.0" [LOADING STALE FAST] acl[CONNECTION];
    Hello "hello" -1 "6.0.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION];
    Ping "ping" -1 "1.0.0" [FAST] acl[CONNECTION] tips[ALL_SHARDS ALL_SUCCEEDED];
    Quit "quit" -1 "1.0.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION];
    Reset "reset" 1 "6.2.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION];
    Select "select" 2 "1.0.0" [LOADING STALE FAST] acl[CONNECTION];
}
