//! The table of families, and the models that a session takes from it.

use std::sync::Arc;

use super::asr::routing::{Catalog, Router};
use super::asr::{Aligner, DecodeOptions, Recognizer, parakeet, wav2vec2, whisper};
use super::family::{Family, Open};
use super::silero::Silero;
use super::tokenizer::Tokenizer;
use super::{diarizer, dnsmos, encodec, speaker};
use crate::error::{Error, Result};
use crate::nn::{
    Checkpoint, Device, Lazy, Loadable, Loader, ModelId, ModelMemory, ModelRequest, Precision,
};
use crate::pypi::Packaged;
use crate::text::English;
use crate::workers::Workers;

/// Every family of models that users can name.
const FAMILIES: &[Family] = &[
    whisper::FAMILY,
    parakeet::FAMILY,
    wav2vec2::FAMILY,
    encodec::FAMILY,
    diarizer::FAMILY,
    dnsmos::FAMILY,
    speaker::FAMILY,
];

/// The models that users can name whose weights come from a wheel.
const PACKAGED: &[Packaged] = &[speaker::GE2E, dnsmos::WEIGHTS];

/// The repository and file of the English normaliser's British and American spellings. All of
/// OpenAI's repositories have the same table.
const SPELLINGS: (&str, &str) = ("openai/whisper-base", "normalizer.json");

/// The Whisper for the languages that a model lacks: on the CPU, and on a GPU.
const OTHER_MODELS: (&str, &str) = ("openai/whisper-small", "openai/whisper-large-v3-turbo");

/// The model that aligns English by default.
const ENGLISH_ALIGNER: &str = "facebook/wav2vec2-base-960h";

/// The models of one session.
pub struct Models {
    pub loader: Loader,
    silero: Lazy<Silero>,
    english: Lazy<English>,
}

impl Models {
    pub fn new(device: Device, workers: Workers, memory: ModelMemory) -> Result<Self> {
        let short_names = FAMILIES.iter().flat_map(|family| family.short_names).copied().collect();
        let loader = Loader::new(device, workers, memory, short_names, PACKAGED)?;
        Ok(Self { loader, silero: Lazy::new(), english: Lazy::new() })
    }

    /// The speech recogniser `name`, of whichever family.
    pub fn recognizer(
        &self,
        name: &str,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Arc<dyn Recognizer>> {
        if precision == Some(Precision::Int8) && matches!(self.loader.device(), Device::Cuda(_)) {
            return Err(Error::invalid("int8 is for the CPU; CUDA has f16 and f32"));
        }
        self.loader.open(ModelRequest { name, precision, variant: 0, pinned }, |model| {
            let mut names = Vec::new();
            for family in FAMILIES {
                match family.open {
                    Open::Recognizer(open) if (family.includes)(&model.checkpoint)? => {
                        return open(model);
                    }
                    Open::Recognizer(_) => names.push(family.name),
                    Open::Other(_) => {}
                }
            }
            let last = names.pop().unwrap_or_default();
            Err(model.checkpoint.is_not(&format!("a {} or {last}", names.join(", "))))
        })
    }

    /// The recogniser `name`, with whatever other models it needs in order to follow `options`.
    pub fn transcriber(
        self: &Arc<Self>,
        name: &str,
        precision: Option<Precision>,
        pinned: &[ModelId],
        options: &DecodeOptions,
    ) -> Result<Arc<dyn Recognizer>> {
        let main = self.recognizer(name, precision, pinned)?;
        if !main.options().contains(&"other_model") {
            return Ok(main);
        }
        let other = match options.other_model.as_str() {
            name if name.eq_ignore_ascii_case("none") => None,
            name if name.eq_ignore_ascii_case("auto") => Some(self.other_model(main.id(), pinned)?),
            name => Some(name),
        };
        let catalog: Arc<dyn Catalog> = Arc::new(Pinned(Arc::clone(self), pinned.into()));
        Ok(Arc::new(Router::new(main, other, options, &catalog)?))
    }

    /// The Whisper that by default takes the languages that `main` lacks.
    fn other_model(&self, main: &ModelId, pinned: &[ModelId]) -> Result<&'static str> {
        let is_on_cpu = main.precision == Precision::Int8 || self.loader.gpus()?.is_empty();
        let (usual, unusual) =
            if is_on_cpu { OTHER_MODELS } else { (OTHER_MODELS.1, OTHER_MODELS.0) };
        // A job keeps the one that it began with, on whichever device it goes on.
        let is_pinned = |name| pinned.iter().any(|pin| pin.name == name);
        Ok(if is_pinned(unusual) && !is_pinned(usual) { unusual } else { usual })
    }

    /// The recogniser `name` as an aligner, or without a name the default one for each language.
    pub fn aligner(
        self: &Arc<Self>,
        name: Option<&str>,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Aligner> {
        let main = self.recognizer(name.unwrap_or(ENGLISH_ALIGNER), precision, pinned)?;
        let other = self.other_model(main.id(), pinned)?;
        let aligner = Aligner::new(main, self.loader.workers().clone());
        let catalog: Arc<dyn Catalog> = Arc::new(Pinned(Arc::clone(self), pinned.into()));
        Ok(if name.is_some() { aligner } else { aligner.for_english_with(other, &catalog) })
    }

    /// The model `name`, whatever it is for, with its defaults. It is `None` if only its tokenizer is of use.
    pub fn any(
        self: &Arc<Self>,
        name: &str,
        precision: Option<Precision>,
    ) -> Result<Option<Arc<dyn Loadable>>> {
        let checkpoint = self.loader.checkpoint(name)?;
        Ok(Some(match family_of(&checkpoint)?.map(|family| &family.open) {
            Some(Open::Recognizer(_)) => {
                self.transcriber(name, precision, &[], &DecodeOptions::default())?
            }
            Some(Open::Other(open)) => open(&self.loader, name)?,
            None => {
                // Weights without a configuration are a model that lacks a file, not a tokenizer.
                if let Err(missing) = checkpoint.file("config.json")
                    && checkpoint.weight_files().is_ok()
                {
                    return Err(missing);
                }
                return self.tokenizer(name).map(|_| None);
            }
        }))
    }

    pub fn tokenizer(&self, name: &str) -> Result<Arc<Tokenizer>> {
        self.loader.open_files(name, &[], Tokenizer::open)
    }

    /// The voice activity detector. It runs on the CPU whatever the device, because its state goes
    /// from one frame to the next.
    pub fn silero(&self) -> Result<Arc<Silero>> {
        self.silero.get_or_load(|| Silero::load(&*self.loader.runtime()?))
    }

    /// The English text normaliser.
    pub fn english(&self) -> Result<Arc<English>> {
        let (repository, file) = SPELLINGS;
        self.english
            .get_or_load(|| Ok(English::new(Checkpoint::open(repository, None)?.json(file)?)))
    }
}

/// A session's models, for a query that must keep to these revisions.
struct Pinned(Arc<Models>, Vec<ModelId>);

impl Catalog for Pinned {
    fn checkpoint(&self, name: &str) -> Result<Arc<Checkpoint>> {
        self.0.loader.open_files(name, &self.1, |checkpoint| Ok(checkpoint.clone()))
    }

    fn open(&self, id: &ModelId) -> Result<Arc<dyn Recognizer>> {
        self.0.recognizer(&id.name, None, std::slice::from_ref(id))
    }
}

fn family_of(checkpoint: &Checkpoint) -> Result<Option<&'static Family>> {
    for family in FAMILIES {
        if (family.includes)(checkpoint)? {
            return Ok(Some(family));
        }
    }
    Ok(None)
}
