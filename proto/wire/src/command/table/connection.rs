//! Connection commands.

commands! {
    group Connection;

    Auth "auth" -2 "1.0.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION]
        : "[username] password" "Logs this connection in.";
    Client "client" -2 "2.4.0" []
        : "" "Groups the commands about connections.";
    ClientActivity "client|activity" 2 "7.4.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION] tips[RANDOM]
        : "" "Lists a cluster node's clients by library, name and host, with their times and errors. Slotwise only.";
    ClientCaching "client|caching" 3 "6.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "<YES | NO>" "Decides whether the next command's keys are tracked.";
    ClientCapa "client|capa" -3 "8.0.0" [NOSCRIPT LOADING STALE ALLOW_BUSY] acl[CONNECTION]
        : "capability..." "Says what this client understands, such as a replica's REDIRECT.";
    ClientGetname "client|getname" 2 "2.6.9" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "" "Tells this connection's name.";
    ClientGetredir "client|getredir" 2 "6.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "" "Tells which connection receives this one's invalidations.";
    ClientHelp "client|help" 2 "5.0.0" [LOADING STALE] acl[CONNECTION]
        : "" "Explains the subcommands.";
    ClientId "client|id" 2 "5.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "" "Tells this connection's number.";
    ClientInfo "client|info" 2 "6.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION] tips[RANDOM]
        : "" "Describes this connection.";
    ClientKill "client|kill" -3 "2.4.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "ip:port | <ID client-id... | TYPE <NORMAL | MASTER | PRIMARY | SLAVE | REPLICA | PUBSUB> | USER username | \
           ADDR ip:port | LADDR ip:port | SKIPME <YES | NO> | MAXAGE maxage | IDLE idle | NAME name | FLAGS flags | \
           LIB-NAME lib-name | LIB-VER lib-ver | DB db | CAPA capa | IP ip | NOT-ID client-id... | NOT-TYPE type | \
           NOT-USER username | NOT-ADDR ip:port | NOT-LADDR ip:port | NOT-NAME name | NOT-FLAGS flags | \
           NOT-LIB-NAME lib-name | NOT-LIB-VER lib-ver | NOT-DB db | NOT-CAPA capa | NOT-IP ip>..."
          "Closes the connections that match.";
    ClientList "client|list" -2 "2.4.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION] tips[RANDOM]
        : "[ID client-id... | TYPE <NORMAL | MASTER | PRIMARY | SLAVE | REPLICA | PUBSUB> | USER username | \
           ADDR ip:port | LADDR ip:port | SKIPME <YES | NO> | MAXAGE maxage | IDLE idle | NAME name | FLAGS flags | \
           LIB-NAME lib-name | LIB-VER lib-ver | DB db | CAPA capa | IP ip | NOT-ID client-id... | NOT-TYPE type | \
           NOT-USER username | NOT-ADDR ip:port | NOT-LADDR ip:port | NOT-NAME name | NOT-FLAGS flags | \
           NOT-LIB-NAME lib-name | NOT-LIB-VER lib-ver | NOT-DB db | NOT-CAPA capa | NOT-IP ip]..."
          "Describes connections, one per line.";
    ClientMaintNotifications "client|maint_notifications" -3 "7.4.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "<ON [MOVING-ENDPOINT-TYPE type] | OFF>" "Asks a cluster node or a router for pushes that tell of failovers, moves and stops.";
    ClientNoEvict "client|no-evict" 3 "7.0.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "<ON | OFF>" "Exempts this connection from client eviction.";
    ClientNoTouch "client|no-touch" 3 "7.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "<ON | OFF>" "Keeps this connection's reads out of LRU and LFU statistics.";
    ClientPause "client|pause" -3 "3.0.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "timeout [WRITE | ALL]" "Holds all commands, or only writes, for a while.";
    ClientReply "client|reply" 3 "3.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "<ON | OFF | SKIP>" "Turns this connection's replies off or on.";
    ClientSetinfo "client|setinfo" 4 "7.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION] tips[ALL_NODES ALL_SUCCEEDED]
        : "<LIB-NAME libname | LIB-VER libver>" "Records the client library's name or version.";
    ClientSetname "client|setname" 3 "2.6.9" [NOSCRIPT LOADING STALE] acl[CONNECTION] tips[ALL_NODES ALL_SUCCEEDED]
        : "connection-name" "Names this connection.";
    ClientTracking "client|tracking" -3 "6.0.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "<ON | OFF> [REDIRECT client-id] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]"
          "Turns invalidation messages for a client-side cache on or off.";
    ClientTrackinginfo "client|trackinginfo" 2 "6.2.0" [NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "" "Describes this connection's tracking settings.";
    ClientUnblock "client|unblock" -3 "5.0.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "client-id [TIMEOUT | ERROR]" "Ends another connection's blocking wait.";
    ClientUnpause "client|unpause" 2 "6.2.0" [ADMIN NOSCRIPT LOADING STALE] acl[CONNECTION]
        : "" "Ends CLIENT PAUSE early.";
    Echo "echo" 2 "1.0.0" [LOADING STALE FAST] acl[CONNECTION]
        : "message" "Sends its argument back.";
    Hello "hello" -1 "6.0.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION]
        : "[protover [AUTH username password] [SETNAME clientname]]"
          "Picks the protocol version and describes the server.";
    Ping "ping" -1 "1.0.0" [FAST] acl[CONNECTION] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "[message]" "Checks that the server answers.";
    Quit "quit" -1 "1.0.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION]
        : "" "Ends this connection.";
    Reset "reset" 1 "6.2.0" [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] acl[CONNECTION]
        : "" "Puts this connection back as it was when it opened.";
    Select "select" 2 "1.0.0" [LOADING STALE FAST] acl[CONNECTION]
        : "index" "Switches this connection to another database.";
}
