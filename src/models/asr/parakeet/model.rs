//! A Parakeet checkpoint that has been opened, and its graphs on their devices.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::config::{Config, Head};
use super::decode;
use super::graphs;
use super::runner::{Batching, Clip, ClipRunner, Heard};
use super::vocabulary::Vocabulary;
use crate::align::Alphabet;
use crate::audio::NemoMel;
use crate::error::Result;
use crate::models::asr::TranscribeRequest;
use crate::models::asr::words::Word;
use crate::nn::runtime::Runtime;
use crate::nn::{BatchCost, Batcher, Checkpoint, Lazy, Loadable, ModelId, PlacedModel, Priority};

pub struct Parakeet {
    pub model: PlacedModel,
    pub vocabulary: Arc<Vocabulary>,
    pub config: Arc<Config>,
    mel: NemoMel,
    batching: Batching,
    batcher: Lazy<Batcher<ClipRunner>>,
}

impl Parakeet {
    pub fn open(model: PlacedModel) -> Result<Self> {
        let config = Config::load(&model.checkpoint)?;
        let blank = match &config.head {
            Head::Ctc { blank } => *blank,
            Head::Tdt(tdt) => tdt.blank_token_id,
        };
        Ok(Self {
            vocabulary: Arc::new(Vocabulary::load(&model.checkpoint, config.vocab_size, blank)?),
            mel: NemoMel::new(config.encoder.num_mel_bins),
            batching: Batching::new(model.arithmetic, model.devices[0].provider()),
            config: Arc::new(config),
            batcher: Lazy::new(),
            model,
        })
    }

    /// The cost of a batch of the longest clips.
    fn cost(&self) -> BatchCost {
        self.batching.cost(&self.config, self.config.encoder.max_frames())
    }

    /// How many clips keep the model's devices busy.
    pub fn pieces_under_way(&self, batch_size: Option<usize>) -> usize {
        self.model.inputs_under_way(batch_size, |_| self.cost())
    }

    /// The queue for clips. The first call builds and loads the graphs.
    fn batcher(&self) -> Result<Arc<Batcher<ClipRunner>>> {
        self.batcher.get_or_load(|| {
            let (folder, runtime, cost) =
                (self.build()?, Runtime::get(self.model.build)?, self.cost());
            self.model.batcher(&folder, cost.bytes(1)..=cost.bytes(cost.best_size), |device| {
                let config = Arc::clone(&self.config);
                ClipRunner::load(
                    config,
                    self.model.arithmetic,
                    &runtime,
                    &folder,
                    device.provider(),
                )
            })
        })
    }

    /// The words in `span` of the request's samples, which is at most 30 s. It is `None` if there is no speech.
    pub async fn decode(
        self: &Arc<Self>,
        request: &TranscribeRequest,
        span: Range<usize>,
        priority: Priority,
    ) -> Result<Option<Vec<Word>>> {
        let emissions = match self.hear(request, span.clone(), priority).await? {
            None => return Ok(None),
            Some(Heard::Tokens(emissions)) => emissions,
            Some(Heard::Frames(frames)) => {
                decode::ctc(&frames.best().collect::<Vec<_>>(), self.vocabulary.blank())
            }
        };
        Ok(Some(self.vocabulary.words(&emissions, self.config.encoder.hop(), span)))
    }

    /// Like [`Self::decode`], but gives what the model's head does.
    pub async fn hear(
        self: &Arc<Self>,
        request: &TranscribeRequest,
        span: Range<usize>,
        priority: Priority,
    ) -> Result<Option<Heard>> {
        let (parakeet, batcher) = (Arc::clone(self), self.batcher()?);
        let TranscribeRequest { samples, vad, batch_size, .. } = request.clone();
        // It is queued from the worker, where a batch that is filling up finds it at once.
        let queued = self.model.workers.run(move || {
            let samples = samples.read(span)?;
            if samples.len() < 2 * NemoMel::HOP
                || !vad.map_or(Ok(true), |vad| vad.has_speech(&samples))?
            {
                return Ok(None);
            }
            let clip =
                Clip::new(&parakeet.config, parakeet.batching, parakeet.mel.features(&samples));
            Ok(Some(batcher.submit(clip, batch_size, priority)))
        });
        let Some(heard) = queued.await? else { return Ok(None) };
        heard.await.map(Some)
    }
}

impl Loadable for Parakeet {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        self.model.cached_graphs("", Checkpoint::weight_files, |folder, weights| {
            graphs::build(&self.config, self.model.arithmetic, folder, weights)
        })
    }

    fn load(&self) -> Result<()> {
        self.batcher().map(drop)
    }
}
