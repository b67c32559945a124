//! Cluster commands.

commands! {
    group Cluster;

    Asking "asking" 1 "3.0.0" [FAST] acl[CONNECTION];
    Cluster "cluster" -2 "3.0.0" [];
    ClusterAddslots "cluster|addslots" -3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterAddslotsrange "cluster|addslotsrange" -4 "7.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterBumpepoch "cluster|bumpepoch" 2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING] tips[RANDOM];
    ClusterCountFailureReports "cluster|count-failure-reports" 3 "3.0.0" [ADMIN LOADING STALE] tips[RANDOM];
    ClusterCountkeysinslot "cluster|countkeysinslot" 3 "3.0.0" [STALE];
    ClusterDelslots "cluster|delslots" -3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterDelslotsrange "cluster|delslotsrange" -4 "7.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterFailover "cluster|failover" -2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterFlushslots "cluster|flushslots" 2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterForget "cluster|forget" 3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterGetkeysinslot "cluster|getkeysinslot" 4 "3.0.0" [STALE] tips[RANDOM];
    ClusterHelp "cluster|help" 2 "5.0.0" [LOADING STALE];
    ClusterInfo "cluster|info" 2 "3.0.0" [LOADING STALE] tips[RANDOM];
    ClusterKeyslot "cluster|keyslot" 3 "3.0.0" [LOADING STALE];
    ClusterLinks "cluster|links" 2 "7.0.0" [LOADING STALE] tips[RANDOM];
    ClusterMeet "cluster|meet" -4 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterMyid "cluster|myid" 2 "3.0.0" [LOADING STALE];
    ClusterMyshardid "cluster|myshardid" 2 "7.2.0" [LOADING STALE] tips[RANDOM];
    ClusterNodes "cluster|nodes" 2 "3.0.0" [LOADING STALE] tips[RANDOM];
    ClusterReplicas "cluster|replicas" 3 "5.0.0" [ADMIN LOADING STALE] tips[RANDOM];
    ClusterReplicate "cluster|replicate" 3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterReset "cluster|reset" -2 "3.0.0" [ADMIN NOSCRIPT STALE];
    ClusterSaveconfig "cluster|saveconfig" 2 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterSetConfigEpoch "cluster|set-config-epoch" 3 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterSetslot "cluster|setslot" -4 "3.0.0" [ADMIN STALE NO_ASYNC_LOADING];
    ClusterShards "cluster|shards" 2 "7.0.0" [LOADING STALE] tips[RANDOM];
    ClusterSlaves "cluster|slaves" 3 "3.0.0" [ADMIN LOADING STALE] tips[RANDOM];
    ClusterSlots "cluster|slots" 2 "3.0.0" [LOADING STALE] tips[RANDOM];
    Readonly "readonly" 1 "3.0.0" [LOADING STALE FAST] acl[CONNECTION];
    Readwrite "readwrite" 1 "3.0.0" [LOADING STALE FAST] acl[CONNECTION];
}
