//! The dashboard's routes. The cluster is asked nothing while nobody is looking.

mod state;
mod verdict;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use slotwise_topology::{Address, Topology};
use slotwise_transport::web::Page;
use tokio::time::{Instant, sleep_until};

use crate::coordinator::Host;
use crate::observer::{Observer, Pace};
use crate::overview::Overview;

/// Findings are about the last six seconds, and a survey of keys takes 2% of an engine's time.
const PACE: Pace = Pace {
    pulse: Duration::from_millis(500),
    pulses_per_reading: 4,
    readings_kept: 4,
    control_patience: Duration::from_secs(1),
    census_pause: Duration::from_millis(20),
};
const LINGER: Duration = Duration::from_secs(15);

macro_rules! scripts {
    ($($name:literal)*) => { &[$((concat!("/", $name), include_str!(concat!("page/", $name)))),*] };
}

const SCRIPTS: &[(&str, &str)] = scripts!(
    "chart.js" "common.js" "inventory.js" "keyfile.js" "keys.js" "map.js" "news.js" "page.js"
    "paint.js" "shards.js" "spread.js"
);

pub struct Dashboard {
    coordinators: Vec<Address>,
    seeds: Vec<Address>,
    own_address: Option<Address>,
    watch: Rc<RefCell<Option<Watch>>>,
}

struct Watch {
    observer: Observer,
    until: Instant,
}

impl Dashboard {
    pub fn new(host: &Host) -> Dashboard {
        let (coordinators, seeds) = (host.coordinators.clone(), host.seeds.clone());
        Dashboard { coordinators, seeds, own_address: host.own_address(), watch: Rc::default() }
    }

    pub fn page(&self, path: &str) -> Option<Page> {
        Some(match path {
            "/" => Page::new("text/html; charset=utf-8", include_str!("page/index.html")),
            "/page.css" => Page::new("text/css; charset=utf-8", include_str!("page/page.css")),
            "/state.json" => self.look(state::overview),
            "/load.json" => self.look(state::load),
            "/growth.json" => self.look(state::growth),
            _ => Page::new(
                "text/javascript; charset=utf-8",
                SCRIPTS.iter().find(|it| it.0 == path)?.1,
            ),
        })
    }

    fn look(&self, describe: fn(&Overview) -> Value) -> Page {
        let (mut watch, until) = (self.watch.borrow_mut(), Instant::now() + LINGER);
        let watch = watch.get_or_insert_with(|| {
            tokio::task::spawn_local(end_when_unwatched(Rc::clone(&self.watch)));
            let mut overview = Overview::new(&self.coordinators, Topology::default());
            overview.host.clone_from(&self.own_address);
            Watch { observer: Observer::start(overview, PACE).with_seeds(&self.seeds), until }
        });
        watch.until = until;
        Page::new("application/json", describe(&watch.observer.overview()).to_string())
    }
}

async fn end_when_unwatched(watch: Rc<RefCell<Option<Watch>>>) {
    let deadline = || watch.borrow().as_ref().map(|watch| watch.until);
    while let Some(until) = deadline().filter(|&until| until > Instant::now()) {
        sleep_until(until).await;
    }
    watch.take();
}
