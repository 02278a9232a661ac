//! A model's files in the Hugging Face layout, from a repository or a folder; or its one file.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::Hasher;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::id::{ModelId, Precision};
use crate::error::{About, Error, Result};
use crate::hub;
use crate::pypi::Packaged;

/// Small files, of which every repository of a model has one.
const ANCHORS: [&str; 3] = ["config.json", "tokenizer_config.json", "hyperparams.yaml"];
/// What transformers calls its weights, in the order in which they are looked for.
const WEIGHTS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
/// How the names of the files with one language's weights start, as MMS has them.
const ADAPTER: &str = "adapter.";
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

/// A model's files at one revision.
#[derive(Clone)]
pub struct Checkpoint {
    name: String,
    revision: String,
    /// The folder, or the one `.onnx` file, of a local model.
    path: Option<PathBuf>,
    /// What a local model's files were like when it was opened.
    stamps: Vec<FileStamp>,
    /// The `.onnx` file, if the name is that of one in a repository.
    fetched_graph: Option<PathBuf>,
    packaged: Option<&'static Packaged>,
}

/// A file's path, size and time of last change.
type FileStamp = (PathBuf, u64, Option<SystemTime>);

/// The stamps of the files that the local model at `path` is read from.
fn stamps(path: Option<&Path>) -> Vec<FileStamp> {
    // A graph's weights may be in files beside it that are named after it.
    let graph = path.filter(|path| path.is_file());
    let stem = graph.and_then(Path::file_stem).map(OsStr::to_string_lossy);
    let is_read = |name: &str| match &stem {
        Some(stem) => {
            name.starts_with(&**stem)
                && [".onnx", "data", "weights"].iter().any(|mark| name.contains(mark))
        }
        None => {
            SETTINGS.contains(&name)
                || name.starts_with("model")
                || name.starts_with("pytorch_model")
                || name.starts_with(ADAPTER)
        }
    };
    let folder = graph.and_then(Path::parent).or(path);
    let listed = folder.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let files =
        listed.filter(|file| is_read(&file.file_name().to_string_lossy())).filter_map(|file| {
            let found = file.path().metadata().ok()?;
            Some((file.path(), found.len(), found.modified().ok()))
        });
    files.sorted().collect()
}

impl Checkpoint {
    /// Opens a checkpoint. `name` is an absolute path, a repository or an `.onnx` file in one, whose `revision` defaults to `main`.
    pub fn open(name: &str, revision: Option<&str>) -> Result<Self> {
        let path = Path::new(name).is_absolute().then(|| PathBuf::from(name));
        let (revision, stamps) = (revision.unwrap_or("main").into(), stamps(path.as_deref()));
        let mut checkpoint =
            Self { name: name.into(), revision, path, stamps, fetched_graph: None, packaged: None };
        checkpoint.revision = match checkpoint.path {
            Some(_) => checkpoint.hash_files()?,
            None => checkpoint.commit()?,
        };
        Ok(checkpoint)
    }

    /// The checkpoint whose one file is in a wheel.
    pub fn packaged(weights: &'static Packaged) -> Self {
        let (name, revision, packaged) =
            (weights.name.into(), weights.version.into(), Some(weights));
        Self { name, revision, path: None, stamps: Vec::new(), fetched_graph: None, packaged }
    }

    /// The commit of a repository's revision, which the cache names a fetched file's folder after.
    fn commit(&mut self) -> Result<String> {
        let graph = self.repository().1;
        let anchors = graph.as_ref().map_or(&ANCHORS[..], std::slice::from_ref);
        let anchor = anchors.iter().find_map(|file| self.find(file).transpose());
        let anchor = anchor.unwrap_or_else(|| Err(self.lacks(anchors[0])))?;
        let folder = anchor.ancestors().nth(anchors[0].split('/').count());
        let commit = folder.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into();
        self.fetched_graph = graph.is_some().then_some(anchor);
        Ok(commit)
    }

    /// The repository in the name, and the path of a file that may follow it.
    fn repository(&self) -> (&str, Option<&str>) {
        match self.name.match_indices('/').nth(1) {
            Some((at, _)) => (&self.name[..at], Some(&self.name[at + 1..])),
            None => (&self.name, None),
        }
    }

    /// Whether the model is on this machine's disk, and not in a repository or a wheel.
    pub fn is_local(&self) -> bool {
        self.path.is_some()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What identifies this checkpoint when it runs in `precision`.
    pub fn id(&self, precision: Precision) -> ModelId {
        ModelId { name: self.name.clone(), revision: self.revision.clone(), precision }
    }

    /// Whether the files are still what they were when the checkpoint was opened.
    pub fn is_current(&self) -> bool {
        stamps(self.path.as_deref()) == self.stamps
    }

    /// Refuses files that have changed. Weights are read long after a checkpoint is opened, and
    /// must still be those of its revision.
    pub fn check_unchanged(&self) -> Result<()> {
        match self.is_current() {
            true => Ok(()),
            false => {
                Err(Error::model(format!("{} changed while it was in use; try again", self.name)))
            }
        }
    }

    /// The file, if the model is a ready graph.
    pub fn onnx(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| path.is_file()).or(self.fetched_graph.as_deref())
    }

    /// Whether there is a `config.json` with this `model_type`.
    pub fn has_model_type(&self, model_type: &str) -> Result<bool> {
        Ok(self.find("config.json")?.is_some() && self.model_type()? == model_type)
    }

    /// The refusal of this checkpoint where one of another family is `wanted`, as in "an EnCodec".
    pub fn is_not(&self, wanted: &str) -> Error {
        self.model_type().map_or_else(
            |unreadable| unreadable,
            |found| {
                Error::invalid(format!(
                    "{} is not {wanted} checkpoint: its model_type is {found}",
                    self.name
                ))
            },
        )
    }

    fn model_type(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Config {
            model_type: Option<String>,
        }
        Ok(self.json::<Config>("config.json")?.model_type.unwrap_or_else(|| "not given".into()))
    }

    /// The path of `file`, which the model must have. It is fetched if need be.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.lacks(file))
    }

    fn lacks(&self, file: &str) -> Error {
        Error::invalid(format!("the model {} has no {file}", self.name))
    }

    /// The path of `file`, if the model has it. It is fetched if need be.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match (&self.path, self.packaged) {
            (Some(folder), _) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            (_, Some(weights)) => (file == weights.member).then(|| weights.fetch()).transpose(),
            _ => hub::fetch(self.repository().0, &self.revision, file),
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

    /// The weights that replace some of [`Self::weight_files`] for one `language`.
    pub fn adapter_file(&self, language: &str) -> Result<PathBuf> {
        let safe = self.find(&format!("{ADAPTER}{language}.safetensors"))?;
        safe.map_or_else(|| self.file(&format!("{ADAPTER}{language}.bin")), Ok)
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
        let is_adapter = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(ADAPTER))
        };
        paths.extend(
            stamps(self.path.as_deref()).into_iter().map(|(path, ..)| path).filter(is_adapter),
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
