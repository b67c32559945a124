use crate::testing::Fixture;

#[test]
fn places_are_measured_found_and_stored() {
    Fixture::new().expect(&[
        ("GEOADD halls 126.9648 37.5298 yongsan 127.0276 37.4979 gangnam", "2"),
        ("GEOADD halls XX CH 126.9648 37.5298 yongsan 0 0 nowhere", "0"),
        ("GEODIST halls yongsan gangnam km", "6.5789"),
        ("GEOPOS halls nowhere", "[nil]"),
        ("GEOSEARCH halls FROMLONLAT 126.97 37.53 BYRADIUS 3 km WITHDIST", "[[yongsan 0.4590]]"),
        ("GEOSEARCH halls FROMMEMBER yongsan BYBOX 12 8 km DESC", "[gangnam yongsan]"),
        ("GEOSEARCH halls FROMMEMBER yongsan BYBOX 12 7 km", "[yongsan]"),
        ("GEORADIUSBYMEMBER halls gangnam 9 km COUNT 1 STORE near", "1"),
        ("GEORADIUS_RO near 127 37.5 50 mi", "[gangnam]"),
        ("GEOSEARCHSTORE near missing FROMMEMBER x BYRADIUS 1 m", "0"),
        ("EXISTS near", "0"),
        ("GEOADD halls 0 86 pole", "ERR invalid longitude,latitude pair 0.000000,86.000000"),
    ]);
}

#[test]
fn a_search_crosses_the_antimeridian_and_the_pole() {
    Fixture::new().expect(&[
        ("GEOADD g 179.9 0 east -179.9 0 west 0 85 near 179 85 far", "4"),
        ("GEORADIUSBYMEMBER g east 50 km ASC", "[east west]"),
        ("GEORADIUSBYMEMBER g near 1200 km ASC", "[near far]"),
    ]);
}
