//! A replica's task: connect, shake hands, take a snapshot if need be, and apply the stream.

use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use slotwise_wire::resp::VALKEY_VERSION;

use super::{Handle, Node};
use crate::acl::ClusterSecret;
use crate::offset::Offset;
use crate::persistence::RdbLoader;
use crate::platform::is_full;
use crate::replication::{Download, History};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// Each try costs the primary a snapshot.
const RETRY_ON_FULL_DISK: Duration = Duration::from_secs(5);
const WRONG_PRIMARY: &str = "the server at that address is not the primary that the topology names";

pub async fn follow(node: Handle, host: String, port: u16) {
    let (mut delay, mut last_error) = (FIRST_RETRY, String::new());
    loop {
        let error = match attach(&node, &host, port).await {
            Ok(()) => {
                tracing::info!("in sync with {host}:{port}");
                (delay, last_error) = (FIRST_RETRY, String::new());
                apply_stream(&node).await
            }
            Err(error) => error,
        };
        node.with(|node| {
            node.close_link();
            node.end_failover(false);
        });
        let pause =
            if error.downcast_ref().is_some_and(is_full) { RETRY_ON_FULL_DISK } else { delay };
        let error = format!("{error:#}");
        if error != last_error {
            tracing::warn!("no link to the primary {host}:{port}: {error}");
            last_error = error;
        }
        node.runtime().sleep(pause).await;
        delay = (delay * 2).min(LONGEST_RETRY);
    }
}

/// Returns why the link has ended.
async fn apply_stream(node: &Handle) -> anyhow::Error {
    loop {
        let turn = poll_fn(|cx| {
            node.with(|node| {
                node.stats.input_bytes +=
                    ready!(node.replication.poll_link(&mut node.sessions, cx))? as u64;
                Poll::Ready(node.apply_received())
            })
        });
        match turn.await {
            Ok(_) => node.runtime().pass().await,
            Err(error) => return error,
        }
    }
}

async fn attach(node: &Handle, host: &str, port: u16) -> Result<()> {
    while node.inspect(|node| node.loading.is_some()) {
        node.runtime().sleep(FIRST_RETRY).await;
    }
    let (platform, config) = node.inspect(|node| (node.platform.clone(), node.config.clone()));
    let mut download = Download::connect(&platform, &config, host, port).await?;
    for command in node.inspect(greeting) {
        download.ask(&command).await?;
    }
    // Valkey sends newer types only to a replica that says so. Redis knows no such option.
    if let Err(error) = download.ask(&["REPLCONF", "version", VALKEY_VERSION]).await {
        tracing::debug!("{host}:{port} takes no version: {error}");
    }
    // Before PSYNC, which would cost the wrong server a snapshot.
    if let Some(primary) = node.inspect(|it| Some(it.cluster.as_ref()?.shard().primary.node)) {
        let id = download.ask_for_id().await?;
        ensure!(id.is_none_or(|id| id == primary.to_string()), WRONG_PRIMARY);
    }
    let request = node.inspect(psync);
    let answer = download.ask(&request).await?;
    tracing::debug!("{host}:{port} answers {} with {}", request.join(" "), answer.escape_debug());
    node.with(|node| node.end_failover(true));
    let is_id = |id: &str| id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let may_follow =
        |id| node.inspect(|node| node.cluster.as_ref().is_none_or(|it| it.may_follow(id)));
    match answer.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE"] => {}
        ["+CONTINUE" | "+FULLRESYNC", id, ..] if !may_follow(id) => bail!(WRONG_PRIMARY),
        ["+CONTINUE", id] if is_id(id) => {
            node.with(|node| node.replication.branch(&mut node.sessions, id.into()))
        }
        ["+FULLRESYNC", id, offset] if is_id(id) => {
            let offset = Offset::parse(offset.as_bytes()).context("it gave no valid offset")?;
            node.with(|node| node.replication.note_full_sync());
            let spool = platform.disk.create_spool(config.dir.as_ref());
            let spool = spool.with_context(|| format!("cannot write in {}", config.dir))?;
            let loader =
                RdbLoader::new(download.snapshot(spool).await?, "the primary's snapshot".into())?;
            node.with(|node| {
                node.restart_aof(false);
                node.forget_history();
                node.begin_loading();
            });
            // A task of its own, so that a change of primary cannot leave the data half loaded.
            let history = History { id: id.into(), offset, database: 0 };
            let loaded = node.runtime().detach(load(node.clone(), loader, history));
            download.buffer_during(loaded).await.context("the node is stopping")??;
        }
        _ => bail!("it answered PSYNC with '{}'", answer.escape_debug()),
    }
    let (stream, early) = download.into_link();
    node.with(|node| {
        node.replication.open_link(&mut node.sessions, stream, early);
        node.acknowledge_primary();
    });
    Ok(())
}

/// The commands before `PSYNC`.
fn greeting(Node { config, acl, cluster, .. }: &Node) -> Vec<Vec<Vec<u8>>> {
    let words = |words: &[&[u8]]| words.iter().map(|word| word.to_vec()).collect::<Vec<_>>();
    let login = match (
        acl.secret().filter(|_| cluster.is_some()),
        &config.masteruser[..],
        &config.masterauth[..],
    ) {
        (Some(ClusterSecret { user, password, .. }), ..) => {
            Some(words(&[b"AUTH", user.as_bytes(), password.as_bytes()]))
        }
        (None, _, []) => None,
        (None, [], password) => Some(words(&[b"AUTH", password])),
        (None, user, password) => Some(words(&[b"AUTH", user, password])),
    };
    let port = match config.replica_announce_port {
        0 => config.announced_ports()[0],
        port => port,
    };
    let mut introduction =
        format!("REPLCONF listening-port {port} capa eof capa psync2 capa slotwise-interleaving");
    if !config.replica_announce_ip.is_empty() {
        introduction += &format!(" ip-address {}", config.replica_announce_ip);
    }
    if let Some(cluster) = cluster {
        introduction += &format!(" slotwise-process {}", cluster.me());
    }
    login.into_iter().chain([introduction.split(' ').map(Vec::from).collect()]).collect()
}

fn psync(Node { replication, .. }: &Node) -> Vec<String> {
    let place = replication.history().map(|at| (at.id, (at.offset + 1).to_string()));
    let (id, next) = place.unwrap_or(("?".into(), "-1".into()));
    let failover = replication.is_failing_over().then(|| "FAILOVER".into());
    ["PSYNC".into(), id, next].into_iter().chain(failover).collect()
}

async fn load(node: Handle, mut loader: RdbLoader, history: History) -> Result<()> {
    let outcome = node.in_slices(|node| node.load_snapshot(&mut loader)).await;
    node.with(|node| {
        if outcome.is_ok() {
            let database = loader.history().map_or(0, |stored| stored.database);
            node.replication.adopt_history(&mut node.sessions, History { database, ..history });
        } else {
            node.db.flush_all();
        }
        node.end_loading();
        node.restart_aof(node.config.appendonly);
        // The snapshot on disk is from before the sync, and this may soon be the only copy.
        if outcome.is_ok() && !node.config.appendonly && !node.config.save.is_empty() {
            node.saves.want();
        }
    });
    outcome
}
