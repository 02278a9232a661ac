//! The cache that all of Hugging Face's clients share.
//!
//! `hf-hub` can look a file up in it, but keeps its paths private and writes to it only from its own
//! downloads, which cannot be used (see [`super::download`]). Nor does it check a cached file.

use std::fs;
use std::path::{Path, PathBuf};

use super::blob;
use super::download::Found;
use super::endpoint::is_commit;
use crate::error::{About, Result};
use crate::files::replace_file;

/// One file's place in a repository's folder of the cache.
pub struct CachedFile<'a> {
    pub folder: PathBuf,
    pub revision: &'a str,
    pub file: &'a str,
}

impl CachedFile<'_> {
    /// The commit that the revision was when it was first fetched, or else the revision itself.
    pub fn commit(&self) -> String {
        let commit = fs::read_to_string(self.folder.join("refs").join(self.revision));
        commit
            .as_deref()
            .map(str::trim)
            .ok()
            .filter(|commit| is_commit(commit))
            .unwrap_or(self.revision)
            .into()
    }

    fn snapshot(&self) -> PathBuf {
        self.folder.join("snapshots").join(self.commit())
    }

    pub fn path(&self) -> PathBuf {
        self.snapshot().join(self.file)
    }

    fn note_of_absence(&self) -> PathBuf {
        self.folder.join(".no_exist").join(self.commit()).join(self.file)
    }

    /// What the cache knows: `Some(Some(path))` of an intact file, or `Some(None)` if the repository
    /// has no such file.
    pub fn look_up(&self) -> Result<Option<Option<PathBuf>>> {
        let path = self.path();
        if path.is_file() {
            let is_intact = blob::is_intact(&path.canonicalize()?).about(path.display())?;
            return Ok(is_intact.then_some(Some(path)));
        }
        Ok(self.note_of_absence().exists().then_some(None))
    }

    /// Whether the snapshot has weights. Clients fetch those last or all files together, so such a
    /// snapshot is complete.
    pub fn has_weights(&self) -> bool {
        let is_weights = |path: &Path| {
            path.extension().is_some_and(|suffix| {
                ["safetensors", "bin", "ckpt"].iter().any(|known| suffix == *known)
            })
        };
        fs::read_dir(self.snapshot())
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| is_weights(&file.path()))
    }

    /// Notes what the Hub said of the file, and gives its path if it has one.
    pub fn record(&self, Found { commit, blob }: Found) -> Result<Option<PathBuf>> {
        if let Some(commit) = commit.filter(|commit| *commit != self.commit()) {
            replace_file(&self.folder.join("refs").join(self.revision), commit.as_bytes())?;
        }
        let Some(blob) = blob else {
            if is_commit(&self.commit()) {
                replace_file(&self.note_of_absence(), b"")?;
            }
            return Ok(None);
        };
        let path = self.path();
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let _ = fs::remove_file(&path);
        let blobs = Path::new(&"../".repeat(1 + self.file.split('/').count())).join("blobs");
        // Where there are no symbolic links, the other clients keep the file itself in the snapshot.
        link(&blobs.join(blob.file_name().unwrap_or_default()), &path)
            .or_else(|_| fs::rename(&blob, &path))?;
        Ok(Some(path))
    }
}

fn link(target: &Path, link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, link);
}
