//! Scripting commands.

commands! {
    group Scripting;

    Eval "eval" -3 "2.6.0" [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE] acl[SCRIPTING]
        keys[counted(2) => RW ACCESS UPDATE]
        : "script numkeys [key]... [arg]..." "Runs Lua code atomically.";
    EvalRo "eval_ro" -3 "7.0.0" [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS] acl[SCRIPTING]
        keys[counted(2) => RO ACCESS]
        : "script numkeys [key]... [arg]..." "Runs Lua code that may not write.";
    Evalsha "evalsha" -3 "2.6.0" [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE] acl[SCRIPTING]
        keys[counted(2) => RW ACCESS UPDATE]
        : "sha1 numkeys [key]... [arg]..." "Runs a cached script, named by its SHA-1.";
    EvalshaRo "evalsha_ro" -3 "7.0.0" [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS] acl[SCRIPTING]
        keys[counted(2) => RO ACCESS]
        : "sha1 numkeys [key]... [arg]..." "Runs a cached script that may not write.";
    Fcall "fcall" -3 "7.0.0" [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE] acl[SCRIPTING]
        keys[counted(2) => RW ACCESS UPDATE]
        : "function numkeys [key]... [arg]..." "Runs a library's function.";
    FcallRo "fcall_ro" -3 "7.0.0" [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS] acl[SCRIPTING]
        keys[counted(2) => RO ACCESS]
        : "function numkeys [key]... [arg]..." "Runs a library's function that does not write.";
    Function "function" -2 "7.0.0" []
        : "" "Groups the commands that manage Lua libraries.";
    FunctionDelete "function|delete" 3 "7.0.0" [WRITE NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "library-name" "Removes a library.";
    FunctionDump "function|dump" 2 "7.0.0" [NOSCRIPT] acl[SCRIPTING]
        : "" "Serializes every library for FUNCTION RESTORE.";
    FunctionFlush "function|flush" -2 "7.0.0" [WRITE NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "[ASYNC | SYNC]" "Removes every library.";
    FunctionHelp "function|help" 2 "7.0.0" [LOADING STALE] acl[SCRIPTING]
        : "" "Explains the subcommands.";
    FunctionKill "function|kill" 2 "7.0.0" [NOSCRIPT ALLOW_BUSY] acl[SCRIPTING] tips[ALL_SHARDS ONE_SUCCEEDED]
        : "" "Stops the running function, unless it has written.";
    FunctionList "function|list" -2 "7.0.0" [NOSCRIPT] acl[SCRIPTING] tips[UNORDERED]
        : "[LIBRARYNAME library-name-pattern] [WITHCODE]" "Describes libraries and their functions.";
    FunctionLoad "function|load" -3 "7.0.0" [WRITE DENYOOM NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS ALL_SUCCEEDED]
        : "[REPLACE] function-code" "Installs a library.";
    FunctionRestore "function|restore" -3 "7.0.0" [WRITE DENYOOM NOSCRIPT] acl[SCRIPTING]
        tips[ALL_SHARDS ALL_SUCCEEDED]
        : "serialized-value [FLUSH | APPEND | REPLACE]" "Installs the libraries in the output of FUNCTION DUMP.";
    FunctionStats "function|stats" 2 "7.0.0" [NOSCRIPT ALLOW_BUSY] acl[SCRIPTING]
        tips[RANDOM ALL_SHARDS SPECIAL_RESPONSE]
        : "" "Shows the running function and counts the installed ones.";
    Script "script" -2 "2.6.0" []
        : "" "Groups the commands that manage cached scripts.";
    ScriptDebug "script|debug" 3 "3.2.0" [NOSCRIPT] acl[SCRIPTING]
        : "<YES | SYNC | NO>" "Chooses the Lua debugger's mode.";
    ScriptExists "script|exists" -3 "2.6.0" [NOSCRIPT] acl[SCRIPTING] tips[ALL_SHARDS AGG_LOGICAL_AND]
        : "sha1..." "Tells which scripts are cached.";
    ScriptFlush "script|flush" -2 "2.6.0" [NOSCRIPT MAY_REPLICATE] acl[SCRIPTING] tips[ALL_NODES ALL_SUCCEEDED]
        : "[ASYNC | SYNC]" "Empties the script cache.";
    ScriptHelp "script|help" 2 "5.0.0" [LOADING STALE] acl[SCRIPTING]
        : "" "Explains the subcommands.";
    ScriptKill "script|kill" 2 "2.6.0" [NOSCRIPT ALLOW_BUSY] acl[SCRIPTING] tips[ALL_SHARDS ONE_SUCCEEDED]
        : "" "Stops the running script, unless it has written.";
    ScriptLoad "script|load" 3 "2.6.0" [NOSCRIPT STALE MAY_REPLICATE] acl[SCRIPTING] tips[ALL_NODES ALL_SUCCEEDED]
        : "script" "Caches a script for good and tells its SHA-1.";
    ScriptShow "script|show" 3 "8.0.0" [NOSCRIPT STALE] acl[SCRIPTING]
        : "sha1" "Gives the text of a cached script.";
}
