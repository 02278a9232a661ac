//! A manifest as a shard. A layout supplies only the parser of its rows.

use std::sync::Arc;

use itertools::Itertools;

use super::paths::AudioPaths;
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::layouts::claim::Claim;
use crate::sources::layouts::schema::columns_of;
use crate::sources::layouts::shard::{Entries, Shard, unique_keys, up_to_damage};
use crate::sources::record::{AUDIO, Cell, Entry, Wanted};
use crate::sources::reference::Stretch;
use crate::sources::text_file::read_whole_lines;
use crate::storage::{Tree, TreeFile, TreePath};

/// How many rows the columns and their types are taken from.
const SAMPLED_ROWS: usize = 10_000;

/// The claim that `file` of `tree` is a manifest, whose text `parse` makes entries of. Its audio is
/// looked for in `subfolder` first.
pub fn claim(
    tree: &Tree,
    file: &TreeFile,
    subfolder: Option<&'static str>,
    parse: impl Fn(Manifest, String, &Resolver) -> Result<Entries> + Send + Sync + 'static,
) -> Result<Claim> {
    let path = file.path.clone().canonical_if_there()?;
    let shard = ManifestShard { name: path.uri().into(), path, subfolder, parse: Box::new(parse) };
    Ok(Claim { covers_folder: true, ..Claim::new(shard, vec![tree.id(file)]) })
}

/// A manifest that is being parsed. Its parser makes each entry through this.
pub struct Manifest {
    pub path: TreePath,
    pub audio_paths: AudioPaths,
    wants_audio: bool,
}

impl Manifest {
    /// An entry for `stretch` of the file at `path`, which is only looked for if the audio is wanted.
    pub fn entry(&self, key: String, path: &str, stretch: Result<Stretch>) -> Entry {
        let audio = self.wants_audio.then(|| match stretch {
            Ok(stretch) => Cell::Path(path.into(), stretch),
            Err(error) => Cell::Broken(error.about(&key).about(&self.path)),
        });
        Entry {
            key,
            cells: audio.map(|cell| (AUDIO.into(), cell)).into_iter().collect(),
            ..Entry::default()
        }
    }

    /// An entry that accounts for a line that makes no sense.
    pub fn bad_line(&self, number: usize, why: impl std::fmt::Display) -> Entry {
        let key = format!("line {number}");
        Entry {
            error: Some(Error::data(why).about(&key).about(&self.path)),
            key,
            ..Entry::default()
        }
    }
}

type Parser = dyn Fn(Manifest, String, &Resolver) -> Result<Entries> + Send + Sync;

struct ManifestShard {
    name: Arc<str>,
    path: TreePath,
    subfolder: Option<&'static str>,
    parse: Box<Parser>,
}

impl ManifestShard {
    fn rows(&self, resolver: &Resolver, wants_audio: bool) -> Result<Entries> {
        let (text, cut) = read_whole_lines(&self.path, resolver)?;
        let paths = AudioPaths::new(&self.path, self.subfolder);
        let manifest =
            Manifest { path: self.path.clone(), audio_paths: paths.clone(), wants_audio };
        let last_line = cut.map(|why| Ok(manifest.bad_line(text.lines().count() + 1, why)));
        Ok(paths.resolve(Box::new((self.parse)(manifest, text, resolver)?.chain(last_line))))
    }
}

impl Shard for ManifestShard {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// A manifest has no stamp, because its audio can change while it stays the same.
    fn stamp(&self) -> Option<u64> {
        None
    }

    fn has_loose_files(&self) -> bool {
        true
    }

    fn named_audio(&self, resolver: &Arc<Resolver>) -> Result<Entries> {
        self.rows(resolver, true)
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        self.rows(resolver, false)?
            .take(SAMPLED_ROWS)
            .process_results(|entries| columns_of(entries, resolver))?
            .map(Some)
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        Ok(unique_keys(up_to_damage(self.rows(resolver, wanted.has(AUDIO)))))
    }
}
