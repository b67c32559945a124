//! What a backup says of itself, in `backup.json`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotwise_transport::client::{BlockingClient, info_field};
use slotwise_wire::slot::SlotSet;
use slotwise_wire::text;

use crate::holding::{Holding, as_ranges, cover, every_slot};
use crate::layout::Layout;
use crate::progress::Progress;
use crate::servers::{Location, Servers};
use crate::snapshot::{self, Summary};
use crate::survey::shard_in;
use crate::users;

pub const FILE_NAME: &str = "backup.json";
const VERSION: u32 = 2;

/// A cluster's lasting settings, by name.
pub type Settings = BTreeMap<String, String>;

/// All of a source but its keys. Format 1 has only the layout.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    /// `None` unless it is a Slotwise cluster.
    pub cluster: Option<String>,
    pub server_version: Option<String>,
    #[serde(flatten)]
    pub(crate) layout: Layout,
    #[serde(default)]
    pub users: Vec<String>,
    #[serde(default)]
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    /// In RFC 3339.
    pub time: Option<String>,
    #[serde(flatten)]
    pub source: Description,
    pub files: Vec<String>,
    /// One for each file, from format 2 on.
    #[serde(default)]
    pub shards: Vec<ShardFile>,
}

#[derive(Serialize, Deserialize)]
pub struct ShardFile {
    pub file: String,
    /// The shards of Redis are counted in the order of their slots.
    pub shard: u32,
    /// The keys of a slot that was moving key by key may also be in its target's file.
    #[serde(with = "as_ranges")]
    pub slots: SlotSet,
    pub keys: u64,
    pub bytes: u64,
    pub sha256: String,
}

impl Description {
    pub(crate) fn of(
        source: &Location,
        settings: Settings,
        progress: &Progress,
    ) -> Result<Description> {
        let mut servers = Servers::reach(source)?;
        let info = servers.call(&source.address, 0, &["INFO", "server"])?;
        let version = |program: &str| {
            info_field::<String>(&info, &format!("{program}_version"))
                .map(|it| format!("{program} {it}"))
        };
        let shard = servers.call(&source.address, 0, &["CLUSTER", "MYSHARDID"])?;
        let mut seed = BlockingClient::connect(&source.address, &source.dialer)?;
        Ok(Description {
            cluster: shard.as_str().and_then(shard_in).map(|(cluster, _)| cluster.into()),
            server_version: ["slotwise", "valkey", "redis"].into_iter().find_map(version),
            layout: Layout::of_source(&mut seed)?,
            users: users::list(&mut servers, progress)?,
            settings,
        })
    }
}

impl ShardFile {
    pub(crate) fn name(index: usize) -> String {
        format!("shard-{index}.rdb")
    }

    pub(crate) fn describe(
        path: &Path,
        index: usize,
        holding: &Holding,
        summary: Summary,
    ) -> Result<ShardFile> {
        let (file, shard) = (ShardFile::name(index), holding.shard.unwrap_or(index as u32 + 1));
        let (slots, Summary { keys, bytes, .. }) = (holding.owned.clone(), summary);
        Ok(ShardFile { file, shard, slots, keys, bytes, sha256: sha256_of(path)? })
    }
}

fn sha256_of(path: &Path) -> Result<String> {
    let mut digest = Sha256::new();
    let read = File::open(path).and_then(|mut file| io::copy(&mut file, &mut digest));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hex::encode(digest.finalize()))
}

impl Manifest {
    pub(crate) fn new(source: Description, unix_ms: u64, shards: Vec<ShardFile>) -> Manifest {
        let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms));
        let files = shards.iter().map(|shard| shard.file.clone()).collect();
        Manifest { version: VERSION, time: Some(time.to_string()), source, files, shards }
    }

    pub fn read(directory: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = directory.join(FILE_NAME);
        let within = directory.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        if let Some(latest) =
            within.filter(|it| !path.exists() && it.join(FILE_NAME).exists()).max()
        {
            bail!("{} holds backups; name one, such as {}", directory.display(), latest.display());
        }
        let unreadable = || format!("no finished backup: cannot read {}", path.display());
        let bytes = text::read(&path).with_context(unreadable)?;
        let Versioned { version } = serde_json::from_slice(&bytes).with_context(unreadable)?;
        ensure!(
            (1..=VERSION).contains(&version),
            "{} has format {version}, which needs a newer Slotwise",
            path.display()
        );
        let manifest: Manifest = serde_json::from_slice(&bytes).with_context(unreadable)?;
        let owned = |it: &ShardFile| Holding { owned: it.slots.clone(), ..Holding::default() };
        let holdings = Vec::from_iter(manifest.shards.iter().map(owned));
        let is_whole = manifest.shards.iter().map(|it| &it.file).eq(&manifest.files)
            && cover(&holdings, &every_slot());
        ensure!(
            version == 1 || is_whole,
            "{} does not list one file for every slot",
            path.display()
        );
        Ok(manifest)
    }

    /// It is written last, so a backup that has one is whole.
    pub(crate) fn write(&self, directory: &Path) -> Result<()> {
        put(&directory.join(FILE_NAME), &serde_json::to_vec_pretty(self)?)
    }

    pub(crate) fn paths(&self, directory: &Path) -> Vec<PathBuf> {
        self.files.iter().map(|name| directory.join(name)).collect()
    }

    pub(crate) fn check_sum(&self, index: usize, path: &Path) -> Result<()> {
        let Some(listed) = self.shards.get(index) else { return Ok(()) };
        ensure!(
            sha256_of(path)? == listed.sha256,
            "{} is not the file that was backed up",
            path.display()
        );
        Ok(())
    }

    /// Decodes every key, and compares what the files have with what is listed.
    pub fn verify(&self, directory: &Path, progress: &Progress) -> Result<()> {
        progress.total_bytes.add(self.shards.iter().map(|shard| shard.bytes).sum());
        for (index, path) in self.paths(directory).iter().enumerate() {
            self.check_sum(index, path)?;
            let keys = snapshot::check(path, progress)?.keys;
            let listed = self.shards.get(index).map_or(keys, |shard| shard.keys);
            ensure!(keys == listed, "{} has {keys} keys, not {listed}", path.display());
            progress.keys.add(keys);
        }
        Ok(())
    }
}

/// For a file that has the hashes of users' passwords.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    File::options().create(true).write(true).truncate(true).mode(0o600).open(path)
}

/// Whole or not at all, and durably.
pub(crate) fn put(path: &Path, bytes: &[u8]) -> Result<()> {
    let (partial, directory) =
        (path.with_added_extension("new"), std::path::absolute(path)?.with_file_name(""));
    let write = || {
        let mut file = create_private(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
