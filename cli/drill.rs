//! `slotwise drill`

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use slotwise_admin::formation::Policy;
use slotwise_drill::application::Command;
use slotwise_drill::report::{
    CLIENT_COLUMNS, Evidence, MIXED_COLUMNS, Outcome, Report, SHARD_COLUMNS, Subject,
    TIMELINE_COLUMNS,
};
use slotwise_drill::{Chaos, Drill, History, Scenario, Setup, WorkloadKind, existing, network};
use slotwise_topology::{Address, Settings};

use crate::output::{Colour, paint, say, table};
use crate::policy::PolicyOptions;

const USUAL_DURATION: Duration = Duration::from_secs(60);
const OBSERVING: &str = "Write to a running cluster, while someone else injects the faults";
/// The history is held in memory.
const MOST_OPERATIONS_PER_SHARD: u64 = 5_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The fault to rehearse
    #[arg(required_unless_present_any = ["cluster", "workload"], conflicts_with = "observe")]
    scenario: Option<Scenario>,
    /// Use this running cluster, with switchovers only, instead of a throwaway one
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "PolicyOptions")]
    cluster: Option<Address>,
    /// Only measure --cluster, which may be any Redis-compatible one, while you inject the fault
    #[arg(long, requires = "cluster")]
    observe: bool,
    /// Do not ask before switching the shards of --cluster over
    #[arg(long, requires = "cluster", conflicts_with = "observe")]
    yes: bool,
    #[command(flatten)]
    setup: SetupOptions,
    #[command(flatten)]
    policy: PolicyOptions,
    /// How long chaos or --observe goes on [default: 1m, or until --faults]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    duration: Option<Duration>,
    /// End chaos or kill-during-reshard after this many faults
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    faults: Option<u32>,
    /// Fixes the choices of chaos or kill-during-reshard [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Operations per second on each shard [default: 1000, 200 with --run or --step, 50 if mixed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(20..=2000))]
    rate: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a self-contained HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write every operation as JSON, for a checker of your own
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
}

#[derive(clap::Args)]
#[group(id = "throwaway", conflicts_with = "cluster")]
struct SetupOptions {
    /// What the clients send. The mixed workload needs no scenario, and runs under chaos [default: lists]
    #[arg(long)]
    workload: Option<WorkloadKind>,
    /// Run your application too, with the cluster's address in $REDIS_URL, and report how it follows
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    /// Let the command of --run end by itself, instead of stopping it after the heal
    #[arg(long, requires = "run")]
    wait: bool,
    /// Fail if a client of --run, or else the drill's own, takes longer from the fault to a write
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    within: Option<Duration>,
    /// Wait for Enter before each fault
    #[arg(long)]
    step: bool,
    /// Primaries, which share the slots
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=20))]
    shards: u16,
    /// Replicas per shard
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=20))]
    replicas: u16,
    /// Send the workload or --run through a router, as clients that know nothing of slots would
    #[arg(long)]
    router: bool,
    /// The first of 100 ports to use [default: free ones from 8001]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Serve the dashboard on this port while the drill lasts
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    dashboard_port: Option<u16>,
    /// How the processes reach each other [default: forwarders if the scenario cuts links, or direct]
    #[arg(long)]
    network: Option<network::Kind>,
    /// Options for every node, such as `-- --appendonly yes`
    #[arg(last = true, value_name = "NODE-OPTION")]
    node_options: Vec<String>,
}

impl SetupOptions {
    fn to_setup(&self) -> Setup {
        let SetupOptions { shards, replicas, router, port, dashboard_port, network, .. } = *self;
        let node_options = self.node_options.clone();
        let workload = self.workload.unwrap_or(WorkloadKind::Lists);
        let command = |line| Command { line, is_awaited: self.wait, limit: self.within };
        let (application, is_stepped) = (self.run.clone().map(command), self.step);
        Setup {
            workload,
            shards,
            replicas,
            router,
            port,
            dashboard_port,
            network,
            node_options,
            application,
            is_stepped,
        }
    }
}

pub async fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    if arguments.is_mixed() {
        arguments.scenario.get_or_insert(Scenario::Chaos);
    }
    let duration = arguments.duration()?;
    if let Some(scenario) = arguments.scenario
        && arguments.setup.to_setup().network(scenario)? == network::Kind::Namespaces
    {
        network::enter_sandbox()?;
    }
    // A path that cannot be written should not cost a whole drill.
    for path in arguments.report.iter().chain(&arguments.history) {
        try_writing(path).with_context(|| format!("cannot write {path:?}"))?;
    }

    let directory = tempfile::Builder::new().prefix("slotwise-drill-").tempdir()?;
    let (subject, evidence) = arguments.perform(duration, directory.path()).await?;
    let mut report = Report::new(subject, &evidence);
    if !report.passed && arguments.cluster.is_none() {
        report.logs = Some(directory.keep());
    }
    match arguments.json {
        true => say(serde_json::to_string_pretty(&report)?),
        false => print(&report),
    }
    if let Some(path) = &arguments.report {
        fs::write(path, report.page(&evidence)).context("cannot write the report")?;
    }
    if let Some(path) = &arguments.history {
        let mut file = BufWriter::new(File::create(path).context("cannot write the history")?);
        serde_json::to_writer(&mut file, &History { version: 1, lists: &evidence.lists })?;
        file.flush().context("cannot write the history")?;
    }
    ensure!(report.passed, "the drill failed: {}", report.broken.join("; "));
    Ok(())
}

/// Leaves no file where there was none, and an earlier drill's as it is. A pipe is not opened, since
/// closing it would end its reader.
fn try_writing(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_file() || found.is_dir() => {
            File::options().append(true).open(path).map(drop)
        }
        Ok(_) => Ok(()),
        Err(_) => File::create(path).and_then(|_| fs::remove_file(path.canonicalize()?)),
    }
}

impl Arguments {
    fn is_mixed(&self) -> bool {
        self.setup.workload == Some(WorkloadKind::Mixed)
    }

    fn rate(&self) -> u32 {
        // An application needs the processor, and a pause may be long.
        let lists = if self.setup.run.is_some() || self.setup.step { 200 } else { 1000 };
        self.rate.unwrap_or(if self.is_mixed() { 50 } else { lists })
    }

    /// Also refuses the options that would have no effect.
    fn duration(&self) -> anyhow::Result<Duration> {
        let is_chaos = self.scenario == Some(Scenario::Chaos);
        ensure!(
            self.scenario.is_some() || self.cluster.is_some(),
            "name a scenario; --help lists them"
        );
        ensure!(is_chaos || !self.is_mixed(), "the mixed workload runs only under chaos");
        ensure!(
            !self.is_mixed() || (self.report.is_none() && self.history.is_none()),
            "--report and --history are for the workload of lists; use --json"
        );
        let SetupOptions { run, within, step, .. } = &self.setup;
        ensure!(
            !self.is_mixed() || (run.is_none() && within.is_none() && !step),
            "--run, --within and --step are not for the mixed workload"
        );
        ensure!(
            self.cluster.is_none() || self.scenario.is_none_or(|it| it == Scenario::Switchover),
            "on a running cluster a drill does only switchovers; drop --cluster for a throwaway one"
        );
        ensure!(
            self.scenario.is_some_and(Scenario::is_random)
                || (self.seed, self.faults) == (None, None),
            "--seed and --faults are for chaos and kill-during-reshard"
        );
        ensure!(
            is_chaos || self.observe || self.duration.is_none(),
            "--duration is for chaos and --observe"
        );
        let longest = Duration::from_secs(MOST_OPERATIONS_PER_SHARD / u64::from(self.rate()));
        let duration =
            self.duration.unwrap_or(if self.faults.is_some() { longest } else { USUAL_DURATION });
        ensure!(
            duration <= longest || self.is_mixed(),
            "at this --rate a drill can record {}; lower the rate or the duration",
            humantime::format_duration(longest)
        );
        Ok(duration)
    }

    async fn perform(
        &self,
        duration: Duration,
        directory: &Path,
    ) -> anyhow::Result<(Subject, Evidence)> {
        let scenario = self.scenario.unwrap_or(Scenario::Switchover);
        let name = scenario.to_possible_value().map(|value| value.get_name().to_owned());
        let name = name.filter(|_| !self.observe).unwrap_or("observe".into());
        let mut subject = Subject {
            scenario: name,
            description: if self.observe { OBSERVING.into() } else { scenario.description() },
            began: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            version: env!("CARGO_PKG_VERSION"),
            ..Subject::default()
        };
        let evidence = if let Some(entry) = &self.cluster {
            subject.cluster = Some(entry.to_string());
            let limit = humantime::format_duration(duration);
            let announce = |shards| {
                eprintln!(
                    "Observing {shards} shards for {limit}, or until Ctrl-C. Inject your fault now."
                );
            };
            let confirm = |shards| if self.yes { Ok(()) } else { confirm(entry, shards) };
            match self.observe {
                true => existing::observe(entry, self.rate(), duration, announce).await?,
                false => existing::switch_over(entry, self.rate(), confirm).await?,
            }
        } else {
            let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
            let chaos = Chaos { seed, duration, faults: self.faults };
            let (setup, policy, rate) =
                (&self.setup.to_setup(), Policy::from(self.policy), self.rate());
            subject.seed = scenario.is_random().then_some(seed);
            subject.replicas = Some(setup.replicas);
            subject.router = setup.router;
            subject.within_ms = self.setup.within.map(|it| it.as_micros() as f64 / 1000.0);
            subject.network = Some(setup.network(scenario)?);
            let settings = policy.applied_to(Settings::default());
            subject.failure_timeout_ms = Some(settings.failure_timeout_ms);
            subject.fast_failover = Some(settings.fast_failover);
            subject.node_options = without_secrets(&setup.node_options);
            subject.application.clone_from(&self.setup.run);
            subject.durability = Some(settings.durability().as_str_name().to_lowercase());
            Drill { scenario, setup, policy, chaos, rate }.run(directory).await?
        };
        Ok((subject, evidence))
    }
}

/// A report is passed around.
fn without_secrets(options: &[String]) -> Vec<String> {
    let is_secret = |word: &str| ["pass", "auth", "user"].iter().any(|it| word.contains(it));
    let settings = options.chunk_by(|_, next| !next.starts_with("--"));
    settings.filter(|words| !is_secret(&words[0].to_lowercase())).flatten().cloned().collect()
}

fn confirm(entry: &Address, shards: usize) -> anyhow::Result<()> {
    eprint!(
        "This hands {shards} shards of the cluster at {entry} to a replica and back, while writing \
         to keys that start with `slotwise-drill:`. Go on? [y/N] "
    );
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !io::stdin().is_terminal() {
        eprintln!();
    }
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was done; answer yes, or pass --yes");
    }
    Ok(())
}

fn print(report: &Report) {
    say(format!("{}\n", report.title()));
    let timeline = report.timeline_rows();
    if !timeline.is_empty() {
        table(TIMELINE_COLUMNS, timeline);
        say("");
    }
    match report.mixed_rows() {
        Some(rows) => table(MIXED_COLUMNS, rows),
        None => table(SHARD_COLUMNS, report.shard_rows()),
    }
    let clients = report.client_rows();
    if !clients.is_empty() {
        say("");
        table(CLIENT_COLUMNS, clients);
    }
    report.advice().iter().for_each(|advice| say(format!("\n{advice}")));
    let colour = match report.outcome() {
        Outcome::Passed => Colour::Green,
        Outcome::PassedWithLosses | Outcome::Measured => Colour::Yellow,
        Outcome::Failed | Outcome::MeasuredLosses => Colour::Red,
    };
    say(format!("\n{}", paint(&report.verdict(), colour)));
    if let Some(logs) = &report.logs {
        say(format!("The logs and data are in {}.", logs.display()));
    }
}

#[test]
fn a_report_has_no_password() {
    let options = "--RequirePass a --appendonly yes --user b on >c --masterauth=d";
    let options = Vec::from_iter(options.split(' ').map(String::from));
    assert_eq!(without_secrets(&options), ["--appendonly", "yes"]);
}
