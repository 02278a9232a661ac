//! The local file system. Whatever is written is synced, with the folder entries that lead to it.
//!
//! `object_store` is bypassed here. It takes a thread hop per read, and version 0.13 never syncs a
//! write: <https://github.com/apache/arrow-rs-object-store/pull/643>.

use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use itertools::Itertools;

use super::meta::{Depth, Meta};
use crate::error::{Error, Result};
use crate::files::draft;
use crate::storage::names::name_as_text;

/// How the name of a local file begins while it is being created. A kill can leave one behind.
pub const DRAFT: &str = ".earrow-draft-";

pub fn canonical(path: &Path) -> Result<PathBuf> {
    let target = path.canonicalize().map_err(|error| match is_impossible_path(&error) {
        true => io::ErrorKind::NotFound.into(),
        false => error,
    })?;
    // Caches such as Hugging Face's link a name to a blob called by its hash. The name says more.
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if target.is_file() && target.extension() != path.extension() => {
            Ok(parent.canonicalize()?.join(name))
        }
        _ => Ok(target),
    }
}

/// Whether `error` says that no file can have the path.
fn is_impossible_path(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory};
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::ELOOP) {
        return true;
    }
    matches!(error.kind(), NotADirectory | InvalidFilename | InvalidInput)
}

fn meta(metadata: &Metadata) -> Meta {
    let modified = metadata
        .modified()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .unwrap_or_default();
    Meta {
        size: metadata.len(),
        stamp: modified.as_nanos() as u64,
        modified: modified.as_secs() as i64,
    }
}

pub fn stat(path: &Path) -> Result<Option<Meta>> {
    match fs::metadata(path) {
        Err(error) if is_impossible_path(&error) => Ok(None),
        metadata => Ok(Some(metadata?).filter(Metadata::is_file).as_ref().map(meta)),
    }
}

/// Lists the files in `root`. `file` makes an item of the name below `root`, the path and the metadata.
pub fn list<T>(
    root: &Path,
    depth: Depth,
    file: impl Fn(String, PathBuf, Meta) -> T,
) -> Result<Vec<T>> {
    let max_depth = if depth == Depth::Children { 1 } else { usize::MAX };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).min_depth(1).max_depth(max_depth).follow_links(true) {
        let found = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
        let (path, meta) = match found {
            Ok((metadata, path)) if metadata.is_file() => (path, meta(&metadata)),
            Ok(_) => continue,
            Err(error) => match (error.path().unwrap_or(root).to_owned(), error.into_io_error()) {
                // A broken link is listed, so that it is reported by whoever reads it.
                (path, Some(_)) if path.is_symlink() && !path.exists() => (path, Meta::default()),
                (path, Some(error)) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::from(error).about(path.display()));
                }
                // A link back to a folder above, or a file that has just been moved.
                _ => continue,
            },
        };
        let name = path
            .strip_prefix(root)
            .unwrap_or(&path)
            .iter()
            .map(|part| name_as_text(part.as_encoded_bytes()))
            .join("/");
        files.push(file(name, path, meta));
    }
    Ok(files)
}

pub fn read_from(path: &Path, offset: u64) -> Result<(Box<dyn Read + Send>, Meta)> {
    let mut file = fs::File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let version = meta(&file.metadata()?);
    Ok((Box::new(file), version))
}

pub fn create(path: &Path, bytes: &[u8]) -> Result<bool> {
    let folder = make_parent(path)?;
    match draft(folder, DRAFT, bytes)?.persist_noclobber(path) {
        Ok(_) => Ok(sync_folder(folder).map(|()| true)?),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error.into()),
    }
}

pub fn upload(path: &Path, mut source: impl Read) -> Result<()> {
    let folder = make_parent(path)?;
    let mut file = fs::File::create(path)?;
    io::copy(&mut source, &mut file)?;
    file.sync_all()?;
    Ok(sync_folder(folder)?)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let folder = make_parent(to)?;
    fs::rename(from, to)?;
    Ok(sync_folder(folder)?)
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    if !folder.is_dir() {
        let above = make_parent(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder(above)?;
    }
    Ok(folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
        // Windows and some network file systems cannot, and order their own metadata.
        Err(error)
            if cfg!(windows)
                || matches!(
                    error.kind(),
                    io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
                ) =>
        {
            Ok(())
        }
        synced => synced,
    }
}
