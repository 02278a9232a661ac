//! Places that hold files: the local file system and object stores, behind one blocking interface.
//!
//! Local files bypass `object_store`, which never syncs a write and takes a thread hop per read.

mod connect;
mod hub;
pub mod keyring;
mod local;
mod remote;
mod transport;
mod web;

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use object_store::ObjectStore;
use url::Url;

pub use self::connect::store_at;
pub use self::remote::DENIED;
use self::remote::Remote;
use crate::error::{About, Error, ErrorKind, Result};
use crate::secrets::redact;

/// How the name of a local file begins while it is being created. A kill can leave one behind.
pub const DRAFT: &str = ".earrow-draft-";

/// What a listing tells about a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub size: u64,
    /// Changes whenever the file is written. Only a shortcut: a copy has another, and is the same source.
    pub stamp: u64,
    /// Seconds since 1970.
    pub modified: i64,
}

/// A file found in a folder.
#[derive(Clone, Debug)]
pub struct File {
    /// Its path below the folder, with `/` between the parts.
    pub name: String,
    pub location: Location,
    pub meta: Meta,
}

/// How far a listing goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Children,
    Descendants,
}

/// A file or a folder.
#[derive(Clone, Debug)]
pub enum Location {
    /// Always absolute.
    Local(PathBuf),
    Remote(Remote),
}

impl Location {
    /// From a path or a URL.
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with("pipe:") {
            return Err(Error::invalid(format!(
                "{text}: pipe: URLs run a command, which earrow never does; give the file's URL"
            )));
        }
        if !is_url(text) {
            return std::path::absolute(text)
                .map(Self::Local)
                .map_err(|_| Error::invalid("a path is empty"));
        }
        if text.starts_with("file://") {
            let path = Url::parse(text).ok().and_then(|url| url.to_file_path().ok());
            return path
                .map(Self::Local)
                .ok_or_else(|| Error::invalid(format!("{text} is not a local file's URL")));
        }
        Remote::parse(text).map(Self::Remote)
    }

    /// The form that is stored. [`Location::parse`] reads it back from any working directory.
    pub fn uri(&self) -> String {
        match self {
            Self::Local(path) => {
                Url::from_file_path(path).map_or_else(|()| path.display().to_string(), String::from)
            }
            Self::Remote(remote) => remote.uri(),
        }
    }

    /// The same place without `..` or symbolic links. It must exist.
    pub fn canonical(&self) -> Result<Self> {
        match self {
            Self::Local(path) => local::canonical(path).map(Self::Local).about(self),
            Self::Remote(_) => Ok(self.clone()),
        }
    }

    /// Like [`Self::canonical`], but a path that does not exist is returned unchanged. A passing fault must not give a place a second name.
    pub fn canonical_if_there(self) -> Result<Self> {
        Ok(unless_missing(self.canonical())?.unwrap_or(self))
    }

    /// `relative` has `/` between its parts.
    pub fn join(&self, relative: &str) -> Result<Self> {
        match self {
            Self::Local(path) => Ok(Self::Local(path.join(relative).components().collect())),
            Self::Remote(remote) => remote.join(relative).map(Self::Remote),
        }
    }

    /// The folder that holds this. A root is its own parent.
    pub fn parent(&self) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.parent().unwrap_or(path).into()),
            Self::Remote(remote) => Self::Remote(remote.parent()),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Local(path) => {
                name_as_text(path.file_name().unwrap_or_default().as_encoded_bytes())
            }
            Self::Remote(remote) => remote.name().into(),
        }
    }

    /// `None` if there is no file here, though there may be a folder.
    pub fn stat(&self) -> Result<Option<Meta>> {
        let meta = match self {
            Self::Local(path) => local::stat(path),
            Self::Remote(remote) => remote.stat().map(Some),
        };
        Ok(unless_missing(meta.about(self))?.flatten())
    }

    /// The files in this folder, sorted by name. A folder that does not exist has none.
    pub fn list(&self, depth: Depth) -> Result<Vec<File>> {
        let files = match self {
            Self::Local(path) => local::list(path, depth),
            Self::Remote(remote) => remote.list(depth).about(self),
        };
        let mut files = unless_missing(files)?.unwrap_or_default();
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_from(0)?.0.read_to_end(&mut bytes).about(self)?;
        Ok(bytes)
    }

    /// The bytes from `offset` on, in one request, and which version of the file they are of.
    /// A web server may give no size, which is then 0.
    pub fn read_from(&self, offset: u64) -> Result<(Box<dyn Read + Send>, Meta)> {
        match self {
            Self::Local(path) => local::read_from(path, offset),
            Self::Remote(remote) => remote.read_from(offset),
        }
        .about(self)
    }

    /// Writes a file whole and durably, unless there is one. Gives whether this call made it.
    pub fn create(&self, bytes: &[u8]) -> Result<bool> {
        match self {
            Self::Local(path) => local::create(path, bytes),
            Self::Remote(remote) => remote.create(bytes),
        }
        .about(self)
    }

    /// Writes all of `source` here, durably. Until this returns, a partial file may be visible.
    pub fn upload(&self, source: impl Read) -> Result<()> {
        match self {
            Self::Local(path) => local::upload(path, source),
            Self::Remote(remote) => remote.upload(source),
        }
        .about(self)
    }

    /// Moves this file to `target`, in the same store, where it appears whole.
    pub fn rename(&self, target: &Self) -> Result<()> {
        match (self, target) {
            (Self::Local(from), Self::Local(to)) => local::rename(from, to),
            (Self::Remote(from), Self::Remote(to)) => from.rename(to),
            _ => Err(Error::internal("a rename between stores")),
        }
        .about(self)
    }

    /// Deletes this file, if it is there.
    pub fn delete(&self) -> Result<()> {
        let deleted = match self {
            Self::Local(path) => std::fs::remove_file(path).map_err(Error::from),
            Self::Remote(remote) => remote.delete(),
        };
        unless_missing(deleted.about(self)).map(drop)
    }

    /// This place as DataFusion addresses it: a store's URL, the store, and a path in it.
    pub fn in_object_store(&self) -> Result<(Url, Arc<dyn ObjectStore>, object_store::path::Path)> {
        match self {
            Self::Local(path) => Ok((
                Url::parse("file://").map_err(Error::internal)?,
                Arc::new(object_store::local::LocalFileSystem::new()),
                object_store::path::Path::from_absolute_path(path).map_err(Error::invalid)?,
            )),
            Self::Remote(remote) => remote.parts(),
        }
    }

    pub fn as_local(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            Self::Remote(_) => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Remote(remote) => f.write_str(&remote.uri()),
        }
    }
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| {
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

/// A stored URI as a person would type it.
pub fn display_uri(uri: &str) -> String {
    let path = Url::parse(uri)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| url.to_file_path().ok());
    path.map_or_else(
        || redact(uri).into(),
        |path| name_as_text(path.as_os_str().as_encoded_bytes()),
    )
}

/// A file's name, with `%XX` for each byte that is not UTF-8, so that names that differ still do.
pub fn name_as_text(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(percent_encoding::percent_encode_byte));
    }
    text
}

pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
        result => result.map(Some),
    }
}

/// Makes a `request` for each of `items`, several at a time to hide a store's latency.
pub fn concurrently<T: Sync, R: Send>(
    items: &[T],
    request: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    const THREADS: usize = 16;
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(&request).collect::<Result<Vec<R>>>()))
            .collect();
        let joined = threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| Error::internal("a request panicked"))?);
        joined.flatten_ok().collect()
    })
}
