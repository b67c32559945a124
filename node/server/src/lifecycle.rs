//! Starting the process, and its signals.

use std::rc::Rc;

use anyhow::{Context, Result};
use slotwise_core::config::Config;
use slotwise_core::platform::is_full;
use slotwise_core::{Handle, Setup};
use tokio::runtime::LocalRuntime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;

use crate::clients::{self, Clients};
use crate::platform::{self, LocalDisk, allow_clients};
use crate::{config_file, control, logging, security, web};

/// Runs a node, given the arguments of `slotwise node`. It returns only if the node cannot start.
pub fn run(args: Vec<String>) -> Result<()> {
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
    let clients = Clients::new(clients::listen(&config, tls.as_ref())?);
    let web_listeners = clients::listen_for_http(&config, tls.as_ref())?;
    check_directory(&config)?;
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    // Passing the limit on file size is then an error like a full disk, not the end.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let platform = platform::real();
    let (control, calls) =
        config.cluster_enabled.then(|| control::start(&mut config)).transpose()?.unzip();
    // A lasting setting may have asked for more.
    fit_clients(&mut config)?;
    let secret = security::cluster_secret();
    let beside_script = clients.clone();
    let serve_directly = Some(Rc::new(move |node: &mut _| beside_script.serve_directly(node)) as _);
    let node = Handle::new(Setup { config, platform, control, secret, serve_directly })?;
    security::follow_files(&node)?;
    node.on_reconfigure(Rc::new(security::reconfigure));
    clients.serve(&node);
    for listener in web_listeners {
        spawn_local(web::serve(node.clone(), listener));
    }
    if let Some(calls) = calls {
        spawn_local(calls.answer(node.clone()));
    }
    for mut signal in signals {
        let node = node.clone();
        spawn_local(async move {
            while signal.recv().await.is_some() {
                node.shut_down().await;
            }
        });
    }
    node.start().await?;
    std::future::pending().await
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
