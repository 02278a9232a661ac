//! A model's files in the Hugging Face layout, from a repository or a folder.

use std::fs::File;
use std::hash::Hasher;
use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::hub;
use super::weights::Weights;
use crate::error::{About, Error, Result};

/// The files beside the weights that decide what a model gives.
const SETTINGS: [&str; 6] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
];

pub struct Checkpoint {
    name: String,
    revision: String,
    folder: Option<PathBuf>,
}

impl Checkpoint {
    /// `name` is the absolute path of a folder, or a repository, whose `revision` defaults to `main`.
    pub fn open(name: &str, revision: Option<&str>) -> Result<Self> {
        let folder = Path::new(name).is_absolute().then(|| PathBuf::from(name));
        let mut checkpoint =
            Self { name: name.into(), revision: revision.unwrap_or("main").into(), folder };
        let config = checkpoint.file("config.json")?;
        checkpoint.revision = match checkpoint.folder {
            Some(_) => checkpoint.hash_files()?,
            // The cache keeps a file under its commit, which holds the other files to the same one.
            None => config
                .parent()
                .and_then(Path::file_name)
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
        };
        Ok(checkpoint)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn revision(&self) -> &str {
        &self.revision
    }

    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?
            .ok_or_else(|| Error::invalid(format!("the model {} has no {file}", self.name)))
    }

    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match &self.folder {
            Some(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            None => hub::fetch(&self.name, &self.revision, file),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        self.parse(file, &self.file(file)?)
    }

    pub fn optional_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        self.find(file)?.map(|path| self.parse(file, &path)).transpose()
    }

    fn parse<T: DeserializeOwned>(&self, file: &str, path: &Path) -> Result<T> {
        let bytes = std::fs::read(path).about(path.display())?;
        serde_json::from_slice(&bytes)
            .map_err(|error| Error::invalid(format!("{file} of {}: {error}", self.name)))
    }

    pub fn weights(&self) -> Result<Weights> {
        Weights::open(&self.weight_files()?).about(&self.name)
    }

    fn weight_files(&self) -> Result<Vec<PathBuf>> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: std::collections::BTreeMap<String, String>,
        }
        if let Some(single) = self.find("model.safetensors")? {
            return Ok(vec![single]);
        }
        match self.optional_json::<Index>("model.safetensors.index.json")? {
            Some(index) => {
                index.weight_map.values().unique().map(|shard| self.file(shard)).collect()
            }
            None => Err(Error::invalid(format!(
                "the model {} has no model.safetensors; transformers' save_pretrained writes one from other weights",
                self.name
            ))),
        }
    }

    fn hash_files(&self) -> Result<String> {
        let settings: Vec<_> = SETTINGS.iter().map(|file| self.find(file)).try_collect()?;
        let mut hasher = twox_hash::XxHash3_64::new();
        let mut buffer = vec![0; 1 << 20];
        for path in settings.into_iter().flatten().chain(self.weight_files()?) {
            let mut file = File::open(&path).about(path.display())?;
            while let len @ 1.. = file.read(&mut buffer).about(path.display())? {
                hasher.write(&buffer[..len]);
            }
        }
        Ok(format!("{:016x}", hasher.finish()))
    }
}
