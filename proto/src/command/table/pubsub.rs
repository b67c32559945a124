//! Pub/Sub commands.

commands! {
    group Pubsub;

    Psubscribe "psubscribe" -2 "2.0.0" [DENYOOM PUBSUB NOSCRIPT LOADING STALE];
    Publish "publish" 3 "2.0.0" [PUBSUB LOADING STALE FAST MAY_REPLICATE];
    Pubsub "pubsub" -2 "2.8.0" [];
    PubsubChannels "pubsub|channels" -2 "2.8.0" [PUBSUB LOADING STALE];
    PubsubHelp "pubsub|help" 2 "6.2.0" [LOADING STALE];
    PubsubNumpat "pubsub|numpat" 2 "2.8.0" [PUBSUB LOADING STALE];
    PubsubNumsub "pubsub|numsub" -2 "2.8.0" [PUBSUB LOADING STALE];
    PubsubShardchannels "pubsub|shardchannels" -2 "7.0.0" [PUBSUB LOADING STALE];
    PubsubShardnumsub "pubsub|shardnumsub" -2 "7.0.0" [PUBSUB LOADING STALE];
    Punsubscribe "punsubscribe" -1 "2.0.0" [PUBSUB NOSCRIPT LOADING STALE];
    Spublish "spublish" 3 "7.0.0" [PUBSUB LOADING STALE FAST MAY_REPLICATE] keys[at(1) => NOT_KEY];
    Ssubscribe "ssubscribe" -2 "7.0.0" [DENYOOM PUBSUB NOSCRIPT LOADING STALE] keys[at(1).until(-1) => NOT_KEY];
    Subscribe "subscribe" -2 "2.0.0" [DENYOOM PUBSUB NOSCRIPT LOADING STALE];
    Sunsubscribe "sunsubscribe" -1 "7.0.0" [PUBSUB NOSCRIPT LOADING STALE] keys[at(1).until(-1) => NOT_KEY];
    Unsubscribe "unsubscribe" -1 "2.0.0" [PUBSUB NOSCRIPT LOADING STALE];
}
