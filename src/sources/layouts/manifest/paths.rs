//! Finding the audio files that a manifest names.

use std::collections::HashMap;
use std::path::{Component, Path};

use itertools::Itertools;
use twox_hash::XxHash3_64;

use crate::error::{Error, ErrorKind, Result};
use crate::secrets::{has_signature, redact};
use crate::sources::layouts::shard::Entries;
use crate::sources::record::{Cell, Entry};
use crate::storage::names::split_suffix;
use crate::storage::{Location, Meta, TreePath, concurrently, is_url};

/// What a table's column of audio paths may be called, the most specific name first.
pub const PATH_COLUMNS: [&str; 10] = [
    "file_name",
    "audio_filepath",
    "audio_file_name",
    "audio_path",
    "wav_filename",
    "wav",
    "audio",
    "path",
    "file",
    "filename",
];

/// How many folders above a manifest its paths may start. Kaldi's and Lhotse's start at a recipe's
/// folder, which is two above `data/train`.
const FOLDERS_ABOVE: usize = 3;
/// The base is chosen by this many rows. In a store, where each look is a request, by fewer.
const SAMPLED_ROWS: usize = 1000;
const SAMPLED_IN_STORE: usize = 64;

/// Finds the audio files of one manifest.
///
/// All relative paths of a manifest start at one folder, its base, so that a file that is missing
/// is never mistaken for another of the same name.
#[derive(Clone)]
pub struct AudioPaths {
    manifest: TreePath,
    /// Where the layout usually has its audio, such as `wavs`.
    subfolder: Option<&'static str>,
}

impl AudioPaths {
    pub fn new(manifest: &TreePath, subfolder: Option<&'static str>) -> Self {
        Self { manifest: manifest.clone(), subfolder }
    }

    /// `entries`, with the file that each [`Cell::Path`] names. If there is none, reading the cell says so.
    pub fn resolve(self, mut entries: Entries) -> Entries {
        let (mut base, mut ahead, mut tokens) =
            (None, Vec::new().into_iter(), SeenTokens::default());
        Box::new(std::iter::from_fn(move || {
            let mut entry = match ahead.next().or_else(|| entries.next())? {
                Ok(entry) => entry,
                error => return Some(error),
            };
            if base.is_none() && relative_path(&entry).is_some() {
                ahead = entries.by_ref().take(SAMPLED_ROWS - 1).collect_vec().into_iter();
                let sample = std::iter::once(&entry).chain(ahead.as_slice().iter().flatten());
                match self.choose_base(&sample.filter_map(relative_path).unique().collect_vec()) {
                    Ok(chosen) => base = Some(chosen),
                    Err(error) => return Some(Err(error)),
                }
            }
            for (_, cell) in &mut entry.cells {
                if let Cell::Path(path, stretch) = cell {
                    if let Err(error) = tokens.check(path) {
                        return Some(Err(error.about(&self.manifest)));
                    }
                    *cell = match find(&with_slashes(path), base.as_ref()) {
                        Ok((path, meta)) => Cell::Audio { path, meta, stretch: *stretch },
                        Err(error) => Cell::Broken(error.about(&self.manifest)),
                    };
                }
            }
            Some(Ok(entry))
        }))
    }

    /// Chooses the base: the first folder that has any of `paths`. Tried are the layout's usual
    /// subfolder, the manifest's folder, those above it, and the working directory.
    fn choose_base(&self, paths: &[String]) -> Result<TreePath> {
        let beside = self.manifest.parent();
        let above = std::iter::successors(Some(beside.clone()), |folder| Some(folder.parent()));
        let working = std::env::current_dir().ok().filter(|_| beside.is_local());
        let bases = (self.subfolder.and_then(|name| beside.join(name).ok()).into_iter())
            .chain(above.take(1 + FOLDERS_ABOVE))
            .chain(working.map(|folder| TreePath::Stored(Location::Local(folder))));
        let sampled = if beside.is_remote() { SAMPLED_IN_STORE } else { SAMPLED_ROWS };
        let paths = &paths[..paths.len().min(sampled)];
        for base in bases.unique_by(TreePath::uri) {
            let is_there = |path: &String| match base.join(path) {
                Ok(file) => Ok(file.stat()?.is_some()),
                Err(_) => Ok(false),
            };
            if is_there(&paths[0])? || concurrently(&paths[1..], is_there)?.contains(&true) {
                return Ok(base);
            }
        }
        Ok(beside)
    }

    /// A key for the file at `path`: its path from the manifest, or else its name, without the suffix.
    pub fn key(&self, path: &str) -> String {
        let path = with_slashes(&redact(path));
        let folder = format!("{}/", self.manifest.parent());
        let is_elsewhere = is_url(&path)
            || path.starts_with(['/'])
            || path.get(1..3) == Some(":/")
            || path.contains("../");
        let relative = match path.strip_prefix(&folder) {
            Some(below) => below,
            None if is_elsewhere => path.rsplit('/').next().unwrap_or(&path),
            None => path.trim_start_matches("./"),
        };
        split_suffix(relative).0.into()
    }
}

/// Hashes of the queries that have only a token for a credential, by a hash of their URLs' public forms.
#[derive(Default)]
struct SeenTokens(HashMap<u64, u64>);

impl SeenTokens {
    /// Refuses a URL that would be taken for an earlier one, although its token may name another file.
    fn check(&mut self, path: &str) -> Result<()> {
        let Some((_, query)) = path.split_once('?').filter(|(_, query)| !has_signature(query))
        else {
            return Ok(());
        };
        let (public, hash) = (redact(path), |text: &str| XxHash3_64::oneshot(text.as_bytes()));
        match *self.0.entry(hash(&public)).or_insert(hash(query)) == hash(query) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "{public} is there with several tokens; if they mean different files, add a parameter that says which, such as &n=1"
            ))),
        }
    }
}

fn with_slashes(path: &str) -> String {
    path.trim().replace('\\', "/")
}

fn is_relative(path: &str) -> bool {
    !is_url(path) && Path::new(path).is_relative()
}

fn relative_path(entry: &Entry) -> Option<String> {
    entry.cells.iter().find_map(|(_, cell)| match cell {
        Cell::Path(path, _) => Some(with_slashes(path)).filter(|path| is_relative(path)),
        _ => None,
    })
}

/// The file at `path`, which starts at `base` if it is relative. A file in a store is not looked at
/// until it is read.
fn find(path: &str, base: Option<&TreePath>) -> Result<(TreePath, Option<Meta>)> {
    if path.ends_with('|') || path.starts_with("pipe:") {
        return Err(refuse_command(path));
    }
    let file = match base.filter(|_| is_relative(path)) {
        Some(base) => base.join(path),
        None => Location::parse(path).map(TreePath::Stored),
    };
    let file = file.map_err(|error| error.with_kind(ErrorKind::Data))?;
    if file.is_remote() {
        return Ok((file, None));
    }
    let meta = file.stat()?.ok_or_else(|| Error::data(format!("{path}: no such file")))?;
    // A URI cannot hold `..`, and only the file system knows where that leads.
    let local = file.as_stored().and_then(Location::as_local);
    let has_parent = local.is_some_and(|path| path.components().contains(&Component::ParentDir));
    Ok((if has_parent { file.canonical_if_there()? } else { file }, Some(meta)))
}

/// The error for a manifest that gives `command` in the place of an audio file.
pub fn refuse_command(command: &str) -> Error {
    let command = command.split_whitespace().collect::<Vec<_>>().join(" ");
    Error::data(format!(
        "`{command}` is a shell command, which earrow never runs; name an audio file"
    ))
}
