//! A model's files in the Hugging Face layout, from a repository or a folder.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::Hasher;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::hub;
use crate::error::{About, Error, Result};

/// Small files, of which every repository of a model has one.
const ANCHORS: [&str; 3] = ["config.json", "tokenizer_config.json", "hyperparams.yaml"];
/// What transformers calls its weights, in the order in which they are looked for.
const WEIGHTS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
/// The other files that decide what a model gives.
const SETTINGS: [&str; 10] = [
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "spm_char.model",
    "embedding_model.ckpt",
];

#[derive(Clone)]
pub struct Checkpoint {
    name: String,
    revision: String,
    /// A folder, or one `.onnx` file.
    path: Option<PathBuf>,
    pub stamp: Stamp,
}

/// The sizes and times that a local model's files had when it was opened.
#[derive(Clone)]
pub struct Stamp {
    path: Option<PathBuf>,
    files: Vec<(PathBuf, u64, Option<SystemTime>)>,
}

impl Stamp {
    fn take(path: Option<PathBuf>) -> Self {
        // A graph's weights may be in files beside it that are named after it.
        let graph = path.as_deref().filter(|path| path.is_file());
        let stem = graph.and_then(Path::file_stem).unwrap_or_default().as_encoded_bytes();
        let is_read = |name: &OsStr| match graph {
            Some(_) => {
                name.as_encoded_bytes().starts_with(stem)
                    && [".onnx", "data", "weights"]
                        .iter()
                        .any(|mark| name.to_string_lossy().contains(mark))
            }
            None => {
                SETTINGS.iter().any(|file| name == *file)
                    || ["model", "pytorch_model"]
                        .iter()
                        .any(|start| name.to_string_lossy().starts_with(start))
            }
        };
        let folder = graph.and_then(Path::parent).or(path.as_deref());
        let listed = folder.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        let files = listed.filter(|file| is_read(&file.file_name())).filter_map(|file| {
            let found = file.path().metadata().ok()?;
            Some((file.path(), found.len(), found.modified().ok()))
        });
        Self { files: files.sorted().collect(), path }
    }

    pub fn is_current(&self) -> bool {
        Self::take(self.path.clone()).files == self.files
    }
}

impl Checkpoint {
    /// `name` is an absolute path, or a repository, whose `revision` defaults to `main`.
    pub fn open(name: &str, revision: Option<&str>) -> Result<Self> {
        let path = Path::new(name).is_absolute().then(|| PathBuf::from(name));
        let (revision, stamp) = (revision.unwrap_or("main").into(), Stamp::take(path.clone()));
        let mut checkpoint = Self { name: name.into(), revision, path, stamp };
        checkpoint.revision = match checkpoint.path {
            Some(_) => checkpoint.hash_files()?,
            None => checkpoint.commit()?,
        };
        Ok(checkpoint)
    }

    /// The cache keeps a file under its commit, which holds the other files to the same one.
    fn commit(&self) -> Result<String> {
        let anchor = ANCHORS.iter().find_map(|file| self.find(file).transpose());
        let anchor = anchor.unwrap_or_else(|| Err(self.lacks(ANCHORS[0])))?;
        Ok(anchor.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn revision(&self) -> &str {
        &self.revision
    }

    /// Weights are read long after the model is opened, and must still be those of its revision.
    pub fn check_unchanged(&self) -> Result<()> {
        match self.stamp.is_current() {
            true => Ok(()),
            false => {
                Err(Error::model(format!("{} changed while it was in use; try again", self.name)))
            }
        }
    }

    /// The file, if the model is a ready graph.
    pub fn onnx(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| path.is_file())
    }

    /// The `model_type` in `config.json`.
    pub fn family(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Config {
            model_type: Option<String>,
        }
        Ok(self.json::<Config>("config.json")?.model_type.unwrap_or_else(|| "not given".into()))
    }

    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.lacks(file))
    }

    fn lacks(&self, file: &str) -> Error {
        Error::invalid(format!("the model {} has no {file}", self.name))
    }

    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match &self.path {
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

    /// The weights that transformers saved, in one file or in shards.
    pub fn weight_files(&self) -> Result<Vec<PathBuf>> {
        self.find_weights()?.ok_or_else(|| self.lacks(&WEIGHTS.join(" or ")))
    }

    fn find_weights(&self) -> Result<Option<Vec<PathBuf>>> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: std::collections::BTreeMap<String, String>,
        }
        for name in WEIGHTS {
            if let Some(single) = self.find(name)? {
                return Ok(Some(vec![single]));
            }
            if let Some(index) = self.optional_json::<Index>(&format!("{name}.index.json"))? {
                return index
                    .weight_map
                    .values()
                    .unique()
                    .map(|shard| self.file(shard).map(Some))
                    .collect();
            }
        }
        Ok(None)
    }

    fn hash_files(&self) -> Result<String> {
        let mut paths: Vec<_> =
            SETTINGS.iter().filter_map(|file| self.find(file).transpose()).try_collect()?;
        paths.extend(
            self.find_weights()?.into_iter().flatten().chain(self.onnx().map(PathBuf::from)),
        );
        let (mut hasher, mut buffer) = (twox_hash::XxHash3_64::new(), vec![0; 1 << 20]);
        for path in paths {
            let mut file = File::open(&path).about(path.display())?;
            while let len @ 1.. = file.read(&mut buffer).about(path.display())? {
                hasher.write(&buffer[..len]);
            }
        }
        Ok(format!("{:016x}", hasher.finish()))
    }
}
