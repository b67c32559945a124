//! Scripting commands.

commands! {
    group Scripting;

    Eval "eval" -3 "2.6.0" [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE] acl[SCRIPTING]
        keys[counted(2) => RW ACCESS UPDATE];
    EvalRo "eval_ro" -3 "7.0.0" [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS] acl[SCRIPTING]
        keys[counted(2) => RO ACCESS];
    Evalsha "evalsha" -3 "2.6.0" [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE] acl[SCRIPTING]
        keys[counted(2) => RW ACCESS UPDATE];
    EvalshaRo "evalsha_ro" -3 "7.0.0" [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS] acl[SCRIPTING]
        keys[counted(2) => RO ACCESS];
    Fcall "fcall" -3 "7.0.0" [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE] acl[SCRIPTING]
        keys[counted(2) => RW ACCESS UPDATE];
    FcallRo "fcall_ro" -3 "7.0.0" [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS] acl[SCRIPTING]
        keys[counted(2) => RO ACCESS];
    Function "function" -2 "7.0.0" [];
    FunctionDelete "function|delete" 3 "7.0.0" [WRITE NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS ALL_SUCCEEDED];
    FunctionDump "function|dump" 2 "7.0.0" [NOSCRIPT] acl[SCRIPTING];
    FunctionFlush "function|flush" -2 "7.0.0" [WRITE NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS ALL_SUCCEEDED];
    FunctionHelp "function|help" 2 "7.0.0" [LOADING STALE] acl[SCRIPTING];
    FunctionKill "function|kill" 2 "7.0.0" [NOSCRIPT ALLOW_BUSY] acl[SCRIPTING] tips[ALL_SHARDS ONE_SUCCEEDED];
    FunctionList "function|list" -2 "7.0.0" [NOSCRIPT] acl[SCRIPTING] tips[UNORDERED];
    FunctionLoad "function|load" -3 "7.0.0" [WRITE DENYOOM NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS ALL_SUCCEEDED];
    FunctionRestore "function|restore" -3 "7.0.0" [WRITE DENYOOM NOSCRIPT] acl[SCRIPTING]
        tips[ALL_SHARDS ALL_SUCCEEDED];
    FunctionStats "function|stats" 2 "7.0.0" [NOSCRIPT ALLOW_BUSY] acl[SCRIPTING]
        tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE];
    Script "script" -2 "2.6.0" [];
    ScriptDebug "script|debug" 3 "3.2.0" [NOSCRIPT] acl[SCRIPTING];
    ScriptExists "script|exists" -3 "2.6.0" [NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS AGG_LOGICAL_AND];
    ScriptFlush "script|flush" -2 "2.6.0" [NOSCRIPT] acl[SCRIPTING] tips[ALL_NODES ALL_SUCCEEDED];
    ScriptHelp "script|help" 2 "5.0.0" [LOADING STALE] acl[SCRIPTING];
    ScriptKill "script|kill" 2 "2.6.0" [NOSCRIPT ALLOW_BUSY] acl[SCRIPTING] tips[ALL_SHARDS ONE_SUCCEEDED];
    ScriptLoad "script|load" 3 "2.6.0" [NOSCRIPT STALE] acl[SCRIPTING] tips[ALL_NODES ALL_SUCCEEDED];
}
