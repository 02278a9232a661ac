//! Files from the Hugging Face Hub, through the cache that its other clients use.

mod blob;
mod download;

use std::fs;
use std::path::{Path, PathBuf};

use http::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use self::download::DOWNLOAD_TARGET;
use self::download::{Found, Request};
use super::home;
use crate::error::{About, Error, ErrorKind, Result};
use crate::files::replace_file;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The URL below which the files of `repository` are at `revision`.
pub fn files_url(repository: &str, revision: &str) -> String {
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let revision = utf8_percent_encode(revision, ESCAPED);
    format!("{}/{repository}/resolve/{revision}", endpoint.trim_end_matches('/'))
}

/// The user's token, from where Hugging Face's own clients take it.
pub fn authorization() -> Result<Option<HeaderValue>> {
    let file =
        variable("HF_TOKEN_PATH").map_or_else(|| hf_hub::hf_home().join("token"), PathBuf::from);
    let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(file).ok()).unwrap_or_default();
    if token.trim().is_empty() {
        return Ok(None);
    }
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::invalid("the Hugging Face token has characters that no token has"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

/// `file` of `repository` at `revision`, or `None` if the repository has no such file.
///
/// A cached file is used without asking the Hub, so a warm start needs no network.
pub fn fetch(repository: &str, revision: &str, file: &str) -> Result<Option<PathBuf>> {
    if [revision, file]
        .iter()
        .any(|path| path.split(['/', '\\']).any(|part| matches!(part, "" | "..")))
    {
        return Err(Error::invalid(format!("{repository} cannot have '{file}' at '{revision}'")));
    }
    let (root, name) =
        (hf_hub::resolve_cache_dir(), format!("models--{}", repository.replace('/', "--")));
    let cache = Cache { folder: root.join(&name), revision, file };
    if let Some(known) = cache.look_up()? {
        return Ok(known);
    }
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
    {
        // `hf download` leaves no note of the files that a repository lacks.
        return match cache.has_weights() && !cache.path().exists() {
            true => Ok(None),
            false => Err(Error::model(format!(
                "{file} of {repository} is not in the Hugging Face cache, and HF_HUB_OFFLINE is set; unset it, or run `earrow setup --model {repository}` with a network"
            ))),
        };
    }

    let _lock = home::lock(&root.join(".locks").join(&name).join("earrow.lock"))?;
    if let Some(known) = cache.look_up()? {
        return Ok(known);
    }
    if cache.path().exists() {
        tracing::warn!("{} is damaged; fetching it again", cache.path().display());
    }
    let request = Request { repository, revision: &cache.commit(), file };
    let found = request.send(&cache.folder.join("blobs")).map_err(|error| match error.kind() {
        ErrorKind::Invalid => error,
        _ => Error::model(format!(
            "cannot fetch {file} of {repository} ({error}); check the network, or run `earrow setup --model {repository}` on a machine that has one and copy its HF_HOME here"
        )),
    })?;
    cache.record(found).about(cache.folder.display())
}

/// One file's place in a repository's folder of the cache.
struct Cache<'a> {
    folder: PathBuf,
    revision: &'a str,
    file: &'a str,
}

impl Cache<'_> {
    /// The commit that the revision was when it was first fetched, or else the revision itself.
    fn commit(&self) -> String {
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

    fn path(&self) -> PathBuf {
        self.snapshot().join(self.file)
    }

    fn note_of_absence(&self) -> PathBuf {
        self.folder.join(".no_exist").join(self.commit()).join(self.file)
    }

    /// The answer, if the cache has it.
    fn look_up(&self) -> Result<Option<Option<PathBuf>>> {
        let path = self.path();
        if path.is_file() {
            let is_intact = blob::is_intact(&path.canonicalize()?).about(path.display())?;
            return Ok(is_intact.then_some(Some(path)));
        }
        Ok(self.note_of_absence().exists().then_some(None))
    }

    /// Clients fetch the weights last or all files together, so such a snapshot is complete.
    fn has_weights(&self) -> bool {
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

    fn record(&self, Found { commit, blob }: Found) -> Result<Option<PathBuf>> {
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

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn link(target: &Path, link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, link);
}
