//! Loading a backup, or part of one.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::manifest::Manifest;
use crate::progress::Progress;
use crate::selection::Selection;
use crate::servers::Location;
use crate::snapshot::load_files;
use crate::target::Target;
use crate::users;

pub struct Restoration {
    pub target: Location,
    pub selection: Selection,
    /// Take only the slots that this shard had.
    pub shard: Option<u32>,
    /// Also delete the keys that would have been taken if the backup had them.
    pub is_exact: bool,
}

impl Restoration {
    pub fn run(self, directory: &Path, progress: &Progress) -> Result<Manifest> {
        let (manifest, mut selection) = (Manifest::read(directory)?, self.selection);
        if let Some(wanted) = self.shard {
            ensure!(
                manifest.version > 1,
                "a backup of format 1 does not list its shards; use --slots"
            );
            let known =
                Vec::from_iter(manifest.shards.iter().map(|it| it.shard.to_string())).join(", ");
            let file = manifest.shards.iter().find(|file| file.shard == wanted);
            let file =
                file.with_context(|| format!("there was no shard {wanted}, only {known}"))?;
            selection.slots = Some(file.slots.clone());
        }
        let is_partial = selection.slots.is_some() || selection.pattern.is_some();
        selection.keeps_libraries = is_partial;
        let paths = manifest.paths(directory);
        paths.iter().enumerate().try_for_each(|(index, path)| manifest.check_sum(index, path))?;
        let mut target = Target::reach(&self.target, &manifest.source.layout)?;
        manifest.source.layout.mention_prefixes(target.servers.layout(), progress);
        load_files(&paths, &mut target, &selection, self.is_exact, progress)?;
        if progress.keys.get() == 0 && progress.left_out.get() > 0 {
            progress.remark("no key was taken");
        }
        if !is_partial {
            users::bring(&manifest.source.users, &mut target, progress)?;
        }
        Ok(manifest)
    }
}
