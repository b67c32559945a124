//! Whether a command may run now. The order of the checks decides which error a client sees.

use slotwise_engine::script::ScriptFlags;
use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::{CommandId, Flags, Spec};

use super::Node;
use super::request::{Context, Origin};
use crate::cluster::{Cluster, Command, Data, turn_away_paused};
use crate::pubsub::check_subscriber_command;
use crate::refusal::{
    LOADING, NO_REPLICAS, NOT_UPGRADED, OUT_OF_MEMORY, PROMOTED, READ_ONLY, Refusal, STALE, STANDBY,
};
use crate::scripting::ScriptRun;
use crate::session::{Fetch, Kind, Session, Transaction, is_queued};
use crate::user::Place;

impl Node {
    /// In a cluster, a command runs only where every key that it touches is, at that moment.
    #[inline(always)]
    pub(super) fn admit(
        &mut self,
        context: &mut Context,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<(), Refusal> {
        match context.origin {
            Origin::Client => self.admit_request(context, session, spec, argv),
            Origin::Exec => {
                self.acl.authorize(session, spec, argv, Place::Exec)?;
                Ok(self.check_members(spec, argv)?)
            }
            Origin::Script(run) => Ok(self.admit_script_call(context, run, session, spec, argv)?),
            Origin::Woken => self.admit_woken(session, spec, argv),
            Origin::Replay | Origin::Node | Origin::Move => Ok(()),
        }
    }

    #[inline(always)]
    fn admit_request(
        &mut self,
        context: &mut Context,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<(), Refusal> {
        if self.acl.must_authenticate(session) && !spec.flags.contains(Flags::NO_AUTH) {
            return Err("NOAUTH Authentication required.".into());
        }
        let place = if session.transaction.is_some() { Place::Queueing } else { Place::TopLevel };
        // A router sends these on its own, and passes no error on.
        let is_preface = || matches!(spec.id, CommandId::Asking | CommandId::ClientCaching);
        if session.routed.is_none() || !is_preface() {
            self.acl.authorize(session, spec, argv, place)?;
        }
        let flags = match &session.transaction {
            Some(transaction) => transaction.flags_with(spec)?,
            None => spec.flags,
        };
        let changes_data = flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        if session.kind == Kind::Replica && (changes_data || flags.contains(Flags::READONLY)) {
            return Err("ERR Replica can't interact with the keyspace".into());
        }
        if self.scripting.is_busy() {
            // The link may be for the command that ends the script.
            let sets_link_up = matches!(spec.id, CommandId::Select | CommandId::ClientNoTouch);
            if session.routed.is_some() && (sets_link_up || is_preface()) {
                return Ok(());
            }
            return Ok(self.scripting.admit_while_busy(spec, argv)?);
        }
        // A router's transaction is admitted or turned away as a whole, at its EXEC.
        if session.routed.is_some() && session.transaction.is_some() && is_queued(spec) {
            return Ok(());
        }
        if !(session.transaction.as_ref().is_some_and(Transaction::has_select) && is_queued(spec)) {
            self.route(session, Command { spec, argv, flags })?;
        }
        context.is_out_of_memory = self.config.maxmemory > 0 && !self.make_room();
        if context.is_out_of_memory && flags.contains(Flags::DENYOOM) {
            return Err(OUT_OF_MEMORY.into());
        }
        if flags.contains(Flags::WRITE) {
            self.check_writable()?;
            self.check_standby(session)?;
            self.check_members(spec, argv)?;
        }
        if !session.subscribed.is_empty() {
            check_subscriber_command(session, spec)?;
        }
        if !flags.contains(Flags::STALE) && self.refuses_stale_reads() {
            return Err(STALE.into());
        }
        if self.loading.is_some() && !flags.contains(Flags::LOADING) {
            return Err(LOADING.into());
        }
        let is_paused = self.pause.holds(flags) && spec.id != CommandId::ClientUnpause;
        if is_paused && changes_data && session.takes_notices() && session.watch.is_none() {
            return Err(turn_away_paused(session, spec, argv));
        }
        if session.kind == Kind::Normal
            && (is_paused || (changes_data && self.snapshots.is_congested()))
        {
            return Err(Refusal::WAIT);
        }
        Ok(())
    }

    #[inline(always)]
    fn route(&mut self, session: &mut Session, command: Command) -> Result<(), Refusal> {
        let Some(cluster) = &self.cluster else {
            return if session.takes_redirect {
                self.redirect_to_primary(session, command.flags)
            } else {
                Ok(())
            };
        };
        if session.routed.is_some() {
            cluster
                .route_in_order(self.data(), session, command)
                .inspect_err(|it| explain(cluster, session, command, it))
        } else if cluster.serves_plainly(&self.db, session, command.spec, command.argv) {
            Ok(())
        } else {
            self.route_in_full(session, command)
        }
    }

    /// What a standalone replica tells a client that has sent `CLIENT CAPA redirect`.
    #[inline(never)]
    fn redirect_to_primary(&self, session: &Session, flags: Flags) -> Result<(), Refusal> {
        let needs_primary = flags.contains(Flags::WRITE)
            || (flags.contains(Flags::READONLY) && !session.reads_replicas);
        match &self.config.replicaof {
            Some((host, port)) if needs_primary => Err(format!("REDIRECT {host}:{port}").into()),
            _ => Ok(()),
        }
    }

    fn route_in_full(&mut self, session: &mut Session, command: Command) -> Result<(), Refusal> {
        if lists_keys(command.spec) {
            self.clients.activity_of(session).note_listing(self.clock.now());
        }
        let cluster = self.cluster();
        cluster.route(self.data(), session, command).map_err(|refusal| {
            let refusal = self.steering.turn_back(session, refusal, self.clock.now());
            explain(cluster, session, command, &refusal);
            cluster.dismiss_if_misled(session, command.flags, refusal)
        })
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data { db: &self.db, replication_id: self.loading.is_none().then(|| self.replication.id()) }
    }

    /// Its keys may have left while it waited. Any that it needed from a source are here already.
    fn admit_woken(
        &mut self,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<(), Refusal> {
        self.cluster.iter_mut().for_each(Cluster::check_lease);
        if let Some(cluster) = &self.cluster {
            session.routing.fetch = Some(Fetch::Complete);
            let command = Command { spec, argv, flags: spec.flags };
            cluster
                .route(self.data(), session, command)
                .inspect_err(|it| explain(cluster, session, command, it))?;
        }
        self.acl.authorize(session, spec, argv, Place::TopLevel)?;
        if spec.flags.contains(Flags::DENYOOM) && !self.make_room() {
            return Err(OUT_OF_MEMORY.into());
        }
        if spec.flags.contains(Flags::WRITE) {
            self.check_writable()?;
            self.check_standby(session)?;
        }
        if self.pause.holds(spec.flags) { Err(Refusal::WAIT) } else { Ok(()) }
    }

    #[inline]
    fn admit_script_call(
        &mut self,
        context: &Context,
        run: &ScriptRun,
        session: &Session,
        spec: &Spec,
        argv: &[&[u8]],
    ) -> Outcome {
        if spec.flags.contains(Flags::NOSCRIPT) {
            return Err("ERR This Redis command is not allowed from script".into());
        }
        self.acl.authorize(session, spec, argv, Place::Script)?;
        if run.flags.contains(ScriptFlags::NO_WRITES)
            && spec.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
        {
            return Err("ERR Write commands are not allowed from read-only scripts.".into());
        }
        if run.is_replayed {
            return Ok(());
        }
        if !spec.flags.contains(Flags::STALE) && self.refuses_stale_reads() {
            return Err("ERR Can not execute the command on a stale replica".into());
        }
        // Once it has written, stopping it would leave its work half done.
        let writes = spec.flags.contains(Flags::WRITE);
        if writes && !run.has_written.get() {
            self.check_writable()?;
            self.check_standby(session)?;
            let needs_room =
                spec.flags.contains(Flags::DENYOOM) && !run.flags.contains(ScriptFlags::ALLOW_OOM);
            if context.is_out_of_memory && needs_room {
                return Err(OUT_OF_MEMORY);
            }
        }
        if let Some(cluster) = &self.cluster {
            self.check_members(spec, argv)?;
            run.check_slots(cluster, &self.db, session, spec, argv)?;
        }
        run.has_written.set(run.has_written.get() || writes);
        Ok(())
    }

    /// A script that declares flags is refused before it starts, rather than halfway through.
    pub(super) fn admit_script(
        &self,
        context: &Context,
        declared: Option<ScriptFlags>,
        read_only: bool,
    ) -> Outcome {
        let has = |flag| declared.is_some_and(|flags| flags.contains(flag));
        if has(ScriptFlags::NO_CLUSTER) && self.config.cluster_enabled {
            return Err("ERR Can not run script on cluster, 'no-cluster' flag is set.".into());
        }
        if !has(ScriptFlags::ALLOW_STALE) && self.refuses_stale_reads() {
            return Err(STALE);
        }
        if declared.is_none() || has(ScriptFlags::NO_WRITES) {
            return Ok(());
        }
        if context.is_out_of_memory && !has(ScriptFlags::ALLOW_OOM) {
            return Err(OUT_OF_MEMORY);
        }
        self.check_writable()?;
        if read_only {
            return Err("ERR Can not execute a script with write flag using *_ro command.".into());
        }
        Ok(())
    }

    /// Refuses writes that could not be made durable.
    #[inline]
    pub(super) fn check_disk(&self) -> Outcome {
        self.aof.check()?;
        self.saves.check(&self.config)
    }

    /// What a write that needs memory would be told by this primary, for operators.
    pub(super) fn write_refusal(&self) -> Option<Error> {
        self.replication.is_primary().then_some(())?;
        if self.pause.is_ordered_by_client() {
            return Some(Error::fixed("PAUSED CLIENT PAUSE holds them"));
        }
        self.is_out_of_memory().then_some(OUT_OF_MEMORY).or_else(|| self.check_writable().err())
    }

    /// Whether the disk, the replicas and the node's role allow a client's write.
    #[inline]
    fn check_writable(&self) -> Result<(), Error> {
        self.check_disk()?;
        let lacks_replicas = !self.replication.has_enough_replicas(&self.config);
        if lacks_replicas || self.cluster.as_ref().is_some_and(Cluster::lacks_required_replica) {
            return Err(NO_REPLICAS);
        }
        if !self.replication.is_primary() && self.config.replica_read_only {
            return Err(READ_ONLY);
        }
        Ok(())
    }

    /// An older replica would stop at a write that it does not know.
    #[inline]
    fn check_members(&self, spec: &Spec, argv: &[&[u8]]) -> Outcome {
        let has_older = self.cluster.as_ref().is_some_and(Cluster::has_older_members);
        if has_older && spec.is_new_write(argv) { Err(NOT_UPGRADED) } else { Ok(()) }
    }

    /// Only its follower writes to a standby, and once that is promoted, the follower cannot.
    #[inline]
    fn check_standby(&self, session: &Session) -> Outcome {
        match (self.config.standby, session.handshake.feeds_standby) {
            (true, false) => Err(STANDBY),
            (false, true) => Err(PROMOTED),
            _ => Ok(()),
        }
    }

    #[inline]
    fn refuses_stale_reads(&self) -> bool {
        !self.config.replica_serve_stale_data
            && !self.replication.is_primary()
            && !self.replication.link_is_up()
    }
}

fn lists_keys(spec: &Spec) -> bool {
    use CommandId::{ClusterGetkeysinslot, Keys, Randomkey, Scan};
    matches!(spec.id, ClusterGetkeysinslot | Keys | Randomkey | Scan)
}

/// The slot stands for the key, which may be a secret.
#[cold]
fn explain(
    cluster: &Cluster,
    session: &Session,
    Command { spec, argv, .. }: Command,
    refusal: &Refusal,
) {
    let verdict = match refusal {
        Refusal::Error(error) | Refusal::Routing(_, error) => error.text(),
        Refusal::Hold(Some(_)) => "it waits for its keys to move",
        Refusal::Hold(None) if cluster.shard().handover.is_some() => {
            "it waits for a change of primary"
        }
        Refusal::Hold(None) if !cluster.is_serving() => "it waits for this node to have a lease",
        Refusal::Hold(None) => "it waits for a slot that is moving",
    };
    let slot_of = |key| cluster.databases().slot_of(session.database, key).number();
    let slot = || spec.key_positions(argv).next().map(|at| slot_of(argv[at]));
    tracing::debug!(
        client = session.address(),
        slot = slot(),
        "{} does not run here: {verdict}",
        spec.name
    );
}
