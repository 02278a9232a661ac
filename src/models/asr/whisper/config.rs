//! The architecture that a checkpoint's files describe.

use itertools::Itertools;
use serde::Deserialize;

use super::tokens::Token;
use crate::error::{Error, Result};
use crate::nn::Checkpoint;

/// The model's sizes, from `config.json`. The defaults of transformers stand for what a file leaves out.
#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub struct Dimensions {
    pub d_model: usize,
    pub num_mel_bins: usize,
    pub vocab_size: usize,
    pub max_source_positions: usize,
    pub max_target_positions: usize,
    pub encoder_layers: usize,
    pub encoder_attention_heads: usize,
    pub decoder_layers: usize,
    pub decoder_attention_heads: usize,
}

impl Default for Dimensions {
    fn default() -> Self {
        Self {
            d_model: 384,
            num_mel_bins: 80,
            vocab_size: 51_865,
            max_source_positions: 1500,
            max_target_positions: 448,
            encoder_layers: 4,
            encoder_attention_heads: 6,
            decoder_layers: 4,
            decoder_attention_heads: 6,
        }
    }
}

impl Dimensions {
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        #[derive(Deserialize)]
        struct Activation {
            activation_function: Option<String>,
        }
        let Activation { activation_function } = checkpoint.json("config.json")?;
        let dims: Self = checkpoint.json("config.json")?;
        let divides = |heads: usize| heads > 0 && dims.d_model.is_multiple_of(heads);
        let problem = if activation_function.is_some_and(|function| function != "gelu") {
            "its activation_function is not gelu"
        } else if !divides(dims.encoder_attention_heads) || !divides(dims.decoder_attention_heads) {
            "its attention heads do not divide d_model"
        } else if [dims.d_model, dims.num_mel_bins, dims.decoder_layers].contains(&0)
            || dims.max_source_positions < 50
            || dims.max_target_positions < 16
        {
            "one of its sizes is too small for a model"
        } else {
            return Ok(dims);
        };
        Err(Error::invalid(format!("config.json of {}: {problem}", checkpoint.name())))
    }

    /// The width of one of the decoder's attention heads.
    pub fn head_width(&self) -> usize {
        self.d_model / self.decoder_attention_heads
    }

    /// The most tokens that are decoded from a window. The other half of the positions is for a prompt.
    pub fn max_tokens(&self) -> usize {
        self.max_target_positions / 2
    }
}

/// The settings for decoding, from `generation_config.json`, or from `config.json` in checkpoints that are older than that file.
#[derive(Deserialize)]
pub struct Generation {
    pub is_multilingual: Option<bool>,
    /// The checkpoint's language, as a code, a name or a token. transformers also allows a list, with one for each clip of a batch.
    pub language: Option<serde_json::Value>,
    pub suppress_tokens: Option<Vec<Token>>,
    pub begin_suppress_tokens: Option<Vec<Token>>,
    alignment_heads: Option<Vec<(usize, usize)>>,
}

/// The cross-attention heads of one decoder layer that follow the words in time.
pub struct AlignedLayer {
    pub layer: usize,
    pub heads: Vec<i64>,
}

impl Generation {
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        match checkpoint.optional_json("generation_config.json")? {
            Some(generation) => Ok(generation),
            None => checkpoint.json("config.json"),
        }
    }

    /// The heads that time words.
    ///
    /// A distilled checkpoint may list its teacher's heads. Then, as when none is listed, all those
    /// in the upper half of the decoder are taken, which is OpenAI's default.
    pub fn aligned_layers(&self, dims: &Dimensions) -> Vec<AlignedLayer> {
        let (layers, heads) = (dims.decoder_layers, dims.decoder_attention_heads);
        let exist = |listed: &Vec<(usize, usize)>| {
            !listed.is_empty() && listed.iter().all(|&(layer, head)| layer < layers && head < heads)
        };
        let chosen = self.alignment_heads.clone().filter(exist);
        let chosen =
            chosen.unwrap_or_else(|| (layers / 2..layers).cartesian_product(0..heads).collect());
        let by_layer =
            chosen.into_iter().map(|(layer, head)| (layer, head as i64)).into_group_map();
        by_layer.into_iter().sorted().map(|(layer, heads)| AlignedLayer { layer, heads }).collect()
    }
}
