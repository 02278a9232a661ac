//! Paths that work alike in a folder, in a store and in an archive.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use super::archive::Archive;
use super::names::{self, file_name, folder_of};
use super::store::{Depth, File, Location, Meta, display_uri};
use crate::error::{Error, ErrorKind, Result};

/// The path of a file or folder, which may be inside an archive. It can only be read.
#[derive(Clone)]
pub enum TreePath {
    /// A file or folder on a local disk or in a store.
    Stored(Location),
    /// The member at this position of an archive.
    Member(Arc<Archive>, usize),
    /// A path in an archive that is no member's: a folder, or nothing. The root is the empty path.
    InArchive(Arc<Archive>, Box<str>),
}

/// A file found by listing a [`TreePath`].
#[derive(Clone)]
pub struct TreeFile {
    /// The file's path below the folder that was listed, with `/` between the parts.
    pub name: String,
    pub path: TreePath,
    pub meta: Meta,
}

impl TreeFile {
    /// This file at its canonical path, named by the last part of that.
    pub fn canonical(&self) -> Result<Self> {
        let path = self.path.clone().canonical_if_there()?;
        Ok(Self { name: path.name(), path, meta: self.meta })
    }
}

/// The two ways in which a [`TreePath`] is addressed.
enum Address<'a> {
    Stored(&'a Location),
    Archived(&'a Arc<Archive>, &'a str),
}

impl TreePath {
    fn address(&self) -> Address<'_> {
        match self {
            Self::Stored(location) => Address::Stored(location),
            Self::Member(archive, at) => Address::Archived(archive, &archive.members[*at].name),
            Self::InArchive(archive, name) => Address::Archived(archive, name),
        }
    }

    /// The location, unless this path is in an archive.
    pub fn as_stored(&self) -> Option<&Location> {
        match self {
            Self::Stored(location) => Some(location),
            _ => None,
        }
    }

    /// Whether it is a path of the local file system, outside any archive.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Stored(Location::Local(_)))
    }

    /// Whether each look at it is a request to a store.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Stored(Location::Remote(_)))
    }

    /// A text that identifies it. In an archive, that is the archive's URI, `#` and the path inside.
    pub fn uri(&self) -> String {
        match self.address() {
            Address::Stored(location) => location.uri(),
            Address::Archived(archive, name) => format!("{}#{name}", archive.uri),
        }
    }

    /// The last part of the path.
    pub fn name(&self) -> String {
        match self.address() {
            Address::Stored(location) => location.name(),
            Address::Archived(_, name) => file_name(name).into(),
        }
    }

    /// The path at `relative` from this folder. No path leads out of an archive.
    pub fn join(&self, relative: &str) -> Result<Self> {
        match self.address() {
            Address::Stored(location) => location.join(relative).map(Self::Stored),
            Address::Archived(archive, folder) => {
                let name = names::join(folder, relative);
                Ok(match archive.find(&name) {
                    Some(at) => Self::Member(Arc::clone(archive), at),
                    None => Self::InArchive(Arc::clone(archive), name.into()),
                })
            }
        }
    }

    /// The folder that holds this. The root of a store or an archive is its own parent.
    pub fn parent(&self) -> Self {
        match self.address() {
            Address::Stored(location) => Self::Stored(location.parent()),
            Address::Archived(archive, name) => {
                Self::InArchive(Arc::clone(archive), folder_of(name).trim_end_matches('/').into())
            }
        }
    }

    /// This path without `..` or symbolic links, or unchanged if it does not exist.
    pub fn canonical_if_there(self) -> Result<Self> {
        match self {
            Self::Stored(location) => location.canonical_if_there().map(Self::Stored),
            archived => Ok(archived),
        }
    }

    /// The file's size and stamp, or `None` if there is no file here.
    pub fn stat(&self) -> Result<Option<Meta>> {
        match self {
            Self::Stored(location) => location.stat(),
            Self::Member(archive, at) => Ok(Some(archive.member_meta(*at))),
            Self::InArchive(..) => Ok(None),
        }
    }

    /// The files in this folder, sorted by name. A folder that does not exist has none.
    pub fn list(&self, depth: Depth) -> Result<Vec<TreeFile>> {
        match self.address() {
            Address::Stored(location) => {
                let stored = |File { name, location, meta }| TreeFile {
                    name,
                    path: Self::Stored(location),
                    meta,
                };
                Ok(location.list(depth)?.into_iter().map(stored).collect())
            }
            Address::Archived(archive, folder) => Ok(list_members(archive, folder, depth)),
        }
    }

    /// The file's bytes from `offset` on, as one stream, and which version of the file they are of.
    pub(super) fn read_from(&self, offset: u64) -> Result<(Box<dyn Read + Send>, Meta)> {
        match self {
            Self::Stored(location) => location.read_from(offset),
            Self::Member(archive, at) => {
                Ok((Box::new(archive.open(*at).slice(offset, u64::MAX)), archive.member_meta(*at)))
            }
            Self::InArchive(..) => Err(self.missing()),
        }
    }

    /// The error for there being no file here.
    pub(super) fn missing(&self) -> Error {
        Error::new(ErrorKind::Missing, "no such file").about(self)
    }
}

/// The members in `folder`. Of several with one name, the first is listed, as [`Archive::find`] finds it.
fn list_members(archive: &Arc<Archive>, folder: &str, depth: Depth) -> Vec<TreeFile> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let file = |at: usize| {
        let name = archive.members[at].name.strip_prefix(&prefix)?;
        (depth == Depth::Descendants || !name.contains('/')).then(|| TreeFile {
            name: name.into(),
            path: TreePath::Member(Arc::clone(archive), at),
            meta: archive.member_meta(at),
        })
    };
    let mut files: Vec<_> = (0..archive.members.len()).filter_map(file).collect();
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files.dedup_by(|a, b| a.name == b.name);
    files
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address() {
            Address::Stored(location) => location.fmt(f),
            Address::Archived(archive, name) => write!(f, "{}: {name}", display_uri(&archive.uri)),
        }
    }
}
