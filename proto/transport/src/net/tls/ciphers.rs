//! OpenSSL's ways of choosing versions and ciphers, applied to those that rustls has.

use anyhow::{Result, bail, ensure};
use tokio_rustls::rustls::CipherSuite::{self, *};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

use super::TlsOptions;

const OF_1_3: [(CipherSuite, &str); 3] = [
    (TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384"),
    (TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256"),
    (TLS13_CHACHA20_POLY1305_SHA256, "TLS_CHACHA20_POLY1305_SHA256"),
];

/// The words of a cipher list that stand for each, besides [`OF_ALL`] and its standard name.
#[rustfmt::skip]
const OF_1_2: [(CipherSuite, &str); 6] = [
    (TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384 aECDSA ECDSA AES AES256 AESGCM FIPS"),
    (TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM FIPS"),
    (TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305 aECDSA ECDSA CHACHA20"),
    (TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20"),
    (TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256 aECDSA ECDSA AES AES128 AESGCM FIPS"),
    (TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM FIPS"),
];
const OF_ALL: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

/// It has only the chosen ciphers. A version of TLS that is left without any is not offered.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds")]
pub fn provider(options: &TlsOptions) -> Result<CryptoProvider> {
    let [has_1_2, has_1_3] = versions(&options.protocols)?;
    let newer = if has_1_3 { ciphersuites(&options.ciphersuites) } else { Vec::new() };
    let older = if has_1_2 { ciphers(&options.ciphers)? } else { Vec::new() };
    ensure!(
        !(newer.is_empty() && older.is_empty()),
        "tls-protocols, tls-ciphers and tls-ciphersuites leave nothing to offer; Slotwise has TLS \
         1.2 and 1.3, with ECDHE and either AES-GCM or ChaCha20"
    );
    for (is_wanted, chosen, option, version) in
        [(has_1_2, &older, "tls-ciphers", "1.2"), (has_1_3, &newer, "tls-ciphersuites", "1.3")]
    {
        if is_wanted && chosen.is_empty() {
            tracing::warn!("{option} names no cipher that Slotwise has, so TLS {version} is off");
        }
    }
    let all = ring::default_provider();
    let find = |id| all.cipher_suites.iter().find(|it| it.suite() == id).copied();
    let cipher_suites = newer.into_iter().chain(older).filter_map(find).collect();
    Ok(CryptoProvider { cipher_suites, ..all })
}

/// Whether 1.2 and 1.3 are wanted.
fn versions(list: &str) -> Result<[bool; 2]> {
    let mut wanted = [list.trim().is_empty(); 2];
    for word in list.split_whitespace() {
        match &*word.to_ascii_lowercase() {
            "tlsv1" | "tlsv1.1" => {}
            "tlsv1.2" => wanted[0] = true,
            "tlsv1.3" => wanted[1] = true,
            _ => bail!("tls-protocols takes TLSv1.2 and TLSv1.3, not {word:?}"),
        }
    }
    Ok(wanted)
}

fn ciphersuites(list: &str) -> Vec<CipherSuite> {
    if list.is_empty() {
        return OF_1_3.map(|(id, _)| id).into();
    }
    let find = |word: &str| OF_1_3.iter().find(|it| it.1.eq_ignore_ascii_case(word.trim()));
    let mut chosen = Vec::new();
    append(&mut chosen, list.split(':').filter_map(find).map(|it| it.0));
    chosen
}

fn ciphers(list: &str) -> Result<Vec<CipherSuite>> {
    let (mut chosen, mut banned) = (Vec::new(), Vec::new());
    let list = if list.is_empty() { "ALL" } else { list }.replace('@', ":@");
    for rule in list.split([':', ',', ';', ' ']).filter(|rule| !rule.is_empty()) {
        let named = named_by(rule.trim_start_matches(['!', '-', '+']));
        match rule.as_bytes() {
            b"@STRENGTH" => chosen.sort_by_key(|id| named_by("AES128").contains(id)),
            b"@SECLEVEL=0" | b"@SECLEVEL=1" | b"@SECLEVEL=2" => {}
            [b'@', ..] => bail!("tls-ciphers: Slotwise cannot enforce {rule:?}"),
            [b'!', ..] => banned.extend(named),
            [b'-', ..] => chosen.retain(|id| !named.contains(id)),
            [b'+', ..] => chosen.sort_by_key(|id| named.contains(id)),
            _ => append(&mut chosen, named),
        }
    }
    chosen.retain(|id| !banned.contains(id));
    Ok(chosen)
}

/// Those that all of the words in `A+B` stand for.
fn named_by(words: &str) -> Vec<CipherSuite> {
    let is_named = |(id, names): &(CipherSuite, &str)| {
        let names = names.split(' ').chain(OF_ALL.split(' ')).chain(id.as_str());
        words.split('+').all(|word| names.clone().any(|name| name == word))
    };
    OF_1_2.into_iter().filter(is_named).map(|(id, _)| id).collect()
}

fn append(chosen: &mut Vec<CipherSuite>, more: impl IntoIterator<Item = CipherSuite>) {
    for id in more {
        if !chosen.contains(&id) {
            chosen.push(id);
        }
    }
}

/// The expected values are those of `openssl ciphers`, as places in [`OF_1_2`].
#[test]
fn a_cipher_list_means_what_it_does_to_openssl() {
    for (list, places) in [
        ("DEFAULT:!MEDIUM", &[0, 1, 2, 3, 4, 5][..]),
        ("HIGH:!aNULL:!RSA:!SHA256:!CHACHA20", &[0, 1, 4, 5]),
        ("!AES128,EECDH+AESGCM", &[0, 1]),
        ("ALL:-aRSA:ECDHE-RSA-CHACHA20-POLY1305", &[0, 2, 4, 3]),
        ("ECDSA:+AES256", &[2, 4, 0]),
        ("AES128+aRSA:AES256+aRSA@STRENGTH", &[1, 5]),
        ("AES256-SHA", &[]),
    ] {
        let expected: Vec<_> = places.iter().map(|&place: &usize| OF_1_2[place].0).collect();
        assert_eq!(ciphers(list).unwrap(), expected, "{list}");
    }
    assert!(ciphers("DEFAULT@SECLEVEL=3").is_err());
}
