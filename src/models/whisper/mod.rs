//! Whisper, from a checkpoint to transcripts.
//!
//! A [`Clip`] is cut into windows, which wait in the `queue` for a thread or a card to take them
//! in a `batch`. That drives the `network`, whose `graphs` are built here from the weights.

mod batch;
mod clip;
mod config;
mod decoded;
mod graphs;
mod join;
mod languages;
mod memory;
mod network;
mod options;
mod queue;
mod rules;
mod search;
mod segments;
mod sizing;
mod spelling;
mod vocabulary;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use self::batch::Window;
pub use self::clip::Clip;
use self::config::{Generation, Sizes};
use self::graphs::Blueprint;
use self::network::Network;
pub use self::options::{Options, Strategy, Style, Task, Timestamps};
use self::queue::{Queue, Station};
use self::sizing::Sizing;
use self::vocabulary::{Language, Token, Vocabulary};
use super::checkpoint::Checkpoint;
use super::device::Lane;
use super::model::{Loadable, Model};
use super::runtime::{Runtime, kernels};
use super::{Lazy, ModelId, Precision};
use crate::audio::WhisperMel;
use crate::error::{About, Error, Result};

pub struct Whisper {
    model: Model,
    blueprint: Arc<Blueprint>,
    mel: WhisperMel,
    /// The one that a fine-tuned checkpoint says it is for.
    own_language: Option<Language>,
    queue: Lazy<Queue>,
}

impl Whisper {
    pub const RATE: u32 = WhisperMel::RATE;

    pub(super) fn open(model: Model) -> Result<Self> {
        model.expect_family("whisper", "a Whisper or wav2vec2")?;
        let checkpoint = &model.checkpoint;
        let (sizes, generation) = (Sizes::load(checkpoint)?, Generation::load(checkpoint)?);
        let vocabulary = Vocabulary::load(checkpoint, &generation, sizes.vocab_size)?;
        let own_language = generation.language.as_ref().and_then(|name| name.as_str());
        let own_language = own_language
            .filter(|_| vocabulary.is_multilingual())
            .map(|name| vocabulary.language(name))
            .transpose();
        Ok(Self {
            own_language: own_language
                .about(format_args!("generation_config.json of {}", model.id.name))?,
            blueprint: Arc::new(Blueprint {
                vocabulary,
                aligned: generation.aligned_layers(&sizes),
                precision: model.placement.precision,
                is_packed: model.placement.precision == Precision::Int8 && kernels()?.is_some(),
                sizes,
            }),
            mel: WhisperMel::new(sizes.num_mel_bins),
            queue: Lazy::new(),
            model,
        })
    }

    /// The language to decode in, given its code or name or neither. `None` has it detected.
    pub fn language(&self, tag: Option<&str>) -> Result<Option<Language>> {
        let given = tag.map(|tag| self.blueprint.vocabulary.language(tag)).transpose()?;
        Ok(given.or_else(|| self.own_language.clone()))
    }

    /// Refuses a task that the checkpoint does not have.
    pub fn task(&self, task: Task) -> Result<Task> {
        match task == Task::Transcribe || self.blueprint.vocabulary.is_multilingual() {
            true => Ok(task),
            false => Err(Error::invalid(format!(
                "{} knows only English, so it cannot translate",
                self.model.id.name
            ))),
        }
    }

    pub fn prompt(&self, text: &str) -> Result<Arc<[Token]>> {
        let (tokens, most) =
            (self.blueprint.vocabulary.prompt(text)?, self.blueprint.sizes.max_tokens());
        match tokens.len() <= most {
            true => Ok(tokens.into()),
            false => Err(Error::invalid(format!(
                "the prompt has {} tokens, and the model takes {}",
                tokens.len() - 1,
                most - 1
            ))),
        }
    }

    /// Clips leave in order, so for each thread one batch is under way, one is done and one is ready.
    pub fn clips_under_way(&self, options: &Options) -> usize {
        let lanes = self.model.placement.lanes.iter().map(|lane| {
            lane.workers.threads()
                * self.sizing(lane, usize::MAX).batch_size(&self.blueprint, &options.style)
        });
        3 * lanes.sum::<usize>()
    }

    fn sizing(&self, lane: &Lane, free: usize) -> Sizing {
        Sizing::new(&self.blueprint, lane, &self.model.placement.room, free)
    }

    fn queue(&self) -> Result<Arc<Queue>> {
        self.queue.get_or_load(|| {
            let (folder, placement) = (self.build()?, &self.model.placement);
            let runtime = Runtime::get(placement.build)?;
            let [least, most] = self.sizing(&placement.lanes[0], 0).needs(&self.blueprint);
            let lease = self.model.admit(&folder, least, most)?;
            let stations = self.model.on_each_lane(|lane| {
                let (blueprint, runtime) = (Arc::clone(&self.blueprint), Arc::clone(&runtime));
                let network = Network::load(blueprint, runtime, &folder, lane.place())?;
                let free = lane.card.as_ref().map_or(Ok(0), |card| card.free_memory())?;
                Ok(Station::new(lane.clone(), network, self.sizing(lane, free)))
            });
            Ok(Queue::new(stations?, lease))
        })
    }

    fn window(&self, samples: &[f32], language: Option<Language>, style: &Style) -> Window {
        Window {
            features: self.mel.features(samples, 2 * style.positions(&self.blueprint.sizes)).into(),
            ticks: samples.len() / clip::SAMPLES_PER_TICK,
            language,
            style: style.clone(),
        }
    }
}

impl Loadable for Whisper {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        let variant = if self.blueprint.is_packed { "-packed" } else { "" };
        self.model.graphs(variant, Checkpoint::weight_files, |folder, weights| {
            self.blueprint.build(folder, weights)
        })
    }

    fn load(&self) -> Result<()> {
        self.queue().map(drop)
    }
}
