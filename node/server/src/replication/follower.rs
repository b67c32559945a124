//! A replica's task: connect, shake hands, take a snapshot if need be, and start the link.

use std::future::poll_fn;
use std::io::Seek;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use slotwise_transport::net::Socket;
use slotwise_transport::security;
use slotwise_wire::resp::encode_command;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::transfer::INTERLEAVED;
use super::{History, Role};
use crate::dispatch::Replayer;
use crate::node::{Node, Shared};
use crate::persistence::{RdbLoader, load_in_slices};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_LINE: u64 = 4096;
const DEFAULT_BUFFER_LIMIT: usize = 1 << 30;

pub(super) async fn follow(node: Shared, host: String, port: u16) {
    let (mut delay, mut last_error) = (FIRST_RETRY, String::new());
    loop {
        let error = match attach(&node, &host, port).await {
            Ok(()) => {
                tracing::info!("in sync with {host}:{port}");
                delay = FIRST_RETRY;
                last_error.clear();
                loop {
                    match poll_fn(|cx| node.borrow_mut().poll_link(cx)).await {
                        Ok(()) => tokio::task::yield_now().await,
                        Err(error) => break error,
                    }
                }
            }
            Err(error) => error,
        };
        node.borrow_mut().close_link();
        node.borrow_mut().end_failover(false);
        let error = format!("{error:#}");
        if error != last_error {
            tracing::warn!("no link to the primary {host}:{port}: {error}");
            last_error = error;
        }
        sleep(delay).await;
        delay = (delay * 2).min(LONGEST_RETRY);
    }
}

struct Connection {
    socket: BufReader<Socket>,
    patience: Duration,
    /// Commands that arrive before the data is loaded.
    early: Replayer,
    early_limit: usize,
}

async fn attach(node: &Shared, host: &str, port: u16) -> Result<()> {
    while node.borrow().persistence.is_loading() {
        sleep(FIRST_RETRY).await;
    }
    let config = node.borrow().config.clone();
    let tls = node.borrow().tls.clone().filter(|_| config.replicates_by_tls());
    let socket = timeout(CONNECT_TIMEOUT, Socket::connect(host, port, tls.as_ref())).await??;
    let mut connection = Connection {
        socket: BufReader::with_capacity(64 << 10, socket),
        patience: Duration::from_secs(config.repl_timeout),
        early: Replayer::default(),
        early_limit: Some(config.replica_full_sync_buffer_limit)
            .filter(|&limit| limit > 0)
            .unwrap_or(DEFAULT_BUFFER_LIMIT),
    };
    let security = security::current();
    match (&config.masteruser[..], &config.masterauth[..]) {
        _ if config.cluster_enabled
            && let Some(login) = security.login().filter(|_| security.secret.is_some()) =>
        {
            drop(connection.ask(&login).await?)
        }
        (_, []) => {}
        ([], password) => drop(connection.ask(&[b"AUTH", password]).await?),
        (user, password) => drop(connection.ask(&[b"AUTH", user, password]).await?),
    }
    let own_port = Some(config.cluster_announce_port)
        .filter(|&port| port > 0)
        .unwrap_or(config.main_port())
        .to_string();
    let mut introduction = vec!["REPLCONF", "listening-port", &own_port];
    introduction.extend(
        ["eof", "psync2", "slotwise-interleaving"]
            .into_iter()
            .flat_map(|ability| ["capa", ability]),
    );
    let process = node.borrow().replication.process.map(|process| process.to_string());
    introduction.extend(process.iter().flat_map(|process| ["slotwise-process", process]));
    connection.ask(&introduction.iter().map(|word| word.as_bytes()).collect::<Vec<_>>()).await?;

    let history = node.borrow().replication.history();
    let (id, next) =
        history.map_or(("?".into(), "-1".into()), |at| (at.id, (at.offset + 1).to_string()));
    let mut request = vec![b"PSYNC", id.as_bytes(), next.as_bytes()];
    request.extend(node.borrow().replication.failover.as_ref().map(|_| &b"FAILOVER"[..]));
    let answer = connection.ask(&request).await?;
    node.borrow_mut().end_failover(true);
    let is_id = |id: &str| id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match answer.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE"] => {}
        ["+CONTINUE" | "+FULLRESYNC", id, ..] if !node.borrow().may_follow(id) => {
            bail!("the server at that address is not the primary that the topology names")
        }
        ["+CONTINUE", id] if is_id(id) => node.borrow_mut().continue_as(id),
        ["+FULLRESYNC", id, offset] if is_id(id) => {
            let history =
                History { id: id.into(), offset: offset.parse::<i64>()?.try_into()?, database: 0 };
            if let Role::Replica(upstream) = &mut node.borrow_mut().replication.role {
                upstream.is_syncing = true;
            }
            let file = tempfile::tempfile_in(&config.dir)
                .with_context(|| format!("cannot write in {}", config.dir))?;
            let loader =
                RdbLoader::new(connection.download(file).await?, "the primary's snapshot".into())?;
            node.borrow_mut().begin_full_sync();
            // A task of its own, so that a change of primary cannot leave the data half loaded.
            connection
                .buffer_during(tokio::task::spawn_local(load(node.clone(), loader, history)))
                .await?;
        }
        _ => bail!("it answered PSYNC with '{}'", answer.escape_debug()),
    }
    let Connection { socket, mut early, .. } = connection;
    early.input().extend_from_slice(socket.buffer());
    node.borrow_mut().open_link(socket.into_inner(), early);
    Ok(())
}

async fn load(node: Shared, mut loader: RdbLoader, history: History) -> Result<()> {
    let outcome = load_in_slices(&node, |node| loader.step(node)).await;
    let mut node = node.borrow_mut();
    if outcome.is_ok() {
        let database = loader.history().map_or(0, |stored| stored.database);
        node.adopt_history(Some(History { database, ..history }));
    } else {
        node.db.flush_all();
    }
    node.end_loading();
    node.restart_append_only_file();
    outcome
}

impl Node {
    fn continue_as(&mut self, id: &str) {
        if self.replication.id != id {
            self.replication.branch(id.into());
            self.disconnect_replicas();
        }
    }

    fn begin_full_sync(&mut self) {
        self.close_append_only_file();
        self.adopt_history(None);
        self.begin_loading();
    }
}

impl Connection {
    async fn ask(&mut self, argv: &[&[u8]]) -> Result<String> {
        let mut request = Vec::new();
        encode_command(&mut request, argv);
        self.socket.write_all(&request).await?;
        self.line().await
    }

    /// The next line, past any that only keep the connection alive.
    async fn line(&mut self) -> Result<String> {
        loop {
            let mut line = String::new();
            timeout(self.patience, (&mut self.socket).take(LONGEST_LINE).read_line(&mut line))
                .await??;
            ensure!(line.ends_with('\n'), "the connection closed");
            match line.trim_end() {
                "" => {}
                error if error.starts_with('-') => {
                    bail!("it answered {}", error[1..].escape_debug())
                }
                line => return Ok(line.into()),
            }
        }
    }

    /// At most `limit` bytes, and at least one.
    async fn some(&mut self, limit: u64) -> Result<Vec<u8>> {
        let available = timeout(self.patience, self.socket.fill_buf()).await??;
        ensure!(!available.is_empty(), "the connection closed during the full sync");
        let bytes = available[..limit.min(available.len() as u64) as usize].to_vec();
        self.socket.consume(bytes.len());
        Ok(bytes)
    }

    /// Receives the snapshot into `file`. The old data stays until the new is all here.
    async fn download(&mut self, file: std::fs::File) -> Result<std::fs::File> {
        let mut file = BufWriter::with_capacity(1 << 20, File::from_std(file));
        let header = self.line().await?;
        if header == INTERLEAVED {
            while let Some(frame) = Some(self.line().await?).filter(|frame| frame != "#0") {
                self.receive_frame(&frame, &mut file).await?;
            }
        } else if let Some(marker) = header.strip_prefix("$EOF:") {
            let mut tail = Vec::new();
            while tail != marker.as_bytes() {
                let bytes = self.some(u64::MAX).await?;
                file.write_all(&bytes).await?;
                tail.extend_from_slice(&bytes[bytes.len().saturating_sub(marker.len())..]);
                tail.drain(..tail.len().saturating_sub(marker.len()));
            }
        } else {
            self.receive_frame(&header, &mut file).await?;
        }
        file.flush().await?;
        let mut file = file.into_inner().into_std().await;
        file.rewind()?;
        Ok(file)
    }

    /// Receives what a line such as `#100` announces: part of the snapshot, or commands.
    async fn receive_frame(&mut self, frame: &str, file: &mut BufWriter<File>) -> Result<()> {
        let announced = frame
            .split_at_checked(1)
            .and_then(|(kind, len)| Some((kind, len.parse::<u64>().ok()?)));
        let Some((kind @ ("#" | "$" | ">"), mut left)) = announced else {
            bail!("expected a snapshot, but got '{}'", frame.escape_debug());
        };
        while left > 0 {
            let bytes = self.some(left).await?;
            left -= bytes.len() as u64;
            if kind == ">" {
                ensure!(
                    self.early.input().len() < self.early_limit,
                    "writes during the full sync passed replica-full-sync-buffer-limit"
                );
                self.early.input().extend(bytes);
            } else {
                file.write_all(&bytes).await.context("cannot store the snapshot")?;
            }
        }
        Ok(())
    }

    /// Takes commands off the primary's hands, and shows it signs of life, until `work` is done.
    async fn buffer_during(&mut self, mut work: JoinHandle<Result<()>>) -> Result<()> {
        let (mut keep_alive, mut is_open) =
            (tokio::time::interval(Duration::from_millis(500)), true);
        loop {
            let has_room = self.early.input().len() < self.early_limit;
            tokio::select! {
                outcome = &mut work => return outcome?,
                _ = keep_alive.tick(), if is_open => is_open = self.socket.write_all(b"\n").await.is_ok(),
                read = self.socket.read_buf(self.early.input()), if is_open && has_room => is_open = matches!(read, Ok(1..)),
            }
        }
    }
}
