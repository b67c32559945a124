//! The node obeys its member's orders, and tells it how things stand.

use std::rc::Rc;
use std::time::Duration;

use slotwise_topology::control::KeyCounts;
use slotwise_wire::slot::Slot;

use super::{Handle, Node, reconfigure, release};
use crate::cluster::{Cluster, News};
use crate::member::{Duty, Observation, Orders};
use crate::migration;
use crate::platform::{Control, Vitals, first_of};

const OBSERVATION_INTERVAL: Duration = Duration::from_millis(100);
/// While a handover waits for us.
const URGENT_INTERVAL: Duration = Duration::from_millis(1);
/// While topologies follow each other closely and leave the duty as it is.
const BUSY_INTERVAL: Duration = Duration::from_millis(10);

pub async fn run(node: Handle, control: Rc<dyn Control>) {
    let (mut had_lease, mut reported, mut given_up) = (false, None, None);
    loop {
        let orders = control.orders();
        let serial = orders.serial;
        node.with(|node| node.obey(orders));
        migration::tend(&node);
        release::tend(&node, &mut given_up).await;
        if std::mem::replace(&mut had_lease, control.has_lease()) != had_lease {
            let news =
                if had_lease { "has a lease" } else { "has no lease, so a primary's replies wait" };
            tracing::debug!("this node {news}");
        }
        let (mut interval, now) =
            (node.inspect(|node| interval(node, serial)), node.runtime().now());
        let state = (serial, had_lease, interval);
        match reported.filter(|&(last, _)| last == state).map(|(_, at)| now.since(at)) {
            Some(age) if age < BUSY_INTERVAL && BUSY_INTERVAL < interval => {
                interval = BUSY_INTERVAL - age;
            }
            _ => {
                reported = Some((state, now));
                node.report().await;
            }
        }
        let pause = async {
            node.runtime().sleep(interval).await;
            // After a long command, the acknowledgements that came meanwhile are read first.
            node.runtime().pass().await;
        };
        first_of(control.changed(), pause).await;
    }
}

impl Handle {
    /// Tells the member how things stand now, rather than within a tenth of a second.
    pub async fn report(&self) {
        let (observation, vitals) = self.inspect(observe);
        self.inspect(|node| node.cluster().control()).observe(observation, vitals).await;
    }
}

fn observe(node: &Node) -> (Observation, Vitals) {
    let (cluster, keys) = (node.cluster(), node.db.total_key_count());
    let loaded_keys = node.loading.is_none().then_some(keys);
    let observation = Observation {
        roster: matches!(cluster.duty(), Duty::Lead { .. }).then(|| node.clients.roster().clone()),
        ..cluster.observe(&node.replication, loaded_keys, node.check_disk().is_err())
    };
    let databases = 0..node.db.database_count();
    let key_counts = KeyCounts {
        revision: cluster.topology().revision,
        visible: databases.clone().map(|number| node.db.visible_count(number) as u64).collect(),
        hidden: databases.map(|number| node.db.hidden_count(number) as u64).collect(),
    };
    let progress = cluster.view().moves.progress.clone();
    let write_refusal = node.write_refusal().map(|error| error.text().into());
    (observation, Vitals { key_counts, progress, write_refusal })
}

/// How soon to look again at the orders with this serial.
fn interval(node: &Node, serial: u64) -> Duration {
    let cluster = node.cluster();
    let is_awaited =
        !cluster.obeys(serial) || matches!(cluster.duty(), Duty::Lead { paused: true, .. });
    match is_awaited && node.loading.is_none() {
        true => URGENT_INTERVAL,
        false => OBSERVATION_INTERVAL.min(cluster.topology().settings.failure_timeout() / 10),
    }
}

impl Node {
    /// For code that runs only with `cluster-enabled yes`.
    pub(super) fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().expect("cluster mode is on")
    }

    pub(super) fn cluster_mut(&mut self) -> &mut Cluster {
        self.cluster.as_mut().expect("cluster mode is on")
    }

    /// As `HELLO` and `INFO` give it. Some clients decide by it whether to mind slots.
    pub(super) fn mode_name(&self) -> &'static str {
        match &self.cluster {
            Some(cluster) if !cluster.stands_in_for_redis() => "cluster",
            _ => "standalone",
        }
    }

    /// Takes the new topology at once, and the new duty if it can.
    pub(super) fn obey(&mut self, Orders { me, serial, duty, topology }: Orders) {
        if let Some(news) = self.cluster_mut().adopt(me, serial, topology.clone()) {
            let is_new_duty = !self.cluster().obeys(serial);
            self.db.lay_out(self.cluster().databases());
            self.dismiss_sessions(&news);
            self.refresh_users();
            reconfigure::refresh_options(self);
            self.take_up(serial, duty);
            self.cluster_mut().refresh_moves();
            self.refresh_slots();
            if self.replication.is_primary() && self.cluster().has_replicas() {
                self.replication.keep_history();
            }
            if is_new_duty || self.cluster().needs_eager_acks() {
                self.acknowledge_primary();
            }
            if news.is_deposed || news.may_have_lost_slots {
                self.redirect_waiting_sessions(&news);
            }
            self.steering.adopt(&topology, me.node, &mut self.sessions, self.clock.now());
            self.heed_replicas();
            self.work.wake();
        }
        self.let_all_look_again();
    }

    fn dismiss_sessions(&mut self, news: &News) {
        let Some(cluster) = &self.cluster else { return };
        if news.voids_replies {
            cluster.void_replies(&mut self.sessions);
        }
        if news.is_deposed {
            cluster.dismiss_sentinel_clients(&mut self.sessions);
        }
    }

    pub(super) fn refresh_users(&mut self) {
        if let Some(edits) = self.cluster_mut().take_new_users() {
            self.acl.edit(&mut self.sessions, edits);
        }
    }

    fn take_up(&mut self, serial: u64, duty: Duty) {
        if self.cluster_mut().end_term_before(&duty) {
            self.detach();
            match &duty {
                Duty::Stand => {}
                _ if self.loading.is_some() => return,
                Duty::Follow { primary, .. } => {
                    self.follow(primary.host.clone(), primary.port as u16)
                }
                Duty::Lead { epoch, .. } => {
                    self.promote(
                        self.cluster()
                            .new_replication_id(*epoch, &self.platform.system.random_id()),
                    );
                    let offset = self.replication.offset();
                    self.cluster_mut().begin_leading(offset);
                    self.clients.begin_leading(*epoch);
                }
            }
        }
        self.cluster_mut().accept(serial, duty);
    }

    /// Brings what is served and what is hidden into line with the topology and the moves.
    pub(super) fn refresh_slots(&mut self) {
        let hidden = self.cluster_mut().refresh_slots();
        self.db.hide(hidden);
    }

    /// For held sessions and waiting tasks.
    pub(super) fn let_all_look_again(&mut self) {
        self.sessions.wake_held();
        self.waiters.resume_postponed();
        self.changed.notify(usize::MAX);
    }

    /// The one routine for losing a slot or the shard: each session that waits gets one answer.
    fn redirect_waiting_sessions(&mut self, news: &News) {
        let is_deposed = news.is_deposed;
        if is_deposed {
            self.sessions.iter_mut().for_each(|session| session.routing.needs_lease = false);
        }
        self.interrupt_blocked(|node, blocked| {
            node.cluster().redirect_blocked(blocked, is_deposed)
        });
        let Node { cluster: Some(cluster), subscriptions, sessions, tracking, db, .. } = self
        else {
            return;
        };
        // A cache knows a key by its name alone, in whichever database it was read.
        let databases = cluster.databases();
        let spread = || (0..databases.count()).filter(|&number| databases.home(number).is_none());
        tracking.invalidate_where(sessions, |key| {
            news.has_lost_database || spread().any(|number| cluster.is_away(db, number, key))
        });
        subscriptions.drop_shard_channels(sessions, |channel| {
            is_deposed || !cluster.owns(Slot::of(channel))
        });
    }
}
