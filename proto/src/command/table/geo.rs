//! Geo commands.

commands! {
    group Geo;

    Geoadd "geoadd" -5 "3.2.0" [WRITE DENYOOM] acl[GEO] keys[at(1) => RW UPDATE];
    Geodist "geodist" -4 "3.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS];
    Geohash "geohash" -2 "3.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS];
    Geopos "geopos" -2 "3.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS];
    Georadius "georadius" -6 "3.2.0" [WRITE DENYOOM] acl[GEO]
        keys[at(1) => RO ACCESS, after("STORE", 6) => OW UPDATE, after("STOREDIST", 6) => OW UPDATE];
    GeoradiusRo "georadius_ro" -6 "3.2.10" [READONLY] acl[GEO] keys[at(1) => RO ACCESS];
    Georadiusbymember "georadiusbymember" -5 "3.2.0" [WRITE DENYOOM] acl[GEO]
        keys[at(1) => RO ACCESS, after("STORE", 5) => OW UPDATE, after("STOREDIST", 5) => OW UPDATE];
    GeoradiusbymemberRo "georadiusbymember_ro" -5 "3.2.10" [READONLY] acl[GEO] keys[at(1) => RO ACCESS];
    Geosearch "geosearch" -7 "6.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS];
    Geosearchstore "geosearchstore" -8 "6.2.0" [WRITE DENYOOM] acl[GEO] keys[at(1) => OW UPDATE, at(2) => RO ACCESS];
}
