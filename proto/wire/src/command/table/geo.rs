//! Geo commands.

commands! {
    group Geo;

    Geoadd "geoadd" -5 "3.2.0" [WRITE DENYOOM] acl[GEO] keys[at(1) => RW UPDATE]
        : "key [NX | XX] [CH] <longitude latitude member>..." "Puts named places on a map.";
    Geodist "geodist" -4 "3.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS]
        : "key member1 member2 [M | KM | FT | MI]" "Measures how far apart two places are.";
    Geohash "geohash" -2 "3.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS]
        : "key [member]..." "Gives the standard geohash text of places.";
    Geopos "geopos" -2 "3.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS]
        : "key [member]..." "Gives the longitude and latitude of places.";
    Georadius "georadius" -6 "3.2.0" [WRITE DENYOOM] acl[GEO]
        keys[at(1) => RO ACCESS, after("STORE", 6) => OW UPDATE, after("STOREDIST", 6) => OW UPDATE]
        : "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] \
           [ASC | DESC] [STORE key | STOREDIST key]"
          "Finds the places around a point, and can store them.";
    GeoradiusRo "georadius_ro" -6 "3.2.10" [READONLY] acl[GEO] keys[at(1) => RO ACCESS]
        : "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] \
           [ASC | DESC]"
          "Finds the places around a point.";
    Georadiusbymember "georadiusbymember" -5 "3.2.0" [WRITE DENYOOM] acl[GEO]
        keys[at(1) => RO ACCESS, after("STORE", 5) => OW UPDATE, after("STOREDIST", 5) => OW UPDATE]
        : "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] \
           [STORE key | STOREDIST key]"
          "Finds the places around another place, and can store them.";
    GeoradiusbymemberRo "georadiusbymember_ro" -5 "3.2.10" [READONLY] acl[GEO] keys[at(1) => RO ACCESS]
        : "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]"
          "Finds the places around another place.";
    Geosearch "geosearch" -7 "6.2.0" [READONLY] acl[GEO] keys[at(1) => RO ACCESS]
        : "key [FROMMEMBER member | FROMLONLAT longitude latitude] <BYRADIUS radius <M | KM | FT | MI> | BYBOX \
           width height <M | KM | FT | MI> | BYPOLYGON num-vertices <longitude latitude>...> \
           [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]"
          "Finds the places within a circle or a rectangle.";
    Geosearchstore "geosearchstore" -8 "6.2.0" [WRITE DENYOOM] acl[GEO] keys[at(1) => OW UPDATE, at(2) => RO ACCESS]
        : "destination source [FROMMEMBER member | FROMLONLAT longitude latitude] <BYRADIUS radius <M | KM | FT | \
           MI> | BYBOX width height <M | KM | FT | MI> | BYPOLYGON num-vertices <longitude latitude>...> \
           [ASC | DESC] [COUNT count [ANY]] [STOREDIST]"
          "Stores the places within a circle or a rectangle.";
}
