//! Bloom filter commands. Their versions are those of Redis's module.

commands! {
    group Bloom;

    BfAdd "bf.add" 3 "1.0.0" [WRITE DENYOOM] acl[BLOOM] keys[at(1) => RW INSERT ACCESS]
        : "key item" "Adds an item to a Bloom filter, and tells whether it was new.";
    BfCard "bf.card" 2 "2.4.4" [READONLY FAST] acl[BLOOM] keys[at(1) => RO]
        : "key" "Counts the items that were added to a Bloom filter.";
    BfDebug "bf.debug" 2 "1.0.0" [READONLY FAST] acl[BLOOM] keys[at(1) => RO]
        : "key" "Describes each layer of a Bloom filter.";
    BfExists "bf.exists" 3 "1.0.0" [READONLY FAST] acl[BLOOM] keys[at(1) => RO ACCESS]
        : "key item" "Tells whether a Bloom filter may have an item.";
    BfInfo "bf.info" -2 "1.0.0" [READONLY FAST] acl[BLOOM] keys[at(1) => RO]
        : "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]" "Gives the figures of a Bloom filter.";
    BfInsert "bf.insert" -4 "1.0.0" [WRITE DENYOOM] acl[BLOOM] keys[at(1) => RW INSERT ACCESS]
        : "key [CAPACITY capacity] [ERROR error] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item..."
        "Adds items to a Bloom filter, which it can first make to order.";
    BfLoadchunk "bf.loadchunk" 4 "1.0.0" [WRITE DENYOOM] acl[BLOOM] keys[at(1) => RW UPDATE]
        : "key iterator data" "Loads a part of a Bloom filter that BF.SCANDUMP gave.";
    BfMadd "bf.madd" -3 "1.0.0" [WRITE DENYOOM] acl[BLOOM] keys[at(1) => RW INSERT ACCESS]
        : "key item..." "Adds items to a Bloom filter, and tells which were new.";
    BfMexists "bf.mexists" -3 "1.0.0" [READONLY FAST] acl[BLOOM] keys[at(1) => RO ACCESS]
        : "key item..." "Tells which of some items a Bloom filter may have.";
    BfReserve "bf.reserve" -4 "1.0.0" [WRITE DENYOOM FAST] acl[BLOOM] keys[at(1) => RW INSERT]
        : "key error_rate capacity [EXPANSION expansion] [NONSCALING]" "Makes an empty Bloom filter.";
    BfScandump "bf.scandump" 3 "1.0.0" [READONLY FAST] acl[BLOOM] keys[at(1) => RO ACCESS]
        : "key iterator" "Gives the next part of a Bloom filter, for BF.LOADCHUNK.";
}
