//! Whisper, from a checkpoint to transcripts.

mod graphs;
mod greedy;
mod network;
mod queue;
mod transcript;
mod vocabulary;

use std::future::Future;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use self::graphs::Sizes;
use self::network::Network;
use self::queue::Queue;
pub use self::transcript::Transcript;
pub use self::vocabulary::Language;
use self::vocabulary::Vocabulary;
use super::checkpoint::Checkpoint;
use super::{Lazy, ModelId, Precision, home};
use crate::audio::WhisperMel;
use crate::error::{About, Error, Result};
use crate::segments::split_at_quietest;
use crate::workers::Workers;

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

/// The repository or absolute folder that `name` means, and the revision after its `@`.
pub(super) fn full_name(name: &str) -> Result<(String, Option<String>)> {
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
    } else if Path::new(name).is_dir() {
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

/// The log-mel features of a clip, window by window.
pub struct Features {
    windows: Vec<Vec<f32>>,
    /// Given no sound at all, Whisper still says "you".
    is_blank: bool,
}

pub struct Whisper {
    id: ModelId,
    checkpoint: Checkpoint,
    sizes: Sizes,
    vocabulary: Arc<Vocabulary>,
    mel: WhisperMel,
    queue: Lazy<Queue>,
}

impl Whisper {
    pub const RATE: u32 = WhisperMel::RATE;

    pub(super) fn open(name: &str, revision: Option<&str>, precision: Precision) -> Result<Self> {
        #[derive(Deserialize)]
        struct Family {
            model_type: Option<String>,
        }
        let checkpoint = Checkpoint::open(name, revision)?;
        let family = checkpoint.json::<Family>("config.json")?.model_type;
        if family.as_deref() != Some("whisper") {
            let family = family.as_deref().unwrap_or("not given");
            return Err(Error::invalid(format!(
                "{name} is not a Whisper checkpoint: its model_type is {family}"
            )));
        }
        let sizes: Sizes = checkpoint.json("config.json")?;
        Ok(Self {
            id: ModelId { name: name.into(), revision: checkpoint.revision().into(), precision },
            vocabulary: Arc::new(Vocabulary::load(&checkpoint, sizes.vocab_size)?),
            mel: WhisperMel::new(sizes.num_mel_bins),
            queue: Lazy::new(),
            checkpoint,
            sizes,
        })
    }

    pub fn id(&self) -> &ModelId {
        &self.id
    }

    pub fn language(&self, code: &str) -> Result<Language> {
        self.vocabulary.language(code)
    }

    /// The largest useful batch whose attention caches fit in `bytes`.
    pub fn batch_size(&self, bytes: usize) -> usize {
        // Past this, reading each row's cache dwarfs reading the weights that rows share.
        const ENOUGH: usize = 8;
        (bytes / self.sizes.bytes_per_row()).clamp(1, ENOUGH)
    }

    /// Fetches the weights, builds the graphs and loads them, unless that has been done.
    pub fn load(&self) -> Result<()> {
        self.queue().map(drop)
    }

    fn queue(&self) -> Result<Arc<Queue>> {
        self.queue.get_or_load(|| {
            let ModelId { name, revision, precision } = &self.id;
            let label = name.rsplit(['/', '\\']).next().unwrap_or(name);
            let entry = format!("graphs/{label}-{revision}-{precision}-v{}", graphs::VERSION);
            let folder = home::entry(&entry, |folder| {
                let weights = self.checkpoint.weights()?;
                tracing::info!("building {precision} graphs of {name} (first use only)");
                graphs::build(folder, &self.sizes, &weights, *precision).about(name)
            })?;
            let network = Network::load(&folder, self.sizes)?;
            Ok(Queue::new(
                network,
                Arc::clone(&self.vocabulary),
                self.sizes.max_target_positions / 2,
            ))
        })
    }

    /// The features of `samples` at [`Self::RATE`]. A clip longer than a window is cut where it is quietest.
    pub fn features(&self, samples: &[f32]) -> Features {
        const TENTH: usize = Whisper::RATE as usize / 10;
        let frames = self.sizes.frames();
        let window = frames * WhisperMel::HOP;
        let is_blank = samples.iter().all(|&sample| sample == 0.0);
        if samples.len() <= window {
            return Features { windows: vec![self.mel.features(samples, frames)], is_blank };
        }
        let energy: Vec<f32> =
            samples.chunks(TENTH).map(|frame| frame.iter().map(|x| x * x).sum()).collect();
        // Whisper tends to drop the last words of a full window, so these leave it some room.
        let pieces = split_at_quietest(0..samples.len(), window * 28 / 30, &energy, TENTH);
        Features {
            windows: pieces
                .into_iter()
                .map(|piece| self.mel.features(&samples[piece], frames))
                .collect(),
            is_blank,
        }
    }

    /// Transcribes a clip, in batches with whatever else is waiting.
    pub fn transcribe(
        &self,
        features: Features,
        language: Option<&Language>,
        workers: &Workers,
        batch_size: usize,
    ) -> Result<impl Future<Output = Result<Transcript>> + use<>> {
        let queue = self.queue()?;
        let windows = features
            .windows
            .into_iter()
            .map(|window| queue.submit(window, language.cloned(), workers, batch_size));
        let windows = futures::future::try_join_all(windows);
        let vocabulary = Arc::clone(&self.vocabulary);
        Ok(async move { Transcript::join(&windows.await?, features.is_blank, &vocabulary) })
    }
}
