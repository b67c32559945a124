//! Array commands.

commands! {
    group Array;

    Arcount "arcount" 2 "8.8.0" [READONLY FAST] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key" "Counts an array's elements.";
    Ardel "ardel" -3 "8.8.0" [WRITE FAST] acl[ARRAY] keys[at(1) => RW DELETE]
        : "key index..." "Empties indexes of an array.";
    Ardelrange "ardelrange" -4 "8.8.0" [WRITE] acl[ARRAY] keys[at(1) => RW DELETE]
        : "key <start end>..." "Empties ranges of indexes.";
    Arget "arget" 3 "8.8.0" [READONLY FAST] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key index" "Reads the element at an index.";
    Argetrange "argetrange" 4 "8.8.0" [READONLY] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key start end" "Reads every index of a range, empty or not.";
    Argrep "argrep" -6 "8.8.0" [READONLY] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key start end <EXACT string | MATCH string | GLOB pattern | RE pattern>... [AND | OR] [LIMIT limit] \
           [WITHVALUES] [NOCASE]"
          "Finds the elements of a range whose text passes tests.";
    Arinfo "arinfo" -2 "8.8.0" [READONLY] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key [FULL]" "Describes an array.";
    Arinsert "arinsert" -3 "8.8.0" [WRITE DENYOOM FAST] acl[ARRAY] keys[at(1) => RW UPDATE]
        : "key value..." "Writes elements at an array's cursor, and moves it on.";
    Arlastitems "arlastitems" -3 "8.8.0" [READONLY] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key count [REV]" "Reads the elements just before the cursor.";
    Arlen "arlen" 2 "8.8.0" [READONLY FAST] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key" "Gives an array's highest index plus one.";
    Armget "armget" -3 "8.8.0" [READONLY FAST] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key index..." "Reads the elements at several indexes.";
    Armset "armset" -4 "8.8.0" [WRITE DENYOOM FAST] acl[ARRAY] keys[at(1) => RW UPDATE]
        : "key <index value>..." "Writes elements at several indexes.";
    Arnext "arnext" 2 "8.8.0" [READONLY FAST] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key" "Gives the index of an array's cursor.";
    Arop "arop" -5 "8.8.0" [READONLY] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key start end <SUM | MIN | MAX | AND | OR | XOR | MATCH value | USED>"
          "Computes one number from a range of elements.";
    Arring "arring" -4 "8.8.0" [WRITE DENYOOM] acl[ARRAY] keys[at(1) => RW UPDATE]
        : "key size value..." "Writes elements at the cursor, which wraps around at a size.";
    Arscan "arscan" -4 "8.8.0" [READONLY] acl[ARRAY] keys[at(1) => RO ACCESS]
        : "key start end [LIMIT limit]" "Lists the elements of a range with their indexes.";
    Arseek "arseek" 3 "8.8.0" [WRITE FAST] acl[ARRAY] keys[at(1) => RW UPDATE]
        : "key index" "Moves an array's cursor.";
    Arset "arset" -4 "8.8.0" [WRITE DENYOOM FAST] acl[ARRAY] keys[at(1) => RW UPDATE]
        : "key index value..." "Writes elements from an index on.";
}
