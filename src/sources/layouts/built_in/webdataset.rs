//! WebDataset: tar files in which the members that share a key are one sample.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::layouts::claim::{Claim, Findings, Layout, Mode};
use crate::sources::layouts::samples::{self, Sample, is_audio};
use crate::sources::layouts::schema::columns_of;
use crate::sources::layouts::shard::{Entries, Shard, stamp_of};
use crate::sources::record::{Cell, Entry, Wanted};
use crate::sources::reference::Stretch;
use crate::storage::names::has_tar_suffix;
use crate::storage::{Archive, Tree, TreeFile, TreePath, display_uri};

pub struct WebDataset;

impl Layout for WebDataset {
    fn name(&self) -> &'static str {
        "webdataset"
    }

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        let looks_like_tar = |file: &TreeFile| {
            Ok::<_, Error>(!is_audio(&file.name) && tree.reader.is_archive(&file.path, file.meta)?)
        };
        let mut found = Findings::default();
        for file in tree.files() {
            if has_tar_suffix(&file.name)
                || (tree.is_named(file) && (mode == Mode::Forced || looks_like_tar(file)?))
            {
                let may_be_derived = mode == Mode::Automatic && file.name.ends_with(".tar.gz");
                found
                    .claims
                    .push(Claim::new(TarShard::new(file, may_be_derived)?, vec![tree.id(file)]));
            }
        }
        Ok(found)
    }
}

/// The samples of one tar.
pub struct TarShard {
    name: Arc<str>,
    file: TreeFile,
    /// Whether a lack of audio shows this to be a derived shard among audio shards. It then has no samples.
    may_be_derived: bool,
    /// The index that was read for the schema, kept for the scan that follows.
    sampled: Mutex<Option<Arc<Archive>>>,
}

impl TarShard {
    pub fn new(file: &TreeFile, may_be_derived: bool) -> Result<Self> {
        let file = file.canonical()?;
        Ok(Self { name: file.path.uri().into(), file, may_be_derived, sampled: Mutex::new(None) })
    }

    pub fn path(&self) -> &TreePath {
        &self.file.path
    }

    fn index(&self, resolver: &Resolver) -> Result<Arc<Archive>> {
        let sampled = self.sampled.lock().take();
        sampled.map_or_else(|| resolver.files.open_archive(&self.file.path, self.file.meta), Ok)
    }

    fn is_skipped(&self, index: &Archive) -> bool {
        self.may_be_derived && !index.members.iter().any(|member| is_audio(&member.name))
    }

    fn samples(&self, index: Arc<Archive>) -> impl Iterator<Item = Entry> + use<> {
        let names: Vec<&str> = index.members.iter().map(|member| member.name.as_str()).collect();
        let samples = if self.is_skipped(&index) { Vec::new() } else { samples::group(&names) };
        // Damage that no sample reports is the shard's.
        let has_last = |sample: &Sample| sample.files.iter().any(|&(_, at)| at + 1 == names.len());
        let damage = index
            .damage
            .as_ref()
            .filter(|damage| !(damage.in_last_member && samples.iter().any(has_last)));
        let damage = damage.map(|damage| {
            Entry::of_damage(Error::data(&damage.why).about(display_uri(&self.name)))
        });
        samples.into_iter().map(move |sample| entry(sample, &index)).chain(damage)
    }
}

fn entry(sample: Sample, archive: &Arc<Archive>) -> Entry {
    let mut entry = Entry { key: sample.key, ..Entry::default() };
    let repeated =
        sample.files.iter().map(|(field, _)| Arc::clone(field)).duplicates().collect_vec();
    for (field, at) in sample.files {
        let (name, meta) = (&archive.members[at].name, archive.member_meta(at));
        let path = TreePath::Member(Arc::clone(archive), at);
        if let Err(error) = archive.check(at) {
            entry.error = Some(error.about(path));
        } else if repeated.contains(&field) {
            entry.error =
                Some(Error::data("the shard has more than one member of this name").about(path));
        } else if is_audio(name) {
            entry
                .cells
                .push((field, Cell::Audio { path, meta: Some(meta), stretch: Stretch::default() }));
        } else {
            entry.cells.push((field, Cell::Side { path, meta, name: name.to_lowercase().into() }));
        }
    }
    entry
}

impl Shard for TarShard {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.file.meta.size)
    }

    fn stamp(&self) -> Option<u64> {
        Some(stamp_of([&self.file]))
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        let index = match self.index(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => return Ok(None),
            index => index?,
        };
        if index.members.is_empty() || self.is_skipped(&index) {
            return Ok(None);
        }
        *self.sampled.lock() = Some(Arc::clone(&index));
        let may_lack_some = index.damage.is_some();
        let mut columns = columns_of(self.samples(index), resolver)?;
        columns.may_lack_some = may_lack_some;
        Ok(Some(columns))
    }

    fn entries(&self, resolver: &Arc<Resolver>, _: &Wanted) -> Result<Entries> {
        match self.index(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => {
                Ok(Box::new(std::iter::once(Ok(Entry::of_damage(error.about(&self.file.path))))))
            }
            index => Ok(Box::new(self.samples(index?).map(Ok))),
        }
    }
}
