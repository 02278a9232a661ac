//! What a model's name means.

use std::path::Path;

use itertools::Itertools;

use crate::error::{About, Error, Result};

/// A name that users may type, and the repository that it stands for.
pub type ShortName = (&'static str, &'static str);

/// The repository, `.onnx` file in one, or absolute path that `name` means, and the revision after its `@`.
pub fn full_name(name: &str, short_names: &[ShortName]) -> Result<(String, Option<String>)> {
    let (base, revision) =
        name.split_once('@').map_or((name, None), |(base, revision)| (base, Some(revision.into())));
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    // A mistyped path is not sent to the Hub, if its first folder is there.
    let is_graph_in_repository = base.ends_with(".onnx")
        && base.split('/').all(is_word)
        && base.split('/').count() > 2
        && !base.split('/').next().is_some_and(|owner| Path::new(owner).exists());
    if let Some(&(_, repository)) = short_names.iter().find(|(short, _)| *short == base) {
        Ok((repository.into(), revision))
    } else if is_graph_in_repository {
        Ok((base.into(), revision))
    } else if Path::new(name).is_dir() || name.ends_with(".onnx") {
        Ok((Path::new(name).canonicalize().about(name)?.to_string_lossy().into(), None))
    } else if base
        .split_once('/')
        .is_some_and(|(owner, repository)| is_word(owner) && is_word(repository))
    {
        Ok((base.into(), revision))
    } else {
        Err(Error::invalid(format!(
            "unknown model '{name}'; give a folder, a Hugging Face repository, or one of {}",
            short_names.iter().map(|(short, _)| short).join(", ")
        )))
    }
}
