//! Opening the file at a [`TreePath`] for ranged reading.

use std::sync::Arc;

use super::archive::{Archive, tar};
use super::cache::Cache;
use super::compression::Compression;
use super::extent::Extent;
use super::pages::Pager;
use super::spool::Spool;
use super::store::{Location, Meta};
use super::tree_path::TreePath;
use crate::error::{About, Error, ErrorKind, Result};

const REMEMBERED_FILES: u64 = 1 << 16;

/// Opens files and archives, and caches what is slow to fetch or decompress again.
pub struct FileReader {
    spool: Arc<Spool>,
    remote_files: Cache<Arc<str>, Meta>,
}

impl FileReader {
    /// A reader that caches up to `capacity` bytes in the pages of `pager`.
    pub fn new(pager: Arc<Pager>, capacity: u64) -> Self {
        Self {
            spool: Spool::new(pager, capacity),
            remote_files: Cache::new(REMEMBERED_FILES, |_| 1),
        }
    }

    /// Forgets the sizes and stamps of remote files, so that a replaced file is noticed.
    pub fn refresh(&self) {
        self.remote_files.clear();
    }

    /// The size and stamp of the file at `path`, which must exist. Those of a remote file are cached.
    pub fn meta(&self, path: &TreePath) -> Result<Meta> {
        let stat = || path.stat()?.ok_or_else(|| path.missing());
        match path.is_remote() {
            true => self.remote_files.get_or_compute(&path.uri().into(), stat),
            false => stat(),
        }
    }

    /// The bytes of the file at `path`. `meta` saves a request, if a listing has just given it.
    pub fn open(&self, path: &TreePath, meta: Option<Meta>) -> Result<Extent> {
        match path {
            TreePath::Stored(Location::Local(file)) if file.is_dir() => {
                Err(Error::data(format!("{path} is a folder")))
            }
            TreePath::Stored(Location::Local(file)) => Extent::of_file(file),
            TreePath::Stored(Location::Remote(_)) => {
                if let Some(meta) = meta {
                    self.remote_files.insert(&path.uri().into(), meta);
                }
                Ok(self.spool.open(path, self.meta(path)?, None))
            }
            TreePath::Member(archive, at) => {
                archive.check(*at).map(|()| archive.open(*at)).about(path)
            }
            TreePath::InArchive(..) => Err(path.missing()),
        }
    }

    /// The content of the file at `path`, decompressed if it needs to be, and its compression.
    pub fn open_content(
        &self,
        path: &TreePath,
        meta: Meta,
    ) -> Result<(Extent, Option<Compression>)> {
        let bytes = self.open(path, Some(meta))?;
        Ok(match Compression::detect(&bytes)? {
            None => (bytes, None),
            compression => (self.spool.open(path, meta, compression), compression),
        })
    }

    /// The content of the file at `path`, which is known to have that `compression`.
    pub fn decompress(&self, path: &TreePath, compression: Compression) -> Result<Extent> {
        Ok(self.spool.open(path, self.meta(path)?, Some(compression)))
    }

    /// Whether the content of the file at `path` starts as an archive's does.
    pub fn is_archive(&self, path: &TreePath, meta: Meta) -> Result<bool> {
        match self.open_content(path, meta).and_then(|(bytes, _)| tar::has_magic(&bytes)) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(false),
            verdict => verdict,
        }
    }

    /// Reads the index of the archive at `path`.
    pub fn open_archive(&self, path: &TreePath, meta: Meta) -> Result<Arc<Archive>> {
        // A reference names one file and one range in it, so it could not find such a member again.
        let location = path
            .as_stored()
            .ok_or_else(|| Error::data("an archive inside an archive cannot be read"))?;
        let (bytes, compression) = self.open_content(path, meta)?;
        tar::read_index(Archive::new(location.uri().into(), meta, bytes, compression)).map(Arc::new)
    }
}
