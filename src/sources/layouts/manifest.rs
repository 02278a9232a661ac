//! What the layouts that are a text file of rows have in common.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use itertools::Itertools;

use super::paths::Paths;
use super::samples::{audio_rank, columns_of, folder_of};
use super::{Entries, Shard, unique_keys, up_to_damage};
use crate::error::{Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::{Columns, column_name};
use crate::sources::pattern::Listing;
use crate::sources::record::{AUDIO, Cell, Entry, Value, Wanted};
use crate::sources::reference::Stretch;
use crate::storage::{File, Location};

/// Rows from which the columns and their types are taken.
const SAMPLED_ROWS: usize = 10_000;

/// Reads the rows of the manifest that the [`Rows`] are of.
pub type Parse = Arc<dyn Fn(Rows, &Resolver) -> Result<Entries> + Send + Sync>;

/// Makes the entries of one manifest.
pub struct Rows {
    pub manifest: Location,
    pub paths: Paths,
    text: String,
    wants_audio: bool,
}

impl Rows {
    /// The manifest's text, which can be taken once.
    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// An entry for `stretch` of the file at `path`, which is only looked for if the audio is wanted.
    pub fn entry(&self, key: String, path: &str, stretch: Result<Stretch>) -> Entry {
        let audio = self.wants_audio.then(|| match stretch {
            Ok(stretch) => Cell::Path(path.into(), stretch),
            Err(error) => Cell::Broken(error.about(&key).about(&self.manifest)),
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
            error: Some(Error::data(why).about(&key).about(&self.manifest)),
            key,
            ..Entry::default()
        }
    }
}

impl Entry {
    /// Adds a field that is a column even where it has no value.
    pub fn with_column(mut self, name: &str, value: Option<Value>) -> Self {
        self.cells.extend(value.is_none().then(|| (column_name(name), Cell::Null)));
        self.with(name, value)
    }

    /// Adds a field. A name that is taken keeps its first value.
    pub fn with(mut self, name: &str, value: impl Into<Option<Value>>) -> Self {
        let name = column_name(name);
        let is_free =
            !self.cells.iter().any(|(taken, cell)| *taken == name && !matches!(cell, Cell::Null));
        let value = value.into().filter(|_| is_free).map(Value::without_secrets);
        self.cells.extend(value.map(|value| (name, Cell::Ready(value))));
        self
    }
}

/// The lines of `text` that are not blank, trimmed, each with its number.
pub fn lines(text: String) -> impl Iterator<Item = (usize, String)> + Send {
    let mut start = 0;
    let all = std::iter::from_fn(move || {
        let line = text.get(start..)?.split('\n').next()?;
        start += line.len() + 1;
        Some(line.trim().to_owned())
    });
    (1..).zip(all).filter(|(_, line)| !line.is_empty())
}

/// The first word of `line`, and the rest.
pub fn split_word(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace)
        .map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Makes a shard of each of `manifests`, and takes them and the audio that they name out of `listing`.
/// Their audio is looked for in `subfolder` first.
pub fn adopt(
    listing: &mut Listing,
    manifests: Vec<(File, Parse)>,
    subfolder: Option<&'static str>,
    resolver: &Resolver,
) -> Result<Vec<Arc<dyn Shard>>> {
    if manifests.is_empty() {
        return Ok(Vec::new());
    }
    let names: HashSet<String> = manifests.iter().map(|(file, _)| file.name.clone()).collect();
    let folders: HashSet<&str> = names.iter().map(|name| folder_of(name)).collect();
    let shard = |(file, parse): (File, Parse)| {
        let location = file.location.canonical_if_there()?;
        Ok(Arc::new(Manifest { name: location.uri().into(), location, subfolder, parse }))
    };
    let shards = manifests.into_iter().map(shard).collect::<Result<Vec<_>>>()?;

    shards.iter().try_for_each(|shard| note_audio_of(listing, || shard.rows(resolver, true)))?;
    // Audio that a corpus leaves out of its manifest, such as Common Voice's invalid clips, is left out.
    let mut left_out = 0;
    listing.files.retain(|file| {
        if audio_rank(&file.name).is_none() {
            return !names.contains(&file.name);
        }
        let is_listed = listing
            .in_manifests
            .as_ref()
            .is_some_and(|listed| listed.contains(&file.location.uri()));
        let is_left_out = !is_listed
            && !listing.named.contains(&file.name)
            && folders.iter().any(|folder| file.name.starts_with(folder));
        left_out += usize::from(is_left_out);
        !(is_listed || is_left_out)
    });
    if left_out > 0 {
        let manifests = names.iter().sorted().take(3).join(", ");
        tracing::warn!(
            "{}: {left_out} audio files are not in {manifests}, and are not read; the layout 'folder' reads all",
            listing.root
        );
    }
    // A manifest's companions are not audio just because a shell's `*` named them.
    listing.named.retain(|name| !folders.contains(folder_of(name)) || audio_rank(name).is_some());
    Ok(shards.into_iter().map(|shard| shard as _).collect())
}

/// Notes the audio files that `entries` name, if the input has loose audio, so that they are not read twice.
pub fn note_audio_of(
    listing: &mut Listing,
    entries: impl FnOnce() -> Result<Entries>,
) -> Result<()> {
    let Some(listed) = &mut listing.in_manifests else { return Ok(()) };
    up_to_damage(entries()).try_for_each(|entry| {
        listed.extend(entry?.audio_file());
        Ok(())
    })
}

/// The start of `file` as text, for telling what it is. It is empty if the file is not text.
pub fn head(file: &File, resolver: &Resolver) -> Result<String> {
    const BYTES: u64 = 64 << 10;
    let mut start = Vec::new();
    let opened = resolver.open_inflated(&file.location, file.meta);
    match opened.and_then(|(bytes, _)| Ok(bytes.slice(0, BYTES).read_to_end(&mut start)?)) {
        Err(error) if error.kind() == ErrorKind::Io => Err(error.about(&file.location)),
        // What comes before any damage still tells.
        _ => Ok(encoding_rs::UTF_8.decode(&start).0.replace('\r', "\n")),
    }
}

struct Manifest {
    name: Arc<str>,
    location: Location,
    subfolder: Option<&'static str>,
    parse: Parse,
}

impl Manifest {
    fn rows(&self, resolver: &Resolver, wants_audio: bool) -> Result<Entries> {
        let (text, cut) = resolver.read_whole_lines(&self.location)?;
        let paths = Paths::new(&self.location, self.subfolder);
        let rows =
            Rows { manifest: self.location.clone(), paths: paths.clone(), text, wants_audio };
        let last_line = cut.map(|why| Ok(rows.bad_line(rows.text.lines().count() + 1, why)));
        Ok(paths.resolve(Box::new((self.parse)(rows, resolver)?.chain(last_line))))
    }
}

impl Shard for Manifest {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn bytes(&self) -> Option<u64> {
        None
    }

    /// The audio can change while the manifest does not.
    fn stamp(&self) -> Option<u64> {
        None
    }

    fn has_loose_files(&self) -> bool {
        true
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
