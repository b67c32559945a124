//! Starting and stopping the process.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slotwise_engine::{Error, Outcome};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;

use crate::acl::Acl;
use crate::client::{self, Suspension};
use crate::clock::Moment;
use crate::config::Config;
use crate::dispatch::Request;
use crate::node::{Node, Shared};
use crate::{background, cluster, logging, persistence, security, web};

/// Descriptors for files, listeners and links, beyond those for clients.
const RESERVED_DESCRIPTORS: u64 = 128;
const SHUTDOWN_FAILED: Error = Error::fixed("ERR Errors trying to SHUTDOWN. Check logs.");

/// Runs a node, given the arguments of `slotwise node`.
pub fn run(args: Vec<String>) -> Result<()> {
    let mut config = Config::from_args(&args)?;
    config.resolve_dir().with_context(|| format!("cannot use the directory {}", config.dir))?;
    logging::install(&config)?;
    if let names @ [_, ..] = &config.inert_names()[..] {
        tracing::warn!("these options have no effect in Slotwise: {}", names.join(", "));
    }
    if let Err(allowed) = allow_clients(config.maxclients) {
        tracing::warn!("maxclients is lowered to {allowed}, since `ulimit -n` allows no more");
        config.maxclients = allowed;
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build_local(Default::default())?;
    let outcome = runtime.block_on(serve(config));
    // Freeing every key would only delay the exit.
    std::mem::forget(runtime);
    outcome
}

/// Raises the limit on open files for `clients`, or says how many it allows.
pub fn allow_clients(clients: usize) -> Result<(), usize> {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return Ok(()) };
    let needed = clients as u64 + RESERVED_DESCRIPTORS;
    let raised = needed.clamp(soft, hard);
    let limit = setrlimit(Resource::RLIMIT_NOFILE, raised, hard).map_or(soft, |()| raised);
    if limit >= needed {
        Ok(())
    } else {
        Err(limit.saturating_sub(RESERVED_DESCRIPTORS).max(1) as usize)
    }
}

async fn serve(mut config: Config) -> Result<()> {
    let tls = security::prepare(&mut config)?;
    let acl = Acl::new(&config)?;
    let listeners = client::listen(&config, tls.as_ref())?;
    let web_listeners = client::listen_for_http(&config, tls.as_ref())?;
    persistence::check_directory(&config)?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Passing the limit on file size is then an error like a full disk, not the end.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let node = Node::new(config, acl, tls);
    if node.borrow().config.cluster_enabled {
        cluster::start(&node)?;
    }
    let exit = node.borrow().exit.clone();
    for listener in listeners {
        spawn_local(client::accept_clients(node.clone(), listener));
    }
    for listener in web_listeners {
        spawn_local(web::serve(node.clone(), listener));
    }
    spawn_local(background::run(node.clone()));
    let startup = start(node.clone());
    tokio::pin!(startup);
    let mut started = false;
    loop {
        tokio::select! {
            outcome = &mut startup, if !started => started = outcome.map(|()| true)?,
            _ = terminate.recv() => drop(spawn_local(shut_down(node.clone(), Shutdown::default()))),
            _ = interrupt.recv() => drop(spawn_local(shut_down(node.clone(), Shutdown::default()))),
            () = exit.notified() => return Ok(()),
        }
    }
}

async fn start(node: Shared) -> Result<()> {
    persistence::load_at_start(&node).await?;
    let mut node = node.borrow_mut();
    match node.config.replicaof.clone() {
        _ if node.cluster.is_some() => node.begin_obeying(),
        Some((host, port)) => node.follow(host, port),
        None => node.promote(crate::node::random_id()),
    }
    tracing::info!(port = node.config.main_port(), "Ready to accept connections");
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Shutdown {
    /// `None` saves if save points are configured.
    save: Option<bool>,
    /// Do not wait for replicas.
    now: bool,
    /// Exit even if the data cannot be saved.
    force: bool,
}

/// Returns only if the node carries on.
async fn shut_down(node: Shared, options: Shutdown) {
    let start = Moment::now();
    if std::mem::replace(&mut node.borrow_mut().shutting_down, true) {
        return;
    }
    if !options.now {
        cluster::hand_over(&node).await;
    }
    node.borrow_mut().change_pause(|pause| pause.for_shutdown = true);
    node.borrow_mut().request_acks();
    let patience =
        Duration::from_secs(if options.now { 0 } else { node.borrow().config.shutdown_timeout });
    while start.elapsed() < patience
        && node.borrow().shutting_down
        && !node.borrow().replicas_are_caught_up()
    {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let exiting = node.borrow().shutting_down && node.borrow_mut().finish_shutdown(options);
    if exiting {
        return std::future::pending().await;
    }
    let mut node = node.borrow_mut();
    node.shutting_down = false;
    node.change_pause(|pause| pause.for_shutdown = false);
}

impl Node {
    fn finish_shutdown(&mut self, options: Shutdown) -> bool {
        let save = options.save.unwrap_or(!self.config.save.is_empty());
        if let Err(error) = self.persist_for_exit(save) {
            tracing::error!("{error:#}");
            if !options.force {
                tracing::error!(
                    "not exiting, since data would be lost; SHUTDOWN FORCE exits anyway"
                );
                return false;
            }
        }
        tracing::info!("stopped");
        // Nothing may be acknowledged between the save and the exit.
        self.clients.iter_mut().for_each(|client| client.close(client::Closing::Now));
        self.exit.notify_one();
        true
    }
}

/// SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]
pub fn shutdown(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (mut options, only_word) = (Shutdown::default(), args.len() == 1);
    while let Some(word) = args.keyword() {
        match &*word {
            b"SAVE" if options.save != Some(false) => options.save = Some(true),
            b"NOSAVE" if options.save != Some(true) => options.save = Some(false),
            b"NOW" => options.now = true,
            b"FORCE" => options.force = true,
            b"ABORT" if only_word && std::mem::take(&mut node.shutting_down) => {
                client.reply.ok();
                return Ok(());
            }
            b"ABORT" if only_word => return Err("ERR No shutdown in progress.".into()),
            _ => return Err(Error::SYNTAX),
        }
    }
    if node.scripting.is_busy() {
        // The script will not give way to a task. Its writes are in no file or replica yet.
        node.finish_shutdown(Shutdown { force: true, ..options });
        std::process::exit(0);
    }
    client.suspend(Suspension::Deferred, None);
    let (shared, id) = (node.shared(), client.id);
    spawn_local(async move {
        shut_down(shared.clone(), options).await;
        shared.borrow_mut().clients.deliver(id, |client| {
            client.resume_with(|reply| reply.error(SHUTDOWN_FAILED.text()));
        });
    });
    Ok(())
}
