//! What a model's name means.

use std::path::Path;

use crate::error::{About, Error, Result};

/// OpenAI's checkpoints, which go by these names.
const SHORT_NAMES: [&str; 14] = [
    "tiny",
    "tiny.en",
    "base",
    "base.en",
    "small",
    "small.en",
    "medium",
    "medium.en",
    "large",
    "large-v1",
    "large-v2",
    "large-v3",
    "large-v3-turbo",
    "turbo",
];

/// The repository or absolute path that `name` means, and the revision after its `@`.
pub fn full_name(name: &str) -> Result<(String, Option<String>)> {
    let (base, revision) =
        name.split_once('@').map_or((name, None), |(base, revision)| (base, Some(revision.into())));
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if SHORT_NAMES.contains(&base) {
        // `large` is the newest, as in OpenAI's package. The repository of that name is version 1.
        let size = match base {
            "large" => "large-v3",
            "large-v1" => "large",
            "turbo" => "large-v3-turbo",
            size => size,
        };
        Ok((format!("openai/whisper-{size}"), revision))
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
            SHORT_NAMES.join(", ")
        )))
    }
}
