//! Pub/Sub commands.

commands! {
    group Pubsub;

    Psubscribe "psubscribe" -2 "2.0.0" [DENYOOM PUBSUB NOSCRIPT LOADING STALE]
        : "pattern..." "Starts receiving from the channels that fit glob patterns.";
    Publish "publish" 3 "2.0.0" [PUBSUB LOADING STALE FAST MAY_REPLICATE]
        : "channel message" "Sends a message to a channel's subscribers.";
    Pubsub "pubsub" -2 "2.8.0" []
        : "" "Groups the commands that show who subscribes to what.";
    PubsubChannels "pubsub|channels" -2 "2.8.0" [PUBSUB LOADING STALE]
        : "[pattern]" "Lists the channels that have subscribers.";
    PubsubHelp "pubsub|help" 2 "6.2.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    PubsubNumpat "pubsub|numpat" 2 "2.8.0" [PUBSUB LOADING STALE]
        : "" "Counts the patterns that have subscribers.";
    PubsubNumsub "pubsub|numsub" -2 "2.8.0" [PUBSUB LOADING STALE]
        : "[channel]..." "Counts each channel's subscribers.";
    PubsubShardchannels "pubsub|shardchannels" -2 "7.0.0" [PUBSUB LOADING STALE]
        : "[pattern]" "Lists the shard channels that have subscribers.";
    PubsubShardnumsub "pubsub|shardnumsub" -2 "7.0.0" [PUBSUB LOADING STALE]
        : "[shardchannel]..." "Counts each shard channel's subscribers.";
    Punsubscribe "punsubscribe" -1 "2.0.0" [PUBSUB NOSCRIPT LOADING STALE]
        : "[pattern]..." "Ends pattern subscriptions.";
    Spublish "spublish" 3 "7.0.0" [PUBSUB LOADING STALE FAST MAY_REPLICATE] keys[at(1) => NOT_KEY]
        : "shardchannel message" "Sends a message within the shard that owns the channel.";
    Ssubscribe "ssubscribe" -2 "7.0.0" [DENYOOM PUBSUB NOSCRIPT LOADING STALE] keys[at(1).until(-1) => NOT_KEY]
        : "shardchannel..." "Starts receiving from shard channels.";
    Subscribe "subscribe" -2 "2.0.0" [DENYOOM PUBSUB NOSCRIPT LOADING STALE]
        : "channel..." "Starts receiving from channels.";
    Sunsubscribe "sunsubscribe" -1 "7.0.0" [PUBSUB NOSCRIPT LOADING STALE] keys[at(1).until(-1) => NOT_KEY]
        : "[shardchannel]..." "Ends shard channel subscriptions.";
    Unsubscribe "unsubscribe" -1 "2.0.0" [PUBSUB NOSCRIPT LOADING STALE]
        : "[channel]..." "Ends channel subscriptions.";
}
