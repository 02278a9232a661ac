//! Whisper, from a checkpoint to transcripts.
//!
//! A [`Clip`] is cut into windows, which wait in the `queue` for a thread or a card to take them
//! in a `batch`. That drives the `network`, whose `graphs` are built here from the weights.

mod batch;
mod clip;
mod config;
mod decoded;
mod graphs;
mod memory;
mod names;
mod network;
mod options;
mod queue;
mod rules;
mod search;
mod segments;
mod sizing;
mod transcript;
mod vocabulary;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use self::batch::Window;
pub use self::clip::Clip;
use self::config::{Generation, Sizes};
use self::graphs::Blueprint;
pub(super) use self::names::full_name;
use self::network::Network;
pub use self::options::{Options, Strategy, Style, Task, Timestamps};
use self::queue::{Queue, Station};
use self::sizing::Sizing;
pub use self::transcript::{Timed, Transcript};
pub use self::vocabulary::Language;
use self::vocabulary::{Token, Vocabulary};
use super::checkpoint::Checkpoint;
use super::runtime::Runtime;
use super::{Lazy, ModelId, Placement, Precision, home};
use crate::audio::WhisperMel;
use crate::error::{About, Error, ErrorKind, Result};

pub struct Whisper {
    id: ModelId,
    checkpoint: Checkpoint,
    blueprint: Arc<Blueprint>,
    mel: WhisperMel,
    placement: Placement,
    queue: Lazy<Queue>,
}

impl Whisper {
    pub const RATE: u32 = WhisperMel::RATE;

    pub(super) fn open(
        name: &str,
        revision: Option<&str>,
        precision: Precision,
        placement: Placement,
    ) -> Result<Self> {
        let checkpoint = Checkpoint::open(name, revision)?;
        let (sizes, generation) = (Sizes::load(&checkpoint)?, Generation::load(&checkpoint)?);
        Ok(Self {
            id: ModelId { name: name.into(), revision: checkpoint.revision().into(), precision },
            blueprint: Arc::new(Blueprint {
                vocabulary: Vocabulary::load(&checkpoint, &generation, sizes.vocab_size)?,
                aligned: generation.aligned_layers(&sizes),
                precision: placement.precision,
                sizes,
            }),
            mel: WhisperMel::new(sizes.num_mel_bins),
            queue: Lazy::new(),
            checkpoint,
            placement,
        })
    }

    pub fn id(&self) -> &ModelId {
        &self.id
    }

    pub fn language(&self, tag: &str) -> Result<Language> {
        self.blueprint.vocabulary.language(tag)
    }

    /// Refuses a task that the checkpoint does not have.
    pub fn task(&self, task: Task) -> Result<Task> {
        match task == Task::Transcribe || self.blueprint.vocabulary.is_multilingual() {
            true => Ok(task),
            false => Err(Error::invalid(format!(
                "{} knows only English, so it cannot translate",
                self.id.name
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
        let lanes = self.placement.lanes.iter().map(|lane| {
            let room = if lane.card.is_some() { usize::MAX } else { self.placement.batch_memory };
            lane.workers.threads()
                * Sizing::new(&self.blueprint, lane, room)
                    .batch_size(&self.blueprint, &options.style)
        });
        3 * lanes.sum::<usize>()
    }

    /// Fetches the weights and builds the graphs, unless that has been done. Gives their folder.
    pub fn build(&self) -> Result<PathBuf> {
        let (ModelId { name, revision, .. }, precision) = (&self.id, self.blueprint.precision);
        let label = name.rsplit(['/', '\\']).next().unwrap_or(name);
        let entry = format!("graphs/{label}-{revision}-{precision}-v{}", graphs::VERSION);
        home::entry(&entry, |folder| {
            let weights = self.checkpoint.weights()?;
            tracing::info!("building {precision} graphs of {name} (first use only)");
            self.blueprint.build(folder, &weights).about(name)
        })
    }

    /// Builds the graphs and loads them on each device, unless that has been done.
    pub fn load(&self) -> Result<()> {
        self.queue().map(drop)
    }

    fn queue(&self) -> Result<Arc<Queue>> {
        self.queue.get_or_load(|| {
            let (folder, runtime) = (self.build()?, Runtime::get(self.placement.build)?);
            let stations = self.placement.lanes.iter().map(|lane| {
                let (blueprint, runtime) = (Arc::clone(&self.blueprint), Arc::clone(&runtime));
                let network = Network::load(blueprint, runtime, &folder, lane.place()).map_err(|error| match error.kind() {
 ErrorKind::OutOfMemory => Error::new(error.kind(), format_args!("{} does not fit in the free memory of {lane}; take a smaller model", self.id)),
 _ => error.about(lane),
 })?;
                let room = lane.card.as_ref().map(|card| card.free_memory()).transpose()?;
                let sizing =
                    Sizing::new(&self.blueprint, lane, room.unwrap_or(self.placement.batch_memory));
                Ok(Station::new(lane.clone(), network, sizing))
            });
            let queue = Queue::new(stations.collect::<Result<_>>()?);
            tracing::info!("using {} on {}", self.id, self.placement);
            Ok(queue)
        })
    }

    fn window(&self, samples: &[f32], language: Option<Language>, style: &Style) -> Window {
        Window {
            features: self.mel.features(samples, self.blueprint.sizes.frames()).into(),
            ticks: samples.len() / clip::SAMPLES_PER_TICK,
            language,
            style: style.clone(),
        }
    }
}
