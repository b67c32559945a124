//! Bitmap commands.

commands! {
    group Bitmap;

    Bitcount "bitcount" -2 "2.6.0" [READONLY] acl[BITMAP] keys[at(1) => RO ACCESS];
    Bitfield "bitfield" -2 "3.2.0" [WRITE DENYOOM] acl[BITMAP] keys[at(1) => RW ACCESS UPDATE VARIABLE_FLAGS];
    BitfieldRo "bitfield_ro" -2 "6.0.0" [READONLY FAST] acl[BITMAP] keys[at(1) => RO ACCESS];
    Bitop "bitop" -4 "2.6.0" [WRITE DENYOOM] acl[BITMAP] keys[at(2) => OW UPDATE, at(3).until(-1) => RO ACCESS];
    Bitpos "bitpos" -3 "2.8.7" [READONLY] acl[BITMAP] keys[at(1) => RO ACCESS];
    Getbit "getbit" 3 "2.2.0" [READONLY FAST] acl[BITMAP] keys[at(1) => RO ACCESS];
    Setbit "setbit" 4 "2.2.0" [WRITE DENYOOM] acl[BITMAP] keys[at(1) => RW ACCESS UPDATE];
}
