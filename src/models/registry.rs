//! The models that a session uses, each opened once.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::checkpoint::Checkpoint;
use super::device::{Device, Hardware, Lane};
use super::model::{Loadable, Model, Placement};
use super::runtime::{Build, Runtime};
use super::whisper::Whisper;
use super::{
    Codec, Ctc, Lazy, ModelId, Precision, Room, Silero, Speaker, Tokenizer, names, speaker,
};
use crate::error::{Error, Result};
use crate::text::English;
use crate::workers::Workers;

/// Whose table of British and American spellings the English normaliser takes. All of OpenAI's have the same.
const SPELLINGS: (&str, &str) = ("openai/whisper-base", "normalizer.json");

/// A model that `transcribe` can run.
pub enum Recognizer {
    Whisper(Arc<Whisper>),
    Ctc(Arc<Ctc>),
}

/// What an opened model is remembered by.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: TypeId,
    name: String,
    revision: Option<String>,
    precision: Precision,
    variant: usize,
}

pub struct Models {
    device: Device,
    /// Starting NVIDIA's driver takes time, which a query with no model should not pay.
    hardware: Lazy<Hardware>,
    workers: Workers,
    room: Arc<Room>,
    opened: Mutex<HashMap<Key, Arc<dyn Any + Send + Sync>>>,
    tokenizers: Mutex<HashMap<String, Arc<Tokenizer>>>,
    silero: Lazy<Silero>,
    english: Lazy<English>,
}

impl Models {
    /// Cards that `device` names must be usable.
    pub fn new(device: Device, workers: Workers, room: Room) -> Result<Self> {
        let room = Arc::new(room);
        let (hardware, opened, tokenizers, silero, english) = Default::default();
        let models = Self { device, hardware, workers, room, opened, tokenizers, silero, english };
        if matches!(models.device, Device::Cuda(_)) {
            models.hardware()?;
        }
        Ok(models)
    }

    /// Models that fetch and build what a GPU needs, on a machine that has none.
    pub fn for_absent_card(workers: Workers) -> Result<Self> {
        let models = Self::new(Device::Cpu, workers, Room::unlimited())?;
        models.hardware.get_or_load(|| Ok(Hardware::without_its_cards()))?;
        Ok(models)
    }

    fn hardware(&self) -> Result<Arc<Hardware>> {
        self.hardware.get_or_load(|| Hardware::find(&self.device))
    }

    /// The cards that models run on, or `cpu`.
    pub fn device(&self) -> Result<String> {
        let cards = self.hardware()?.cards();
        Ok(if cards.is_empty() { "cpu".into() } else { cards.iter().join(", ") })
    }

    pub fn runtime(&self) -> Result<Arc<Runtime>> {
        Runtime::get(self.hardware()?.build)
    }

    /// A model's small files are fetched when it is opened, and its weights when it is loaded.
    ///
    /// What `name` and a missing `precision` leave open is taken from `pinned`, if the model is there.
    pub fn recognizer(
        &self,
        name: &str,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Arc<Recognizer>> {
        if precision == Some(Precision::Int8) && matches!(self.device, Device::Cuda(_)) {
            return Err(Error::invalid("int8 is for the CPU; CUDA has f16 and f32"));
        }
        self.open(name, precision, 0, pinned, |model| match model.checkpoint.family()?.as_str() {
            "wav2vec2" => Ok(Recognizer::Ctc(Arc::new(Ctc::open(model)?))),
            _ => Ok(Recognizer::Whisper(Arc::new(Whisper::open(model)?))),
        })
    }

    /// Its tokens and the next's vectors are for training on, so both models always run in f32.
    pub fn codec(&self, name: &str, codebooks: usize, pinned: &[ModelId]) -> Result<Arc<Codec>> {
        self.open(name, Some(Precision::F32), codebooks, pinned, |model| {
            Codec::open(model, codebooks)
        })
    }

    pub fn speaker(&self, name: &str, pinned: &[ModelId]) -> Result<Arc<Speaker>> {
        self.open(name, Some(Precision::F32), 0, pinned, Speaker::open)
    }

    /// The model `name`, whatever it is for, with its defaults. It is `None` if only its tokenizer is of use.
    pub fn any(
        &self,
        name: &str,
        precision: Option<Precision>,
    ) -> Result<Option<Arc<dyn Loadable>>> {
        let (full_name, revision) = names::full_name(name)?;
        let checkpoint = Checkpoint::open(&full_name, revision.as_deref())?;
        Ok(Some(match checkpoint.family().as_deref() {
            Ok("whisper" | "wav2vec2") => self.recognizer(name, precision, &[])?.model(),
            Ok("encodec") => self.codec(name, Codec::CODEBOOKS, &[])?,
            _ if checkpoint.onnx().is_some() || checkpoint.find(speaker::WEIGHTS)?.is_some() => {
                self.speaker(name, &[])?
            }
            Err(error) if checkpoint.weight_files().is_ok() => return Err(error.clone()),
            _ => return self.tokenizer(name).map(|_| None),
        }))
    }

    fn open<T: Any + Send + Sync>(
        &self,
        name: &str,
        precision: Option<Precision>,
        variant: usize,
        pinned: &[ModelId],
        open: impl FnOnce(Model) -> Result<T>,
    ) -> Result<Arc<T>> {
        let (name, revision) = names::full_name(name)?;
        // Where a job has a model in several revisions or precisions, its calls name all but the usual one.
        let pins = || pinned.iter().filter(|pin| pin.name == name);
        let revision = pins().map(|pin| pin.revision.clone()).all_equal_value().ok().or(revision);
        let fastest = match self.hardware()?.build {
            Build::Cpu => Precision::Int8,
            Build::Cuda => Precision::F16,
        };
        let usual = pins()
            .map(|pin| pin.precision)
            .min_by_key(|&pin| (pin != fastest, pin == Precision::F32));
        let precision = precision.or(usual).unwrap_or(fastest);

        let key = Key { kind: TypeId::of::<T>(), name, revision, precision, variant };
        let mut opened = self.opened.lock();
        if let Some(found) = opened.get(&key).and_then(|found| Arc::clone(found).downcast().ok()) {
            return Ok(found);
        }
        let checkpoint = Checkpoint::open(&key.name, key.revision.as_deref())?;
        let id =
            ModelId { name: key.name.clone(), revision: checkpoint.revision().into(), precision };
        let exact = Key { revision: Some(id.revision.clone()), ..key.clone() };
        let model = Arc::new(open(Model { id, checkpoint, placement: self.place(precision)? })?);
        opened.extend([key, exact].map(|key| (key, Arc::clone(&model) as _)));
        Ok(model)
    }

    /// Cards have no int8. A job that began in it stays on the CPU, unless it is told to move.
    fn place(&self, mut precision: Precision) -> Result<Placement> {
        let hardware = self.hardware()?;
        let mut lanes = hardware.cards();
        if precision == Precision::Int8 && matches!(self.device, Device::Cuda(_)) {
            tracing::warn!("this job began in int8, which CUDA does not have; it goes on in f16");
            precision = Precision::F16;
        } else if precision == Precision::Int8 || lanes.is_empty() {
            lanes = vec![Lane { card: None, workers: self.workers.clone() }];
        }
        let (workers, room) = (self.workers.clone(), Arc::clone(&self.room));
        Ok(Placement { build: hardware.build, precision, lanes, workers, room })
    }

    pub fn tokenizer(&self, name: &str) -> Result<Arc<Tokenizer>> {
        let mut tokenizers = self.tokenizers.lock();
        if !tokenizers.contains_key(name) {
            let (full_name, revision) = names::full_name(name)?;
            let tokenizer = Tokenizer::open(&Checkpoint::open(&full_name, revision.as_deref())?)?;
            tokenizers.insert(name.into(), Arc::new(tokenizer));
        }
        Ok(Arc::clone(&tokenizers[name]))
    }

    /// It runs on the CPU whatever the device: its state goes from one frame to the next.
    pub fn silero(&self) -> Result<Arc<Silero>> {
        self.silero.get_or_load(|| Silero::load(&*self.runtime()?))
    }

    pub fn english(&self) -> Result<Arc<English>> {
        let (repository, file) = SPELLINGS;
        self.english
            .get_or_load(|| Ok(English::new(Checkpoint::open(repository, None)?.json(file)?)))
    }
}

impl Recognizer {
    pub fn model(&self) -> Arc<dyn Loadable> {
        match self {
            Self::Whisper(whisper) => Arc::clone(whisper) as _,
            Self::Ctc(ctc) => Arc::clone(ctc) as _,
        }
    }
}
