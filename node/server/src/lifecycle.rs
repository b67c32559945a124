//! Starting the process, and its signals.

use std::rc::Rc;

use anyhow::{Context, Result};
use slotwise_core::config::Config;
use slotwise_core::platform::is_full;
use slotwise_core::{Handle, Setup};
use tokio::runtime::LocalRuntime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_local;

use crate::clients::{Clients, Ports, UnixSocket};
use crate::data_locks::DataLocks;
use crate::platform::{self, LocalDisk, allow_clients};
use crate::resources::Resources;
use crate::supervisor::{self, Presence};
use crate::{config_file, control, logging, security};

/// Runs a node, given the arguments of `slotwise node`. It returns only if no node starts.
pub fn run(args: Vec<String>) -> Result<()> {
    if matches!(&args[..], [only] if only == "-v" || only == "--version") {
        let ours = env!("CARGO_PKG_VERSION");
        println!("Slotwise server v={} slotwise={ours}", slotwise_engine::REDIS_VERSION);
        return Ok(());
    }
    let mut config = config_file::read(&args)?;
    config
        .resolve_dir(&LocalDisk)
        .with_context(|| format!("cannot use the directory {}", config.dir))?;
    logging::install(&config)?;
    if let names @ [_, ..] = &config.inert_names()[..] {
        tracing::warn!("these options have no effect in Slotwise: {}", names.join(", "));
    }
    fit_clients(&mut config)?;
    runtime()?.block_on(serve(config))
}

fn fit_clients(config: &mut Config) -> Result<()> {
    if let Err(allowed) = allow_clients(config.maxclients, config.io_threads) {
        anyhow::ensure!(allowed > 0, "`ulimit -n` is too low for so many io-threads; raise it");
        tracing::warn!("maxclients is lowered to {allowed}, since `ulimit -n` allows no more");
        config.maxclients = allowed;
    }
    Ok(())
}

pub fn runtime() -> std::io::Result<LocalRuntime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())
}

async fn serve(mut config: Config) -> Result<()> {
    let tls = security::prepare(&mut config)?;
    slotwise_transport::net::set_source(config.bind_source_addr);
    let ports = Ports::open(&config, tls.as_ref())?;
    check_directory(&config)?;
    let signals = [SignalKind::terminate(), SignalKind::interrupt()].map(|it| (it, signal(it)));
    supervisor::ignore_hangups()?;
    // Passing the limit on file size is then an error like a full disk, not the end.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    if !config.cluster_enabled && !config.coordinators.is_empty() {
        tracing::warn!("coordinators has no effect without cluster-enabled yes");
    }
    let (control, links) =
        config.cluster_enabled.then(|| control::start(&mut config)).transpose()?.unzip();
    let (calls, announcer) = links.unzip();
    let locks = DataLocks::default().updated(&config)?;
    let clients = Clients::new(UnixSocket::open(&config)?);
    let presence = Presence::show(&config);
    let platform = platform::real(presence.clone());
    logging::set_format(config.log_format);
    // A lasting setting may have asked for more.
    fit_clients(&mut config)?;
    let secret = security::cluster_secret();
    let beside_script = clients.clone();
    let serve_directly = Some(Rc::new(move |node: &mut _| beside_script.serve_directly(node)) as _);
    let node = Handle::new(Setup { config, platform, control, secret, serve_directly })?;
    security::follow_files(&node)?;
    clients.serve(&node);
    let mut resources =
        Resources { node: node.clone(), clients, announcer, locks, listening: None };
    resources.listen(ports);
    node.on_reconfigure(Box::new(move |old, new| resources.reconfigure(old, new)));
    if let Some(calls) = calls {
        spawn_local(calls.answer(node.clone()));
    }
    for (kind, signal) in signals {
        spawn_local(stop_at(node.clone(), kind, signal?));
    }
    node.start().await?;
    presence.note_ready();
    std::future::pending().await
}

async fn stop_at(node: Handle, kind: SignalKind, mut signal: Signal) {
    while signal.recv().await.is_some() {
        let options = node.inspect(|node| match kind == SignalKind::interrupt() {
            true => node.config().shutdown_on_sigint,
            false => node.config().shutdown_on_sigterm,
        });
        node.shut_down_as(options).await;
    }
}

/// Fails at the start, rather than at the first save, if the node could not keep its data.
fn check_directory(config: &Config) -> Result<()> {
    if (config.appendonly || !config.save.is_empty())
    && let Err(error) = tempfile::tempfile_in(&config.dir)
    // What is on a full disk can still be read.
    && !is_full(&error)
    {
        anyhow::bail!(
            "cannot write in the directory {}; choose another --dir: {error}",
            config.dir
        );
    }
    Ok(())
}
