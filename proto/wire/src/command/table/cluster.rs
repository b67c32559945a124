//! Cluster commands.

commands! {
    group Cluster;

    Asking "asking" 1 "3.0.0" [FAST] acl[CONNECTION]
        : "" "Lets the next command use a slot that is being imported.";
    Cluster "cluster" -2 "3.0.0" []
        : "" "Groups the commands that inspect and change the cluster.";
    ClusterAddslots "cluster|addslots" -3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "slot..." "Claims unowned slots for this node.";
    ClusterAddslotsrange "cluster|addslotsrange" -4 "7.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "<start-slot end-slot>..." "Claims ranges of unowned slots for this node.";
    ClusterBumpepoch "cluster|bumpepoch" 2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING] tips[RANDOM]
        : "" "Asks for a new configuration epoch.";
    ClusterCancelslotmigrations "cluster|cancelslotmigrations" 2 "9.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "" "Stops the atomic moves of slots from this shard.";
    ClusterCountFailureReports "cluster|count-failure-reports" 3 "3.0.0" [ADMIN LOADING STALE] tips[RANDOM]
        : "node-id" "Tells how many nodes suspect the given one.";
    ClusterCountkeysinslot "cluster|countkeysinslot" 3 "3.0.0" [STALE]
        : "slot" "Counts this node's keys in a slot.";
    ClusterDelslots "cluster|delslots" -3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "slot..." "Leaves slots without an owner.";
    ClusterDelslotsrange "cluster|delslotsrange" -4 "7.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "<start-slot end-slot>..." "Leaves ranges of slots without an owner.";
    ClusterFailover "cluster|failover" -2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "[FORCE | TAKEOVER]" "Makes this replica its shard's primary.";
    ClusterFlushslot "cluster|flushslot" -3 "9.0.0" [WRITE ADMIN NO_ASYNC_LOADING] acl[KEYSPACE]
        : "slot [ASYNC | SYNC]" "Deletes a slot's keys in every database.";
    ClusterFlushslots "cluster|flushslots" 2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "" "Gives up all of this node's slots.";
    ClusterForget "cluster|forget" 3 "3.0.0" [ADMIN LOADING STALE]
        : "node-id" "Takes a node out of the cluster.";
    ClusterGetkeysinslot "cluster|getkeysinslot" 4 "3.0.0" [STALE] tips[RANDOM]
        : "slot count" "Lists some of this node's keys in a slot.";
    ClusterGetslotmigrations "cluster|getslotmigrations" 2 "9.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "" "Describes this shard's running and recent atomic moves.";
    ClusterHelp "cluster|help" 2 "5.0.0" [LOADING STALE]
        : "" "Explains the subcommands.";
    ClusterInfo "cluster|info" 2 "3.0.0" [LOADING STALE] tips[RANDOM]
        : "" "Sums up the cluster's health.";
    ClusterKeyslot "cluster|keyslot" 3 "3.0.0" [LOADING STALE]
        : "key" "Tells which slot a key belongs to.";
    ClusterLayout "cluster|layout" 2 "7.4.0" [LOADING STALE]
        : "" "Gives the home slot of each whole database, and the colocated prefixes.";
    ClusterLinks "cluster|links" 2 "7.0.0" [LOADING STALE] tips[RANDOM]
        : "" "Lists the cluster bus connections.";
    ClusterMeet "cluster|meet" -4 "3.0.0" [ADMIN LOADING STALE]
        : "ip port [cluster-bus-port]" "Joins this node and another in one cluster.";
    ClusterMigrateslots "cluster|migrateslots" -4 "9.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "<SLOTSRANGE <start-slot end-slot>... NODE node-id>..." "Starts moving slots atomically to other shards.";
    ClusterMigration "cluster|migration" -4 "8.4.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "<IMPORT <start-slot end-slot>... | CANCEL <ID task-id | ALL> | STATUS <ID task-id | ALL>>"
          "Starts moving slots atomically to this shard, or stops or describes such moves.";
    ClusterMyid "cluster|myid" 2 "3.0.0" [LOADING STALE]
        : "" "Tells this node's id.";
    ClusterMyshardid "cluster|myshardid" 2 "7.2.0" [LOADING STALE] tips[RANDOM]
        : "" "Tells the id of this node's shard.";
    ClusterNodes "cluster|nodes" 2 "3.0.0" [LOADING STALE] tips[RANDOM]
        : "" "Describes every node, one per line.";
    ClusterReplicas "cluster|replicas" 3 "5.0.0" [ADMIN LOADING STALE] tips[RANDOM]
        : "node-id" "Describes the replicas of a primary.";
    ClusterReplicate "cluster|replicate" 3 "3.0.0" [ADMIN LOADING STALE]
        : "node-id" "Makes this node a replica of another.";
    ClusterReset "cluster|reset" -2 "3.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "[HARD | SOFT]" "Makes this node leave its cluster.";
    ClusterSaveconfig "cluster|saveconfig" 2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "" "Writes this node's view of the cluster to disk.";
    ClusterSecret "cluster|secret" 2 "8.0.0" [ADMIN NOSCRIPT LOADING STALE]
        : "" "Slotwise only: tells the cluster secret, which operator commands need.";
    ClusterSetConfigEpoch "cluster|set-config-epoch" 3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "config-epoch" "Gives a new node its first epoch.";
    ClusterSetslot "cluster|setslot" -4 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING]
        : "slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE> [TIMEOUT timeout]"
          "Opens, closes or abandons the move of a slot.";
    ClusterShards "cluster|shards" 2 "7.0.0" [LOADING STALE] tips[RANDOM]
        : "" "Describes each shard with its slots and nodes.";
    ClusterSlaves "cluster|slaves" 3 "3.0.0" [ADMIN LOADING STALE] tips[RANDOM]
        : "node-id" "The older name of CLUSTER REPLICAS.";
    ClusterSlotStats "cluster|slot-stats" -4 "8.2.0" [LOADING STALE] tips[RANDOM ALL_SHARDS]
        : "<SLOTSRANGE start-slot end-slot | ORDERBY metric [LIMIT limit] [ASC | DESC]>"
          "Tells how much each of this shard's slots holds and is used.";
    ClusterSlots "cluster|slots" 2 "3.0.0" [LOADING STALE] tips[RANDOM]
        : "" "Lists each slot range with the nodes that serve it.";
    ClusterSyncslots "cluster|syncslots" -3 "8.4.0" [ADMIN STALE NO_ASYNC_LOADING] tips[RANDOM]
        : "subcommand [arg]..." "Is skipped in the stream of a Redis or Valkey primary, and refused from clients.";
    Clusterscan "clusterscan" -2 "9.1.0" [READONLY] acl[KEYSPACE] keys[at(1) => NOT_KEY]
        tips[RANDOM SPECIAL_REQUEST SPECIAL_RESPONSE]
        : "cursor [MATCH pattern] [COUNT count] [TYPE type] [SLOT slot]" "Walks through the keys of the whole cluster.";
    Readonly "readonly" 1 "3.0.0" [LOADING STALE FAST] acl[CONNECTION]
        : "" "Lets this connection read from a replica.";
    Readwrite "readwrite" 1 "3.0.0" [LOADING STALE FAST] acl[CONNECTION]
        : "" "Undoes READONLY.";
    Trimslots "trimslots" -5 "8.4.0" [WRITE] acl[KEYSPACE DANGEROUS]
        : "RANGES numranges <startslot endslot>..." "Deletes the keys of slots that have left this node.";
}
