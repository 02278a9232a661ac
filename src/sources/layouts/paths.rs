//! Finding the audio files that a manifest names.

use std::path::{Component, PathBuf};

use crate::error::{Error, Result};
use crate::sources::record::{Cell, Unread};
use crate::sources::reference::Stretch;
use crate::sources::store::{Location, Meta, is_url};

/// Kaldi's and Lhotse's paths start at a recipe's folder, which is two above `data/train`.
const FOLDERS_ABOVE: usize = 3;

/// Looks for a relative path beside the manifest, then in the folders above it, then in the
/// working directory. The place where one was found is tried first for the next.
pub struct Paths {
    manifest: Location,
    bases: Vec<Location>,
    has_found: bool,
}

impl Paths {
    pub fn new(manifest: &Location) -> Self {
        let mut bases: Vec<_> =
            std::iter::successors(Some(manifest.parent()), |folder| Some(folder.parent()))
                .take(1 + FOLDERS_ABOVE)
                .collect();
        bases.extend(manifest.as_local().and(std::env::current_dir().ok()).map(Location::Local));
        Self { manifest: manifest.clone(), bases, has_found: false }
    }

    /// Looks in the manifest's subfolder `name` before anywhere else.
    pub fn prefer(mut self, name: &str) -> Self {
        self.bases.splice(0..0, self.manifest.parent().join(name));
        self
    }

    /// The cell for `stretch` of the file at `path`. If there is none, reading the cell says so.
    pub fn audio(&mut self, path: &str, stretch: Stretch) -> Cell {
        match self.find(&path.trim().replace('\\', "/")) {
            Ok((location, meta)) => Cell::Audio(Unread::File(location, meta), stretch),
            Err(error) => Cell::Broken(error.about(&self.manifest)),
        }
    }

    fn find(&mut self, path: &str) -> Result<(Location, Option<Meta>)> {
        if path.ends_with('|') || path.starts_with("pipe:") {
            return Err(command(path));
        }
        let missing = || Error::data(format!("{path}: no such file"));
        if is_url(path) || std::path::Path::new(path).is_absolute() {
            let location = Location::parse(path).map_err(Error::data)?;
            return match location.as_local() {
                Some(_) => {
                    let meta = location.stat()?.ok_or_else(missing)?;
                    Ok((tidy(location)?, Some(meta)))
                }
                None => Ok((location, None)),
            };
        }
        for position in 0..self.bases.len() {
            let location = self.bases[position].join(path).map_err(Error::data)?;
            // In a store every look is a request, and the first file has shown where they all are.
            if self.has_found && location.as_local().is_none() {
                return Ok((location, None));
            }
            if let Some(meta) = location.stat()? {
                self.bases[..=position].rotate_right(1);
                self.has_found = true;
                return Ok((tidy(location)?, Some(meta)));
            }
        }
        Err(missing())
    }

    /// A key for the file at `path`: its path from the manifest, or else its name, without the suffix.
    pub fn key(&self, path: &str) -> String {
        let path = path.trim().replace('\\', "/");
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
        super::samples::split_suffix(relative).0.into()
    }
}

pub fn command(command: &str) -> Error {
    let command = command.split_whitespace().collect::<Vec<_>>().join(" ");
    Error::data(format!(
        "`{command}` is a shell command, which earrow never runs; name an audio file"
    ))
}

/// A URI cannot hold `..`, and only the file system knows where that leads.
fn tidy(location: Location) -> Result<Location> {
    let has_parent = |path: &PathBuf| path.components().any(|part| part == Component::ParentDir);
    match &location {
        Location::Local(path) if has_parent(path) => location.canonical_if_there(),
        _ => Ok(location),
    }
}
