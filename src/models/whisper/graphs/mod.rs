//! Whisper as graphs. Two hold the weights. The others reduce what those give on the device, so
//! that neither logits nor attention ever travel to the host.
//!
//! The graphs depend on the precision and not on the device, so a CPU can run those that a card gets.

mod alignment;
mod choice;
mod transformer;

use std::path::Path;

use earrow_kernels::{Digits, Heads, Role};

pub use self::choice::Ban;
use super::config::{AlignedLayer, Sizes};
use super::vocabulary::Vocabulary;
use crate::error::Result;
use crate::models::Precision;
use crate::models::graph::Dim::{Any, Fixed, Named};
use crate::models::graph::{Graph, Layers, MatMul, Type, Value};
use crate::models::weights::Weights;

pub const ENCODER: &str = "encoder.onnx";
pub const DECODER: &str = "decoder.onnx";
pub const OPENING: &str = "opening.onnx";
pub const CHOICE: &str = "choice.onnx";
pub const ALIGNMENT: &str = "alignment.onnx";
pub const REORDER: &str = "reorder.onnx";
pub const COPY: &str = "copy.onnx";

/// All that decides the graphs, but for the weights.
pub struct Blueprint {
    pub sizes: Sizes,
    pub vocabulary: Vocabulary,
    pub aligned: Vec<AlignedLayer>,
    pub precision: Precision,
    /// Whether int8 is done by earrow's own kernels, which round attention too.
    pub is_packed: bool,
}

/// How the decoder attends to the audio, which decides how its keys and values are kept.
#[derive(Clone, Copy, PartialEq)]
enum Attention {
    /// A card's fastest way.
    Fused,
    /// For one query row, plain products are faster on a CPU.
    Products,
    /// Each token reads all keys and values, so a quarter of the bytes is a quarter of the time.
    Packed,
}

impl Blueprint {
    /// Writes the graphs into `folder`.
    pub fn build(&self, folder: &Path, weights: &Weights) -> Result<()> {
        let (many_rows, few_rows) = match self.precision {
            Precision::F32 => (MatMul::F32, MatMul::F32),
            Precision::F16 => (MatMul::F16, MatMul::F16),
            // The decoder waits for its weights, so a second digit costs it little.
            Precision::Int8 if self.is_packed => {
                (MatMul::Packed(Digits::One), MatMul::Packed(Digits::Two))
            }
            Precision::Int8 => (MatMul::Int8Rows, MatMul::Int8Blocks),
        };
        let write = |name: &str, describe: &dyn Fn(&Graph) -> Result<()>| {
            Graph::write(&folder.join(name), describe)
        };
        write(ENCODER, &|g| self.encoder(&Layers::new(g, weights, many_rows)))?;
        write(DECODER, &|g| self.decoder(&Layers::new(g, weights, few_rows)))?;
        write(OPENING, &|g| self.opening(g))?;
        write(CHOICE, &|g| self.choice(g))?;
        write(ALIGNMENT, &|g| self.alignment(g))?;
        write(REORDER, &|g| self.reorder(g))?;
        write(COPY, &|g| self.copy(g))
    }

    /// The type of activations and caches.
    pub fn float(&self) -> Type {
        self.precision.float()
    }

    fn attention(&self) -> Attention {
        match self.precision {
            Precision::F16 => Attention::Fused,
            _ if self.is_packed => Attention::Packed,
            _ => Attention::Products,
        }
    }

    /// The shapes of a decoder layer's keys and values of one window, which has so many `positions`.
    pub fn audio_shapes(&self, positions: usize) -> [[usize; 3]; 2] {
        let (count, width) = (self.sizes.decoder_attention_heads, self.sizes.head_width());
        match self.attention() {
            Attention::Fused => [[count, positions, width]; 2],
            Attention::Products => [[count, width, positions], [count, positions, width]],
            Attention::Packed => [Role::Keys(Digits::Two), Role::Values]
                .map(|role| Heads { count, width }.shape(role, positions)),
        }
    }

    /// One for each layer's keys, and one for its values.
    fn caches(&self) -> std::ops::Range<usize> {
        0..2 * self.sizes.decoder_layers
    }

    fn audio_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        g.input(
            self.float(),
            &[Named("windows"), Fixed(self.sizes.decoder_attention_heads), Any, Any],
        )
    }

    /// The shape of each decoder layer's keys, and values, of the text.
    pub fn text_shape(&self, rows: usize, tokens: usize) -> [usize; 4] {
        [rows, self.sizes.decoder_attention_heads, tokens, self.sizes.head_width()]
    }

    fn text_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        let [_, heads, _, width] = self.text_shape(0, 0);
        g.input(self.float(), &[Named("rows"), Fixed(heads), Named("past"), Fixed(width)])
    }

    fn logits_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        g.input(Type::F32, &[Named("rows"), Fixed(self.sizes.vocab_size)])
    }

    /// From `[batch, time, width]` to `[batch, time, heads, head width]`.
    fn split_heads<'g>(&self, x: Value<'g>) -> Value<'g> {
        let sizes = &self.sizes;
        x.reshape(&[0, 0, sizes.decoder_attention_heads as i64, sizes.head_width() as i64])
    }

    fn attention_scale(&self) -> f32 {
        (self.sizes.head_width() as f32).powf(-0.5)
    }

    /// From the row that each new row continues, and the keys and values of the text, to those of the new rows.
    fn reorder(&self, g: &Graph) -> Result<()> {
        let parents = g.input(Type::I64, &[Named("parents")]);
        for _ in self.caches() {
            g.output(self.float(), self.text_input(g).gather(0, parents));
        }
        Ok(())
    }

    /// Copies keys and values of the audio, which is the one way to do so on any device.
    fn copy(&self, g: &Graph) -> Result<()> {
        for _ in self.caches() {
            g.output(self.float(), self.audio_input(g).apply("Identity"));
        }
        Ok(())
    }
}
