//! The Hugging Face Hub: files from it, through the cache that its other clients use, and datasets to it.

mod blob;
mod cache;
mod download;
mod endpoint;
mod repository;

use std::path::PathBuf;

use self::cache::CachedFile;
use self::download::Request;
pub use self::endpoint::{authorization, files_url};
pub use self::repository::DatasetRepository;
use crate::environment::is_on;
use crate::error::{About, Error, ErrorKind, Result};
use crate::home;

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
    let cache = CachedFile { folder: root.join(&name), revision, file };
    if let Some(known) = cache.look_up()? {
        return Ok(known);
    }
    if is_on("HF_HUB_OFFLINE") {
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
