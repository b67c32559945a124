//! List commands.

commands! {
    group List;

    Blmove "blmove" 6 "6.2.0" [WRITE DENYOOM BLOCKING] acl[LIST] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT]
        : "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout" "LMOVE that waits for an element.";
    Blmpop "blmpop" -5 "7.0.0" [WRITE BLOCKING] acl[LIST] keys[counted(2) => RW ACCESS DELETE]
        : "timeout numkeys key... <LEFT | RIGHT> [COUNT count]" "LMPOP that waits for an element.";
    Blpop "blpop" -3 "2.0.0" [WRITE BLOCKING] acl[LIST] keys[at(1).until(-2) => RW ACCESS DELETE]
        : "key... timeout" "Takes the head of the first non-empty list, waiting for one.";
    Brpop "brpop" -3 "2.0.0" [WRITE BLOCKING] acl[LIST] keys[at(1).until(-2) => RW ACCESS DELETE]
        : "key... timeout" "Takes the tail of the first non-empty list, waiting for one.";
    Brpoplpush "brpoplpush" 4 "2.2.0" [WRITE DENYOOM BLOCKING] acl[LIST]
        keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT]
        : "source destination timeout" "RPOPLPUSH that waits for an element.";
    Lindex "lindex" 3 "1.0.0" [READONLY] acl[LIST] keys[at(1) => RO ACCESS]
        : "key index" "Reads the element at a position.";
    Linsert "linsert" 5 "2.2.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW INSERT]
        : "key <BEFORE | AFTER> pivot element" "Puts an element next to another.";
    Llen "llen" 2 "1.0.0" [READONLY FAST] acl[LIST] keys[at(1) => RO]
        : "key" "Counts a list's elements.";
    Lmove "lmove" 5 "6.2.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT]
        : "source destination <LEFT | RIGHT> <LEFT | RIGHT>"
          "Takes an element from an end of one list to an end of another.";
    Lmpop "lmpop" -4 "7.0.0" [WRITE] acl[LIST] keys[counted(1) => RW ACCESS DELETE]
        : "numkeys key... <LEFT | RIGHT> [COUNT count]" "Takes elements from the first non-empty list.";
    Lpop "lpop" -2 "1.0.0" [WRITE FAST] acl[LIST] keys[at(1) => RW ACCESS DELETE]
        : "key [count]" "Takes elements from a list's head.";
    Lpos "lpos" -3 "6.0.6" [READONLY] acl[LIST] keys[at(1) => RO ACCESS]
        : "key element [RANK rank] [COUNT num-matches] [MAXLEN len]" "Finds where an element stands in a list.";
    Lpush "lpush" -3 "1.0.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT]
        : "key element..." "Puts elements at a list's head.";
    Lpushx "lpushx" -3 "2.2.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT]
        : "key element..." "LPUSH on a list that is already there.";
    Lrange "lrange" 4 "1.0.0" [READONLY] acl[LIST] keys[at(1) => RO ACCESS]
        : "key start stop" "Reads the elements between two positions.";
    Lrem "lrem" 4 "1.0.0" [WRITE] acl[LIST] keys[at(1) => RW DELETE]
        : "key count element" "Removes occurrences of an element.";
    Lset "lset" 4 "1.0.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW UPDATE]
        : "key index element" "Replaces the element at a position.";
    Ltrim "ltrim" 4 "1.0.0" [WRITE] acl[LIST] keys[at(1) => RW DELETE]
        : "key start stop" "Keeps only the elements between two positions.";
    Rpop "rpop" -2 "1.0.0" [WRITE FAST] acl[LIST] keys[at(1) => RW ACCESS DELETE]
        : "key [count]" "Takes elements from a list's tail.";
    Rpoplpush "rpoplpush" 3 "1.2.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT]
        : "source destination" "Takes one list's tail to another's head.";
    Rpush "rpush" -3 "1.0.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT]
        : "key element..." "Puts elements at a list's tail.";
    Rpushx "rpushx" -3 "2.2.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT]
        : "key element..." "RPUSH on a list that is already there.";
}
