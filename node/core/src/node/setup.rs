//! Putting a node together.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use anyhow::Result;
use slotwise_engine::Db;

use super::request::Handlers;
use super::{Handle, Node, ServeDirectly, background, commands, duty};
use crate::acl::{Acl, ClusterSecret};
use crate::batch::Served;
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::config::{self, Config, User};
use crate::observation::clients::Clients;
use crate::observation::delays::Delays;
use crate::observation::hot_keys::HotKeys;
use crate::persistence::{AppendOnly, Loading, Saves};
use crate::platform::{Control, Platform};
use crate::replication::Replication;
use crate::session::Sessions;
use crate::snapshot::Snapshots;
use crate::steering::Steering;

pub struct Setup {
    pub config: Config,
    pub platform: Platform,
    /// Given exactly if `cluster-enabled` is on.
    pub control: Option<Rc<dyn Control>>,
    pub secret: Option<ClusterSecret>,
    /// Without it, nobody is served while a script runs.
    pub serve_directly: Option<ServeDirectly>,
}

impl Handle {
    /// The node answers `LOADING` until it has been [started](Handle::start).
    pub fn new(setup: Setup) -> Result<Handle> {
        let users = config::users::configured(&setup.config, &*setup.platform.disk)?;
        let (runtime, control) = (setup.platform.runtime.clone(), setup.control.clone());
        let node = Rc::new_cyclic(|this| RefCell::new(assemble(setup, users, this.clone())));
        let handle = Handle::of(node, runtime.clone());
        handle.with(|node| {
            node.apply_config();
            node.startup_memory = node.platform.system.used_memory();
        });
        runtime.spawn(Box::pin(background::run(handle.clone())));
        if let Some(control) = control {
            handle.with(Node::refresh_users);
            runtime.spawn(Box::pin(duty::run(handle.clone(), control)));
        }
        Ok(handle)
    }
}

fn assemble(setup: Setup, users: Vec<User>, this: Weak<RefCell<Node>>) -> Node {
    let Setup { config, platform, control, secret, serve_directly } = setup;
    let clock = Clock::new(platform.runtime.clone());
    let handlers = Handlers::new(commands::handler);
    Node {
        served: Served::new(|spec| handlers.of(spec).is_some()),
        handlers,
        db: match &control {
            Some(control) => Db::clustered(control.orders().topology.databases()),
            None => Db::standalone(config.databases),
        },
        acl: Acl::new(users, secret, clock.clone()),
        sessions: Sessions::new(clock.clone()),
        client_memory: Default::default(),
        scripting: Default::default(),
        subscriptions: Default::default(),
        waiters: Default::default(),
        watchers: Default::default(),
        tracking: Default::default(),
        pause: Default::default(),
        replication: Replication::new(clock.clone(), platform.system.random_id()),
        aof: AppendOnly::new(clock.clone(), platform.disk.clone()),
        saves: Saves::new(clock.clone()),
        snapshots: Snapshots::new(clock.clone()),
        loading: Some(Loading::new(clock.now())),
        defrag: Default::default(),
        cluster: control.map(|control| Cluster::new(control, clock.clone(), &config)),
        steering: Steering::new(),
        stats: Default::default(),
        clients: Clients::new(clock.clone()),
        monitors: Default::default(),
        command_log: Default::default(),
        delays: Delays::new(clock.clone()),
        hot_keys: HotKeys::new(clock.clone(), platform.system.clone()),
        slot_meter: Default::default(),
        notable_nanos: 0,
        startup_memory: 0,
        peak_memory: 0,
        run_id: platform.system.random_id(),
        started: clock.now(),
        active_expiry: true,
        is_shutting_down: false,
        work: Default::default(),
        changed: Default::default(),
        spare_events: Default::default(),
        serve_directly,
        reconfigure_process: None,
        this,
        config,
        platform,
        clock,
    }
}
