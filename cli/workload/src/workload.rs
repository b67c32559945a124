//! All the groups: started, run side by side, and compared with every node.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use fastrand::Rng;
use futures_util::future::{Either, select, try_join_all};
use slotwise_wire::database::Databases;
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::{Slot, SlotSet};

use crate::ballast::Ballast;
use crate::census::{Census, Depth, Shard};
use crate::client::{Client, Style, connect_in};
use crate::contents::{Brief, Normalizer};
use crate::detours::take_detours;
use crate::environment::{Address, Connection, Environment};
use crate::group::Group;
use crate::keys::{self, Database, Family, Names};
use crate::request::command;
use crate::tally::Tally;

const DIRECT_STYLES: [Style; 3] = [Style::Pipelining, Style::Stepping, Style::Wandering];
const CENSUS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Plan {
    pub seed: u64,
    pub groups: usize,
    /// The groups' keys lie in this many slots, from slot 0. At least two.
    pub busy_slots: usize,
    pub layout: Databases,
    /// The groups use so many databases, from database 0.
    pub databases: usize,
    pub nodes: Vec<Address>,
    pub router: Option<Address>,
    /// So many of the groups use the router.
    pub routed_groups: usize,
    /// Per shard.
    pub replicas: usize,
    /// For how long a blocking command may have to wait.
    pub longest_wait: Duration,
    /// In bytes.
    pub large_value: usize,
    pub ballast: Rc<Ballast>,
    /// The data may reach `maxmemory`, so `OOM` is a refusal like any other.
    pub may_fill_memory: bool,
}

impl Plan {
    fn database(&self, number: usize) -> Database {
        Database { number, home: self.layout.home(number) }
    }
}

pub struct Workload<E: Environment> {
    environment: Rc<E>,
    plan: Rc<Plan>,
    normalizer: Normalizer,
    groups: Vec<Group<E>>,
    random: Rng,
    detours: u64,
}

impl<E: Environment> Workload<E> {
    /// Stores the ballast. The cluster and the model must be empty.
    pub async fn new(environment: Rc<E>, plan: Plan) -> anyhow::Result<Self> {
        let (plan, normalizer) = (Rc::new(plan), Normalizer { start: environment.now() });
        let (mut random, tags) = (Rng::with_seed(plan.seed), keys::tags(plan.busy_slots));
        let mut families = Family::ALL;
        random.shuffle(&mut families);
        let mut groups = Vec::new();
        for (number, family) in families.into_iter().cycle().take(plan.groups).enumerate() {
            let home = random.usize(..tags.len());
            let remote = (home + random.usize(1..tags.len())) % tags.len();
            let database = plan.database(number % plan.databases);
            let names = Names::new(number, database, family, [&tags[home], &tags[remote]]);
            let style = match number < plan.routed_groups {
                true => Style::Routed,
                false => DIRECT_STYLES[random.usize(..DIRECT_STYLES.len())],
            };
            let (environment, plan) = (environment.clone(), plan.clone());
            groups.push(
                Group::new(environment, plan, names, normalizer, style, random.fork()).await?,
            );
        }
        let workload =
            Workload { environment, plan, normalizer, groups, random: random.fork(), detours: 0 };
        workload.load_ballast(random).await?;
        Ok(workload)
    }

    pub fn tally(&self) -> Tally {
        let mut sum = Tally { detours: self.detours, ..Tally::default() };
        self.groups.iter().for_each(|group| sum += group.tally());
        sum
    }

    /// Goes on until `stop` is set and every group has had a request answered since, which only a
    /// cluster that serves allows. After a failure the workload is of no further use.
    pub async fn run(&mut self, stop: &Cell<bool>) -> anyhow::Result<()> {
        let environment = &*self.environment;
        let runs = self.groups.iter_mut().map(|group| async move {
            loop {
                environment.pace().await;
                let (is_last, answered) = (stop.get(), group.tally().answered);
                group.step().await?;
                if is_last && group.tally().answered > answered {
                    return anyhow::Ok(());
                }
            }
        });
        let tags = keys::tags(self.plan.busy_slots);
        let places = (&self.plan.nodes[..], self.plan.database(0), &tags[..]);
        let detours = take_detours(environment, places, &mut self.random, &mut self.detours);
        match select(try_join_all(runs), pin!(detours)).await {
            Either::Left((outcome, _)) => outcome.map(drop),
            Either::Right((Err(fault), _)) => Err(fault),
        }
    }

    /// Closes the clients' connections. They open new ones when they need them.
    pub fn disconnect(&mut self) {
        self.groups.iter_mut().for_each(Group::disconnect);
    }

    /// Fails unless, within `patience`, every member holds exactly what the model has in its
    /// shard's slots, and the router shows all of it. No slot may be moving.
    pub async fn compare(
        &mut self,
        shards: &[Shard],
        depth: Depth,
        patience: Duration,
    ) -> anyhow::Result<()> {
        let deadline = self.environment.now() + patience;
        let mut every_slot = SlotSet::default();
        if let Some((first, last)) = Slot::all().next().zip(Slot::all().next_back()) {
            every_slot.insert(first, last);
        }
        let members = shards.iter().flat_map(|it| it.members.iter().map(|at| (at, &it.slots)));
        let router = self.plan.router.clone();
        self.check_groups().await?;
        for (address, slots) in members.chain(router.iter().map(|at| (at, &every_slot))) {
            // A replica may be behind, and a failover may come at any time.
            while let Err(difference) = self.compare_server(address, slots, depth).await {
                if self.environment.now() > deadline {
                    bail!("on {address}, {difference:#}");
                }
                self.environment.sleep(CENSUS_INTERVAL).await;
                self.check_groups().await?;
            }
        }
        Ok(())
    }

    async fn check_groups(&mut self) -> anyhow::Result<()> {
        try_join_all(self.groups.iter_mut().map(|group| group.check(&[]))).await.map(drop)
    }

    async fn compare_server(
        &self,
        address: &Address,
        slots: &SlotSet,
        depth: Depth,
    ) -> anyhow::Result<()> {
        for database in (0..self.plan.databases).map(|number| self.plan.database(number)) {
            let server = connect_in(&*self.environment, address, database).await;
            let mut server = server.context("it cannot be reached")?;
            if self.plan.router.as_ref() != Some(address) {
                server.exchange(&[command("READONLY")]).await?;
            }
            let groups = self.groups.iter().map(|group| (group.names(), group.state())).collect();
            let (ballast, normalizer) = (&*self.plan.ballast, self.normalizer);
            let census = Census { depth, database, groups, ballast, normalizer };
            let taken = census.take(&mut server, slots).await;
            taken.with_context(|| format!("in database {}", database.number))?;
        }
        Ok(())
    }

    async fn load_ballast(&self, random: Rng) -> anyhow::Result<()> {
        let (environment, Plan { ballast, nodes, .. }) = (self.environment.clone(), &*self.plan);
        let mut client = Client::new(
            environment,
            self.plan.database(0),
            Style::Wandering,
            random,
            nodes.clone(),
        );
        let mut names = Vec::from_iter(ballast.names());
        names.sort_by_key(|name| Slot::of(name).number());
        for batch in names.chunk_by(|one, other| Slot::of(one) == Slot::of(other)) {
            let write = |&name| vec!["SET".into(), Vec::from(name), ballast.value(name)];
            for reply in client.insist(batch[0], &Vec::from_iter(batch.iter().map(write))).await {
                ensure!(!matches!(reply, Frame::Error(_)), "cannot store a key: {}", Brief(&reply));
            }
        }
        Ok(())
    }
}
