//! Redis's further `tls-*` options, as OpenSSL's own client finds them.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use super::tls::answers;
use crate::support::{Certificates, Client, Node, is_missing, wait_until};

/// Its `tls-port` is one above its port.
fn node_with(certificates: &Certificates, options: &str) -> Node {
    let mut node = Node::prepare("");
    node.options = format!("--tls-port {} {} {options}", node.port + 1, certificates.options());
    node.resume();
    node
}

/// Runs it among these files, and returns what it prints.
fn openssl(among: &Certificates, line: &str) -> String {
    let mut command = Command::new("openssl");
    command.args(line.split_whitespace()).current_dir(among.path("")).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"ACL WHOAMI\r\nQUIT\r\n").ok();
    let output = child.wait_with_output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
}

fn session(node: &Node, among: &Certificates, options: &str) -> String {
    openssl(among, &format!("s_client -ign_eof -connect 127.0.0.1:{} {options}", node.port + 1))
}

#[test]
fn versions_ciphers_and_resumption_are_chosen_at_the_start_or_live() {
    if is_missing("openssl") {
        return;
    }
    let certificates = Certificates::generate();
    let node = node_with(&certificates, "--tls-auth-clients no --tls-protocols TLSv1.3");
    let (mut admin, session) = (node.client(), |options| session(&node, &certificates, options));
    assert!(session("-tls1_3").contains("+OK") && !session("-tls1_2").contains("+OK"));
    wait_until("the cause", || node.log().contains("no version or cipher in common"));
    for (setting, client, outcome) in [
        ("tls-ciphersuites TLS_CHACHA20_POLY1305_SHA256", "", "Cipher is TLS_CHACHA20"),
        ("tls-protocols 'TLSv1.1 tlsv1.2'", "", "Cipher is ECDHE-ECDSA-AES256-GCM"),
        ("tls-ciphers HIGH:!AES256:+CHACHA20", "", "Cipher is ECDHE-ECDSA-CHACHA20"),
        ("tls-prefer-server-ciphers yes", "-sess_out kept", "Cipher is ECDHE-ECDSA-AES128-GCM"),
        ("tls-session-caching yes", "-sess_in kept", "Reused,"),
        ("tls-session-caching no", "-sess_out kept", "New,"),
        ("tls-session-caching no", "-sess_in kept", "New,"),
    ] {
        admin.expect(&[(&format!("CONFIG SET {setting}"), "OK")]);
        let report = session(client);
        assert!(report.contains(outcome) && report.contains("+OK"), "{setting}: {report}");
    }
    for (setting, reason) in [
        ("tls-protocols TLSv1.1", "nothing to offer"),
        ("tls-protocols SSLv3", "takes TLSv1.2 and TLSv1.3"),
        ("tls-ciphers AES256-SHA", "nothing to offer"),
        ("tls-ciphers DEFAULT@SECLEVEL=4", "cannot enforce"),
        ("tls-cert-file missing", "cannot read certificates"),
    ] {
        let refusal = admin.text(&format!("CONFIG SET {setting}"));
        assert!(refusal.contains(reason), "{setting}: {refusal}");
    }
    admin.expect(&[("CONFIG GET tls-protocols", "tls-protocols TLSv1.1 tlsv1.2")]);
    assert!(session("").contains("+OK"));
}

#[test]
fn a_key_may_be_encrypted_and_authorities_may_lie_in_a_directory() {
    if is_missing("openssl") {
        return;
    }
    let (ours, hashed, unhashed) =
        (Certificates::generate(), Certificates::generate(), Certificates::generate());
    openssl(&ours, "pkcs8 -topk8 -in key -out locked -passout pass:sesame");
    openssl(&ours, "ec -aes256 -in key -out legacy -passout pass:sesame");
    let directory = ours.path("trusted");
    fs::create_dir(&directory)
        .and_then(|()| fs::write(directory.join("a.pem"), hashed.text("ca")))
        .unwrap();
    openssl(&ours, "rehash trusted");
    fs::write(directory.join("b.pem"), unhashed.text("ca")).unwrap();
    let [locked, legacy, directory] =
        ["locked", "legacy", "trusted"].map(|it| ours.path(it).display().to_string());
    let node = node_with(
        &ours,
        &format!(
            "--tls-key-file {locked} --tls-key-file-pass sesame --tls-ca-cert-file '' --tls-ca-cert-dir {directory}"
        ),
    );
    let admits = |identity| answers(node.port + 1, Some(&ours.client(Some(identity))));
    assert_eq!([&hashed, &unhashed, &ours].map(admits), [true, false, false]);
    assert!(node.client().text("CONFIG SET tls-key-file-pass wrong").contains("does not decrypt"));
    assert!(
        node.client().text(&format!("CONFIG SET tls-key-file {legacy}")).contains("pkcs8 -topk8")
    );
}

#[test]
fn a_replica_takes_up_tls_live_and_shows_its_client_certificate() {
    let (servers, clients) = (Certificates::generate(), Certificates::generate());
    let [ca, cert, key] = ["ca", "cert", "key"].map(|it| clients.path(it).display().to_string());
    let primary = node_with(&servers, &format!("--tls-ca-cert-file {ca}"));
    let replica =
        Node::start(&format!("{} --replicaof 127.0.0.1 {}", servers.options(), primary.port + 1));
    wait_until("a complaint", || primary.log().contains("does not speak TLS"));
    replica.client().expect(&[("CONFIG SET tls-replication yes", "OK")]);
    wait_until("a complaint", || primary.log().contains("authority that is not trusted"));
    let setting = format!("CONFIG SET tls-client-cert-file {cert} tls-client-key-file {key}");
    replica.client().expect(&[(&setting, "OK")]);
    replica.await_info("master_link_status", "up");
}

#[test]
fn a_certificate_may_name_the_user() {
    for threads in [1, 2] {
        let certificates = Certificates::generate();
        let tls = certificates.client(Some(&certificates));
        let node = node_with(&certificates, &format!("--requirepass pw --io-threads {threads}"));
        let mut admin = node.client();
        admin.expect(&[("AUTH pw", "OK")]);
        for (change, user) in [
            ("ACL SETUSER ann on +@all", "NOAUTH*"),
            ("CONFIG SET tls-auth-clients-user CN", "ann"),
            ("ACL SETUSER ann off", "NOAUTH*"),
            ("ACL SETUSER spiffe://shop/ann on +@all", "NOAUTH*"),
            ("CONFIG SET tls-auth-clients-user uri", "spiffe://shop/ann"),
        ] {
            admin.expect(&[(change, "OK")]);
            Client::connect_with(node.port + 1, Some(&tls)).expect(&[("ACL WHOAMI", user)]);
        }
    }
}

#[test]
fn a_failed_handshake_is_logged_once_with_its_cause() {
    if is_missing("openssl") {
        return;
    }
    let certificates = Certificates::generate();
    let node = node_with(&certificates, "");
    drop(TcpStream::connect(("127.0.0.1", node.port + 1)));
    // Older versions of OpenSSL make one unasked, and only newer ones know the option.
    openssl(&certificates, "req -new -key key -subj /CN=old -out request");
    openssl(&certificates, "x509 -req -in request -signkey key -out old");
    openssl(&certificates, "req -x509v1 -key key -subj /CN=old -config /dev/null -out old");
    for _ in 0..3 {
        assert!(!session(&node, &certificates, "-cert old -key key").contains("+OK"));
    }
    assert!(!answers(node.port + 1, Some(&certificates.client(None))));
    wait_until("both causes", || node.log().contains("no certificates"));
    let log = node.log();
    assert!(log.contains("X.509 version 1"), "{log}");
    assert!(log.matches("handshake failed").count() < 4, "{log}");
}
