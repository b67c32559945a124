//! Bitmap commands.

commands! {
    group Bitmap;

    Bitcount "bitcount" -2 "2.6.0" [READONLY] acl[BITMAP] keys[at(1) => RO ACCESS]
        : "key [start end [BYTE | BIT]]" "Counts the 1 bits of a string, or of part of it.";
    Bitfield "bitfield" -2 "3.2.0" [WRITE DENYOOM] acl[BITMAP] keys[at(1) => RW ACCESS UPDATE VARIABLE_FLAGS]
        : "key [<GET encoding offset | [OVERFLOW <WRAP | SAT | FAIL>] <SET encoding offset value | INCRBY encoding \
           offset increment>>]..."
          "Reads, sets and increments packed integers inside a string.";
    BitfieldRo "bitfield_ro" -2 "6.0.0" [READONLY FAST] acl[BITMAP] keys[at(1) => RO ACCESS]
        : "key [GET encoding offset]..." "Reads packed integers inside a string.";
    Bitop "bitop" -4 "2.6.0" [WRITE DENYOOM] acl[BITMAP] keys[at(2) => OW UPDATE, at(3).until(-1) => RO ACCESS]
        : "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key..."
          "Combines strings bit by bit into another key.";
    Bitpos "bitpos" -3 "2.8.7" [READONLY] acl[BITMAP] keys[at(1) => RO ACCESS]
        : "key bit [start [end [BYTE | BIT]]]" "Finds where the first 0 or 1 bit is.";
    Getbit "getbit" 3 "2.2.0" [READONLY FAST] acl[BITMAP] keys[at(1) => RO ACCESS]
        : "key offset" "Reads one bit.";
    Setbit "setbit" 4 "2.2.0" [WRITE DENYOOM] acl[BITMAP] keys[at(1) => RW ACCESS UPDATE]
        : "key offset value" "Writes one bit and gives back the old one.";
}
