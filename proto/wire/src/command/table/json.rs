//! JSON commands. Their versions are those of Redis's module.

commands! {
    group Json;

    JsonArrappend "json.arrappend" -3 "1.0.0" [WRITE DENYOOM] acl[JSON] keys[at(1) => RW INSERT]
        : "key path value..." "Adds values at the end of JSON arrays.";
    JsonArrindex "json.arrindex" -4 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO ACCESS]
        : "key path value [start [stop]]" "Finds a value in JSON arrays.";
    JsonArrinsert "json.arrinsert" -5 "1.0.0" [WRITE DENYOOM] acl[JSON] keys[at(1) => RW INSERT]
        : "key path index value..." "Inserts values into JSON arrays.";
    JsonArrlen "json.arrlen" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO]
        : "key [path]" "Counts the elements of JSON arrays.";
    JsonArrpop "json.arrpop" -2 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW ACCESS DELETE]
        : "key [FORMAT <STRINGS | EXPAND1 | EXPAND>] [path [index]]" "Takes an element out of JSON arrays.";
    JsonArrtrim "json.arrtrim" 5 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW DELETE]
        : "key path start stop" "Keeps only a range of JSON arrays.";
    JsonClear "json.clear" -2 "2.0.0" [WRITE] acl[JSON] keys[at(1) => RW DELETE]
        : "key [path]" "Empties JSON arrays and objects, and sets numbers to 0.";
    JsonDebug "json.debug" -2 "1.0.0" []
        : "" "Groups the commands that show how a JSON document is held.";
    JsonDebugHelp "json.debug|help" -2 "1.0.0" [READONLY] acl[JSON]
        : "" "Explains the subcommands.";
    JsonDebugMemory "json.debug|memory" -3 "1.0.0" [READONLY] acl[JSON] keys[at(2) => RO]
        : "key [path]" "Tells how many bytes JSON values take.";
    JsonDel "json.del" -2 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW DELETE]
        : "key [path]" "Removes JSON values.";
    JsonForget "json.forget" -2 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW DELETE]
        : "key [path]" "Another name of JSON.DEL.";
    JsonGet "json.get" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO ACCESS]
        : "key [INDENT indent] [NEWLINE newline] [SPACE space] [FORMAT <STRING | EXPAND1 | EXPAND>] [path...]"
          "Reads JSON values.";
    JsonMerge "json.merge" -4 "2.6.0" [WRITE DENYOOM] acl[JSON] keys[at(1) => RW UPDATE]
        : "key path value" "Applies a merge patch to JSON values.";
    JsonMget "json.mget" -3 "1.0.0" [READONLY] acl[JSON] keys[at(1).until(-2) => RO ACCESS]
        : "key... path" "Reads one path of several JSON documents.";
    JsonMset "json.mset" -4 "2.6.0" [WRITE DENYOOM] acl[JSON] keys[at(1).until(-1).step(3) => RW UPDATE]
        : "<key path value>..." "Writes several JSON values at once.";
    JsonNumincrby "json.numincrby" 4 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW ACCESS UPDATE]
        : "key path number" "Adds to JSON numbers.";
    JsonNummultby "json.nummultby" 4 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW ACCESS UPDATE]
        : "key path number" "Multiplies JSON numbers.";
    JsonNumpowby "json.numpowby" 4 "1.0.0" [WRITE] acl[JSON] keys[at(1) => RW ACCESS UPDATE]
        : "key path number" "Raises JSON numbers to a power.";
    JsonObjkeys "json.objkeys" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO ACCESS]
        : "key [path]" "Lists the names in JSON objects.";
    JsonObjlen "json.objlen" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO]
        : "key [path]" "Counts the members of JSON objects.";
    JsonResp "json.resp" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO ACCESS]
        : "key [path]" "Reads JSON values as nested arrays.";
    JsonSet "json.set" -4 "1.0.0" [WRITE DENYOOM] acl[JSON] keys[at(1) => RW UPDATE]
        : "key path value [NX | XX] [FPHA <FP16 | BF16 | FP32 | FP64>]" "Writes a JSON document, or values in one.";
    JsonStrappend "json.strappend" -3 "1.0.0" [WRITE DENYOOM] acl[JSON] keys[at(1) => RW INSERT]
        : "key [path] value" "Adds text at the end of JSON strings.";
    JsonStrlen "json.strlen" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO]
        : "key [path]" "Tells how many bytes JSON strings have.";
    JsonToggle "json.toggle" 3 "2.0.0" [WRITE] acl[JSON] keys[at(1) => RW ACCESS UPDATE]
        : "key path" "Flips JSON booleans.";
    JsonType "json.type" -2 "1.0.0" [READONLY] acl[JSON] keys[at(1) => RO]
        : "key [path]" "Tells the types of JSON values.";
}
