//! A Whisper checkpoint that has been opened: what it can decode, and its graphs on their devices.

use std::path::PathBuf;
use std::sync::Arc;

use super::config::{Dimensions, Generation};
use super::graphs::{self, GraphConfig};
use super::network::Network;
use super::positions::Positions;
use super::runner::{self, WindowRunner};
use super::settings::{DecoderSettings, Strategy, Window};
use super::vocabulary::{Language, SAMPLES_PER_TICK, Vocabulary};
use crate::audio::WhisperMel;
use crate::error::{About, Error, Result};
use crate::models::asr::{DecodeOptions, EncoderWindow, Task};
use crate::nn::runtime::Runtime;
use crate::nn::{Batcher, Checkpoint, Lazy, Loadable, ModelId, PlacedModel};

/// The layers of whisper-tiny's encoder. With its padding thinned, so small a model now and then stops in the middle of a clip.
const TINY_LAYERS: usize = 4;

pub struct Whisper {
    pub model: PlacedModel,
    pub config: Arc<GraphConfig>,
    mel: WhisperMel,
    /// The language that a fine-tuned checkpoint says it is for.
    own_language: Option<Language>,
    batcher: Lazy<Batcher<WindowRunner>>,
}

impl Whisper {
    pub fn open(model: PlacedModel) -> Result<Self> {
        let checkpoint = &model.checkpoint;
        let (dims, generation) = (Dimensions::load(checkpoint)?, Generation::load(checkpoint)?);
        let vocabulary = Vocabulary::load(checkpoint, &generation, dims.vocab_size)?;
        let own_language = generation.language.as_ref().and_then(|name| name.as_str());
        let own_language = own_language
            .filter(|_| vocabulary.is_multilingual())
            .map(|name| vocabulary.language(name))
            .transpose();
        Ok(Self {
            own_language: own_language
                .about(format_args!("generation_config.json of {}", model.id.name))?,
            config: Arc::new(GraphConfig {
                vocabulary,
                aligned: generation.aligned_layers(&dims),
                arithmetic: model.arithmetic,
                dims,
            }),
            mel: WhisperMel::new(dims.num_mel_bins),
            batcher: Lazy::new(),
            model,
        })
    }

    /// The language to decode in. `None` has it detected.
    pub fn language(&self, options: &DecodeOptions) -> Result<Option<Language>> {
        let given = options.given_language().map(|tag| self.config.vocabulary.language(tag));
        Ok(given.transpose()?.or_else(|| self.own_language.clone()))
    }

    /// What `options` ask of the decoder. Refuses a task or a prompt that the checkpoint cannot take.
    pub fn settings(&self, options: &DecodeOptions) -> Result<DecoderSettings> {
        let (vocabulary, most) = (&self.config.vocabulary, self.config.dims.max_tokens());
        if options.task == Task::Translate && !vocabulary.is_multilingual() {
            let name = &self.model.id.name;
            return Err(Error::invalid(format!(
                "{name} knows only English, so it cannot translate"
            )));
        }
        let prompt = vocabulary.prompt(&options.prompt)?;
        if prompt.len() > most {
            let (given, most) = (prompt.len() - 1, most - 1);
            return Err(Error::invalid(format!(
                "the prompt has {given} tokens, and the model takes {most}"
            )));
        }
        Ok(DecoderSettings {
            strategy: Strategy::Beams(options.beam_size.0),
            timestamps: options.timestamps,
            task: options.task,
            prompt: prompt.into(),
            seed: options.seed,
            shortened: None,
            thins: options.window != EncoderWindow::Full
                && self.config.thins()
                && self.config.dims.encoder_layers > TINY_LAYERS,
            only_detects: false,
        })
    }

    /// How many windows keep the model's devices busy.
    pub fn windows_under_way(
        &self,
        settings: &DecoderSettings,
        batch_size: Option<usize>,
    ) -> usize {
        self.model.inputs_under_way(batch_size, |device| {
            runner::cost(&self.config, device.gpu.is_some(), settings)
        })
    }

    /// The queue for windows. The first call builds and loads the graphs.
    pub fn batcher(&self) -> Result<Arc<Batcher<WindowRunner>>> {
        self.batcher.get_or_load(|| {
            let (folder, runtime) = (self.build()?, Runtime::get(self.model.build)?);
            let greedy =
                runner::cost(&self.config, false, &self.settings(&DecodeOptions::default())?);
            self.model.batcher(
                &folder,
                greedy.bytes(1)..=greedy.bytes(greedy.best_size),
                |device| {
                    let (config, runtime) = (Arc::clone(&self.config), Arc::clone(&runtime));
                    let network = Network::load(config, runtime, &folder, device.provider())?;
                    Ok(WindowRunner::new(network, device.gpu.is_some()))
                },
            )
        })
    }

    /// The window that holds `samples`, with its log-mel features.
    pub fn window(
        &self,
        samples: &[f32],
        language: Option<Language>,
        settings: DecoderSettings,
    ) -> Window {
        let (ticks, count) =
            (samples.len() / SAMPLES_PER_TICK, settings.positions(&self.config.dims));
        let positions = match settings.thins && settings.shortened.is_none() {
            true => Positions::thinned(count, ticks),
            false => Positions::all(count),
        };
        Window {
            features: self.mel.features(samples, positions.frames()).into(),
            ticks,
            positions,
            language,
            settings,
        }
    }
}

impl Loadable for Whisper {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        self.model.cached_graphs("", Checkpoint::weight_files, |folder, weights| {
            graphs::build(&self.config, folder, weights)
        })
    }

    fn load(&self) -> Result<()> {
        self.batcher().map(drop)
    }
}
