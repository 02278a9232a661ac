//! The models that a session uses, each opened once.

use std::any::{Any, TypeId};
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::checkpoint::Checkpoint;
use super::device::{Device, Hardware, Lane};
use super::model::{Loadable, Model, Placement};
use super::opened::{Key, Opened};
use super::runtime::Runtime;
use super::trial::{self, Probe};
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

pub struct Models {
    device: Device,
    /// Starting NVIDIA's driver takes time, which a query with no model should not pay.
    hardware: Lazy<Hardware>,
    workers: Workers,
    room: Arc<Room>,
    opened: Arc<Opened>,
    /// Held while a model is opened, so that queries that start together share it.
    opening: Mutex<()>,
    silero: Lazy<Silero>,
    english: Lazy<English>,
}

impl Models {
    /// Cards that `device` names must be usable.
    pub fn new(device: Device, workers: Workers, room: Room) -> Result<Self> {
        let room = Arc::new(room);
        let (hardware, opened, opening, silero, english) = Default::default();
        let models = Self { device, hardware, workers, room, opened, opening, silero, english };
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
            Ok("whisper" | "wav2vec2") => self.recognizer(name, precision, &[])?,
            Ok("encodec") => self.codec(name, Codec::CODEBOOKS, &[])?,
            _ if checkpoint.onnx().is_some() || checkpoint.find(speaker::WEIGHTS)?.is_some() => {
                self.speaker(name, &[])?
            }
            Err(error) if checkpoint.weight_files().is_ok() => return Err(error.clone()),
            _ => return self.tokenizer(name).map(|_| None),
        }))
    }

    fn open<T: Any + Probe>(
        &self,
        name: &str,
        precision: Option<Precision>,
        variant: usize,
        pinned: &[ModelId],
        open: impl Fn(Model) -> Result<T>,
    ) -> Result<Arc<T>> {
        let (name, revision) = names::full_name(name)?;
        // Where a job has a model in several revisions or precisions, its calls name all but the usual one.
        let pins = || pinned.iter().filter(|pin| pin.name == name);
        let revision = pins().map(|pin| pin.revision.clone()).all_equal_value().ok().or(revision);
        let fastest = self.hardware()?.fastest();
        let usual = pins()
            .map(|pin| pin.precision)
            .min_by_key(|&pin| (pin != fastest, pin == Precision::F32));

        let key = Key {
            kind: TypeId::of::<T>(),
            name,
            revision,
            precision: precision.or(usual),
            variant,
        };
        let _opening = self.opening.lock();
        if let Some(found) = self.opened.get(&key) {
            return Ok(found);
        }
        let checkpoint = Checkpoint::open(&key.name, key.revision.as_deref())?;
        let id = |precision| ModelId {
            name: key.name.clone(),
            revision: checkpoint.revision().into(),
            precision,
        };
        let open_on = |precision, lanes| {
            open(Model {
                id: id(precision),
                checkpoint: checkpoint.clone(),
                placement: self.place(precision, lanes)?,
            })
        };
        let mut precision = key.precision.unwrap_or(fastest);
        let mut lanes = self.cards_for(precision)?;
        if let Some(why) =
            trial::objection(&id(precision), &lanes, |lanes| open_on(precision, lanes))?
        {
            if self.device != Device::Auto {
                return Err(Error::model(format!("{why}; use --device cpu")));
            }
            tracing::warn!("taking the CPU: {why}");
            (precision, lanes) = (key.precision.unwrap_or(Precision::Int8), Vec::new());
        }
        let model = Arc::new(open_on(precision, lanes)?);
        // A job asks again, and then names what was chosen.
        let revisions = [key.revision.clone(), Some(checkpoint.revision().into())];
        let keys = revisions.into_iter().cartesian_product([key.precision, Some(precision)]);
        let keys = keys.map(|(revision, precision)| Key { revision, precision, ..key.clone() });
        self.opened.add(keys.collect(), checkpoint.stamp, Arc::clone(&model) as _);
        Ok(model)
    }

    /// Cards have no int8. A job that began in it stays on the CPU, unless it is told to move.
    fn cards_for(&self, precision: Precision) -> Result<Vec<Lane>> {
        match (precision, &self.device) {
            (Precision::Int8, Device::Cuda(_)) => {
                tracing::warn!(
                    "this job began in int8, which CUDA does not have; it goes on in f16"
                );
            }
            (Precision::Int8, _) => return Ok(Vec::new()),
            _ => {}
        }
        Ok(self.hardware()?.cards())
    }

    /// On these cards, or without any on the CPU.
    fn place(&self, mut precision: Precision, mut lanes: Vec<Lane>) -> Result<Placement> {
        if lanes.is_empty() {
            lanes.push(Lane { card: None, workers: self.workers.clone() });
        } else if precision == Precision::Int8 {
            precision = Precision::F16;
        }
        let (workers, room) = (self.workers.clone(), Arc::clone(&self.room));
        let (build, others) = (self.hardware()?.build, Arc::downgrade(&self.opened));
        Ok(Placement { build, precision, lanes, workers, room, others })
    }

    pub fn tokenizer(&self, name: &str) -> Result<Arc<Tokenizer>> {
        let (name, revision) = names::full_name(name)?;
        let key =
            Key { kind: TypeId::of::<Tokenizer>(), name, revision, precision: None, variant: 0 };
        if let Some(found) = self.opened.get(&key) {
            return Ok(found);
        }
        let checkpoint = Checkpoint::open(&key.name, key.revision.as_deref())?;
        let tokenizer = Arc::new(Tokenizer::open(&checkpoint)?);
        self.opened.add(vec![key], checkpoint.stamp, Arc::clone(&tokenizer) as _);
        Ok(tokenizer)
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
    fn model(&self) -> &dyn Loadable {
        match self {
            Self::Whisper(whisper) => &**whisper,
            Self::Ctc(ctc) => &**ctc,
        }
    }
}

impl Loadable for Recognizer {
    fn id(&self) -> &ModelId {
        self.model().id()
    }

    fn build(&self) -> Result<PathBuf> {
        self.model().build()
    }

    fn load(&self) -> Result<()> {
        self.model().load()
    }
}
