//! The `slotwise` binary: every role of a cluster, and the commands that operate one.

mod access;
mod colocate;
mod config;
mod consent;
mod coordinators;
mod create;
mod credentials;
mod database;
mod doctor;
mod drain;
mod drill;
mod events;
mod exposure;
mod failover;
mod fault;
mod help;
mod keyslot;
mod membership;
mod output;
mod policy;
mod rebalance;
mod reshard;
mod roles;
mod router;
mod scale;
mod sentinel_name;
mod status;
mod supervisor;
mod transfers;
mod up;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser};

/// A Redis-compatible cluster that fails over in milliseconds and never forks.
#[derive(Parser)]
#[command(name = "slotwise", version, after_help = help::OVERVIEW)]
enum Command {
    /// Run a cluster on this machine, in the foreground
    Up(up::Arguments),
    /// Run one node, configured as redis-server is
    Node(roles::NodeArguments),
    /// Run one member of the group that owns the topology
    Coordinator(roles::CoordinatorArguments),
    /// Run a router: one address for clients that know nothing of slots
    Router(router::Arguments),
    /// Make running nodes into a cluster
    Create(create::Arguments),
    /// Show shards, nodes and coordinators
    Status(status::Arguments),
    /// Show what happened to the cluster, and why
    Events(events::Arguments),
    /// Find what is slow or at risk, with evidence and remedies
    Doctor(doctor::Arguments),
    /// Show or change the settings that the coordinators keep for every node
    Config(config::Arguments),
    /// List the numbered databases, or make an empty one whole or spread
    Database(database::Arguments),
    /// Show or set the key prefixes that routers keep in one slot
    Colocate(colocate::Arguments),
    /// Hand a shard to a replica without losing a write
    Failover(failover::Arguments),
    /// Move the primaries out of a host or zone, or back into it
    Drain(drain::Arguments),
    /// Show or change how many shards and replicas the coordinators maintain
    Scale(scale::Arguments),
    /// Move slots to another shard while they are in use
    Reshard(reshard::Arguments),
    /// Even out the shards by slots, keys, memory or load
    Rebalance(rebalance::Arguments),
    /// Add running nodes as new shards or as replicas
    AddNode(membership::AddArguments),
    /// Take nodes out for good, after handing on what they serve
    RemoveNode(membership::RemoveArguments),
    /// Take a coordinator out of its group
    RemoveCoordinator(coordinators::RemoveArguments),
    /// Start a new group of coordinators after the old one has lost its majority
    RecoverCoordinators(coordinators::RecoverArguments),
    /// Rehearse a failure, and check that the promises hold
    Drill(drill::Arguments),
    /// Kill, freeze, isolate or heal processes of a cluster that `up` runs
    Fault(fault::Arguments),
    /// Show the slot of each key, and who owns it
    Keyslot(keyslot::Arguments),
    /// Load files, or follow a live server: until cut-over, or as its standby
    Import(transfers::import::Arguments),
    /// Save a snapshot of every shard to a directory
    Backup(transfers::backup::Arguments),
    /// Keep every change in a directory, until stopped
    Archive(transfers::archive::Arguments),
    /// Load a backup or a moment of an archive, into any number of shards
    Restore(transfers::restore::Arguments),
    /// Check the cluster against another, or a server, key by key
    Compare(transfers::compare::Arguments),
    /// Print the completion script for a shell
    Completions(help::CompletionArguments),
}

fn main() -> ExitCode {
    parse().and_then(run).map_or_else(
        |error| {
            eprintln!("slotwise: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn command_line() -> clap::Command {
    // A node's options are Redis's, so it has only the variables.
    let with_credentials = |command: clap::Command| match command.get_name() {
        "node" | "fault" | "completions" => command,
        _ => credentials::Arguments::augment_args(command),
    };
    Command::command().mut_subcommands(|command| help::with_examples(with_credentials(command)))
}

/// Reads the command line, and takes up the credentials that it names.
fn parse() -> anyhow::Result<Command> {
    let matches = command_line().get_matches();
    let variables =
        || credentials::Arguments::augment_args(clap::Command::new("")).get_matches_from([""]);
    let own =
        matches.subcommand().filter(|(name, _)| !["node", "fault", "completions"].contains(name));
    if let Some(("up", own)) = own {
        // The variable may be set for the sake of other commands.
        anyhow::ensure!(
            own.value_source("user") != Some(ValueSource::CommandLine),
            "--user is for commands that log in to a cluster, and `up` creates no user"
        );
    }
    credentials::Arguments::from_arg_matches(&own.map_or_else(variables, |(_, own)| own.clone()))?
        .install()?;
    Ok(Command::from_arg_matches(&matches)?)
}

fn run(command: Command) -> anyhow::Result<()> {
    // A node knows its files only once it has read its options.
    if !matches!(command, Command::Node(_)) {
        slotwise_transport::security::follow_files()?;
    }
    match command {
        Command::Node(arguments) => roles::node(arguments),
        Command::Coordinator(arguments) => roles::coordinator(arguments),
        Command::Router(arguments) => block_on(router::run(arguments)),
        Command::Up(arguments) => block_on(up::run(arguments)),
        Command::Create(arguments) => block_on(create::run(arguments)),
        Command::Status(arguments) => block_on(status::check(arguments)),
        Command::Events(arguments) => block_on(events::run(arguments)),
        Command::Doctor(arguments) => block_on(doctor::run(arguments)),
        Command::Config(arguments) => block_on(config::run(arguments)),
        Command::Database(arguments) => block_on(database::run(arguments)),
        Command::Colocate(arguments) => block_on(colocate::run(arguments)),
        Command::Failover(arguments) => block_on(failover::run(arguments)),
        Command::Drain(arguments) => block_on(drain::run(arguments)),
        Command::Scale(arguments) => block_on(scale::run(arguments)),
        Command::Reshard(arguments) => block_on(reshard::run(arguments)),
        Command::Rebalance(arguments) => block_on(rebalance::run(arguments)),
        Command::AddNode(arguments) => block_on(membership::add(arguments)),
        Command::RemoveNode(arguments) => block_on(membership::remove(arguments)),
        Command::RemoveCoordinator(arguments) => block_on(coordinators::remove(arguments)),
        Command::RecoverCoordinators(arguments) => block_on(coordinators::recover(arguments)),
        Command::Drill(arguments) => block_on(drill::run(arguments)),
        Command::Fault(arguments) => block_on(fault::run(arguments)),
        Command::Import(arguments) => transfers::import::run(arguments),
        Command::Backup(arguments) => transfers::backup::run(arguments),
        Command::Restore(arguments) => transfers::restore::run(arguments),
        Command::Archive(arguments) => transfers::archive::run(arguments),
        Command::Compare(arguments) => transfers::compare::run(arguments),
        Command::Keyslot(arguments) => block_on(keyslot::run(arguments)),
        Command::Completions(arguments) => {
            help::print_completions(arguments, command_line());
            Ok(())
        }
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
