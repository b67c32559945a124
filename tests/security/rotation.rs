//! New certificates, a new password and a new cluster secret, with no restart.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::RwLock;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal::SIGKILL;
use slotwise_transport::net::{Tls, TlsFiles};

use super::tls::answers;
use crate::support::{Certificates, Client, Cluster, Http, Node, SECRET, slotwise, wait_until};

const NEW_SECRET: &str = "the-secret-that-comes-next";

/// Replaces a file as Kubernetes does, by pointing a link elsewhere.
fn swap(path: &Path, contents: &str) {
    let (target, link) = (path.with_extension(format!("{}", now())), path.with_extension("link"));
    fs::write(&target, contents).unwrap();
    std::os::unix::fs::symlink(target, &link).and_then(|()| fs::rename(link, path)).unwrap();
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// Two shards of two nodes, with every credential in a file.
struct Closed {
    cluster: Cluster,
    /// What clients use at present.
    password: RwLock<&'static str>,
    tls: RwLock<Tls>,
}

impl Closed {
    fn up(certificates: &Certificates) -> Closed {
        let mut cluster = Cluster::prepare("");
        let at = cluster.directory.path().to_owned();
        swap(&at.join("password"), "old");
        swap(&at.join("given-secret"), SECRET);
        ["ca", "cert", "key"].iter().for_each(|it| swap(&at.join(it), &certificates.text(it)));
        let (at, http) = (at.display(), cluster.ports.first + 50);
        cluster.options =
            format!("--shards 2 --durability replicated --failure-timeout 10s --http-port {http}");
        cluster.credentials = format!(
            "--password-file {at}/password --secret-file {at}/given-secret --tls-ca-cert-file \
             {at}/ca --tls-cert-file {at}/cert --tls-key-file {at}/key"
        );
        cluster.resume();
        Closed {
            cluster,
            password: "old".into(),
            tls: certificates.client(Some(certificates)).into(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.cluster.directory.path().join(name)
    }

    fn connect(&self, port: u16) -> Client {
        let mut client = Client::connect_with(port, Some(&self.tls.read().unwrap()));
        client.expect(&[(&format!("AUTH {}", self.password.read().unwrap()), "OK")]);
        client
    }

    /// Of the coordinators, the nodes, the router and `up` itself.
    fn metrics(&self, series: &str) -> Vec<Option<f64>> {
        let (tls, first) = (self.tls.read().unwrap(), self.cluster.ports.first);
        let login = format!("default:{}", self.password.read().unwrap());
        let read = |port| Http { tls: Some(&tls), ..Http::to(port) }.signed(&login).metric(series);
        (first + 50..first + 58).chain([self.cluster.dashboard_port()]).map(read).collect()
    }

    /// Waits, as an operator would, until every process has taken the edit.
    fn edit(&self, kind: &str, files: &[(&str, String)]) {
        let start = now();
        files.iter().for_each(|(name, contents)| swap(&self.path(name), contents));
        let series = format!("credentials_loaded_timestamp_seconds{{file=\"{kind}\"}}");
        wait_until(kind, || self.metrics(&series).iter().all(|&time| time > Some(start)));
    }

    fn rotate_password(&self) {
        self.edit("password", &[("password", "old\r\nnew\r\n".into())]);
        wait_until("the nodes to take it", || {
            let mut nodes = (0..4).map(|index| self.connect(self.cluster.ports.first + index));
            nodes.all(|mut node| node.text("AUTH new") == "OK")
        });
        self.edit("password", &[("password", "new\nold\n".into())]);
        *self.password.write().unwrap() = "new";
        self.edit("password", &[("password", "new".into())]);
        for port in
            [self.cluster.ports.first, self.cluster.router_port(), self.cluster.ports.first + 100]
        {
            wait_until("the old one to end", || {
                self.connect(port).text("AUTH old").starts_with("WRONGPASS")
            });
        }
    }

    /// One client stays for all of `work`, and another logs in for each write. Neither gets an error.
    fn under_load(&self, work: impl FnOnce() + Send) {
        let mut lasting = self.connect(self.cluster.router_port());
        std::thread::scope(|scope| {
            let worker = scope.spawn(work);
            for count in (1..u64::MAX).take_while(|_| !worker.is_finished()) {
                lasting.expect(&[("INCR a", &count.to_string()), ("INCR b", &count.to_string())]);
                self.connect(self.cluster.router_port()).expect(&[("MSET c 1 d 2", "OK")]);
            }
        });
        // These need links that the router has yet to open.
        lasting.expect(&[
            ("SELECT 1", "OK"),
            ("MSET a 1 b 2", "OK"),
            ("SUBSCRIBE news", "subscribe*"),
        ]);
    }
}

#[test]
fn all_three_are_rotated_under_load_and_the_cluster_still_fails_over() {
    let (old, new) = (Certificates::generate(), Certificates::expiring_in(2100));
    let closed = Closed::up(&old);
    let cluster = &closed.cluster;
    closed.under_load(|| {
        closed.rotate_password();
        for lines in [&[SECRET, NEW_SECRET][..], &[NEW_SECRET, SECRET], &[NEW_SECRET]] {
            closed.edit("secret", &[("given-secret", lines.join("\n"))]);
        }
        closed.edit("tls", &[("ca", old.text("ca") + &new.text("ca"))]);
        let client = |authority| {
            let (certificate, key) = (Some(new.path("cert")), Some(new.path("key")));
            let files = TlsFiles { certificate, key, authority: Some(authority) };
            Tls::load(files, Default::default()).unwrap()
        };
        *closed.tls.write().unwrap() = client(closed.path("ca"));
        closed.edit("tls", &[("cert", new.text("cert")), ("key", new.text("key"))]);
        closed.edit("tls", &[("ca", new.text("ca"))]);
        *closed.tls.write().unwrap() = client(new.path("ca"));
    });
    assert_eq!(closed.metrics("certificate_expiry_timestamp_seconds"), [Some(4_102_444_800.0); 9]);
    assert!(!answers(cluster.router_port(), Some(&new.client(Some(&old)))));
    assert_eq!(fs::read_to_string(closed.path("secret")).unwrap().trim(), NEW_SECRET);
    let mut status = slotwise();
    status.args(["status", "--cluster", &format!("127.0.0.1:{}", cluster.ports.first)]);
    let refusal = status.args(new.options().split(' ')).output().unwrap().stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("missing or wrong"));
    assert!(!cluster.events().contains("failing-over"));

    // Every link of this shard is now made anew, by processes that began with the old credentials.
    let (before, mut client) = (cluster.shard(1), closed.connect(cluster.router_port()));
    cluster.operate("failover --shard 1");
    cluster.settle();
    client.expect(&[("MSET a 1 b 2", "OK")]);
    cluster.signal_node(before.replicas[0], SIGKILL);
    wait_until("a successor", || cluster.shard(1).primary == before.primary);
    cluster.settle();
    client.expect(&[("MGET a b", "1 2")]);
}

#[test]
fn the_password_is_rotated_after_acl_setuser_has_changed_the_default_user() {
    let certificates = Certificates::generate();
    let closed = Closed::up(&certificates);
    let connect = || closed.connect(closed.cluster.ports.first);
    connect().expect(&[("ACL SETUSER default -flushall", "OK")]);
    closed.under_load(|| closed.rotate_password());
    connect().expect(&[("FLUSHALL", "NOPERM*")]);
}

#[test]
fn a_broken_edit_keeps_the_old_credentials_and_is_logged() {
    let (old, new) = (Certificates::generate(), Certificates::generate());
    let (before, after) = (old.client(Some(&old)), new.client(Some(&old)));
    let mut node = Node::prepare("");
    let password = node.path("password");
    fs::write(&password, "old").unwrap();
    node.environment.push(("SLOTWISE_PASSWORD_FILE", password.clone()));
    node.options = format!("--tls-port {} {}", node.port + 1, old.options());
    node.resume();
    let certificate = new.text("cert");
    for (path, contents, cause) in [
        (&old.path("cert"), &certificate[..200], "cannot read certificates"),
        (&old.path("cert"), &certificate, "the key is not that of the certificate"),
        (&password, "", "must hold one line"),
    ] {
        fs::write(path, contents).unwrap();
        wait_until(cause, || node.log().contains(cause));
        assert!(answers(node.port + 1, Some(&before)));
        node.client().expect(&[("PING", "NOAUTH*"), ("AUTH old", "OK")]);
    }
    fs::write(old.path("key"), new.text("key")).and_then(|()| fs::write(password, "new")).unwrap();
    wait_until("the certificate", || answers(node.port + 1, Some(&after)));
    wait_until("the password", || node.client().text("AUTH new") == "OK");
    node.client().expect(&[("AUTH old", "WRONGPASS*")]);
}
