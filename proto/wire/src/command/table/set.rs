//! Set commands.

commands! {
    group Set;

    Sadd "sadd" -3 "1.0.0" [WRITE DENYOOM FAST] acl[SET] keys[at(1) => RW INSERT]
        : "key member..." "Puts members in a set.";
    Scard "scard" 2 "1.0.0" [READONLY FAST] acl[SET] keys[at(1) => RO]
        : "key" "Counts a set's members.";
    Sdiff "sdiff" -2 "1.0.0" [READONLY] acl[SET] keys[at(1).until(-1) => RO ACCESS] tips[UNORDERED]
        : "key..." "Lists the first set's members that are in none of the others.";
    Sdiffstore "sdiffstore" -3 "1.0.0" [WRITE DENYOOM] acl[SET] keys[at(1) => OW UPDATE, at(2).until(-1) => RO ACCESS]
        : "destination key..." "Stores the result of SDIFF.";
    Sinter "sinter" -2 "1.0.0" [READONLY] acl[SET] keys[at(1).until(-1) => RO ACCESS] tips[UNORDERED]
        : "key..." "Lists the members that all the sets share.";
    Sintercard "sintercard" -3 "7.0.0" [READONLY] acl[SET] keys[counted(1) => RO ACCESS]
        : "numkeys key... [LIMIT limit]" "Counts the members that all the sets share.";
    Sinterstore "sinterstore" -3 "1.0.0" [WRITE DENYOOM] acl[SET]
        keys[at(1) => OW UPDATE, at(2).until(-1) => RO ACCESS]
        : "destination key..." "Stores the result of SINTER.";
    Sismember "sismember" 3 "1.0.0" [READONLY FAST] acl[SET] keys[at(1) => RO]
        : "key member" "Tells whether a set has a member.";
    Smembers "smembers" 2 "1.0.0" [READONLY] acl[SET] keys[at(1) => RO ACCESS] tips[UNORDERED]
        : "key" "Reads a whole set.";
    Smismember "smismember" -3 "6.2.0" [READONLY FAST] acl[SET] keys[at(1) => RO ACCESS]
        : "key member..." "Tells which of several members a set has.";
    Smove "smove" 4 "1.0.0" [WRITE FAST] acl[SET] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT]
        : "source destination member" "Takes a member from one set to another.";
    Spop "spop" -2 "1.0.0" [WRITE FAST] acl[SET] keys[at(1) => RW ACCESS DELETE] tips[RANDOM]
        : "key [count]" "Takes members out at random.";
    Srandmember "srandmember" -2 "1.0.0" [READONLY] acl[SET] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key [count]" "Picks members at random.";
    Srem "srem" -3 "1.0.0" [WRITE FAST] acl[SET] keys[at(1) => RW DELETE]
        : "key member..." "Removes members from a set.";
    Sscan "sscan" -3 "2.8.0" [READONLY] acl[SET] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key cursor [MATCH pattern] [COUNT count]" "Walks a set, a few members per call.";
    Sunion "sunion" -2 "1.0.0" [READONLY] acl[SET] keys[at(1).until(-1) => RO ACCESS] tips[UNORDERED]
        : "key..." "Lists the members that are in any of the sets.";
    Sunionstore "sunionstore" -3 "1.0.0" [WRITE DENYOOM] acl[SET]
        keys[at(1) => OW UPDATE, at(2).until(-1) => RO ACCESS]
        : "destination key..." "Stores the result of SUNION.";
}
