//! What decides Whisper's graphs, and the shapes of the tensors that pass between them.

use earrow_kernels::{Heads, Quantization, Role};

use crate::models::asr::whisper::config::{AlignedLayer, Dimensions};
use crate::models::asr::whisper::vocabulary::Vocabulary;
use crate::nn::graph::Dim::{Any, Fixed, Named};
use crate::nn::graph::{Arithmetic, Graph, Type, Value};

/// All that decides the graphs, but for the weights.
pub struct GraphConfig {
    pub dims: Dimensions,
    pub vocabulary: Vocabulary,
    pub aligned: Vec<AlignedLayer>,
    pub arithmetic: Arithmetic,
}

/// How the decoder attends to the audio, which decides how its keys and values are kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attention {
    /// ONNX Runtime's fused operator, which is a GPU's fastest.
    Fused,
    /// Plain products, which for one query row are faster on a CPU.
    Products,
    /// earrow's 8-bit kernel. Each token reads all keys and values, so a quarter of the bytes is a quarter of the time.
    Packed,
}

impl GraphConfig {
    /// The type of activations and caches.
    pub fn float(&self) -> Type {
        self.arithmetic.float()
    }

    /// Whether the encoder can [thin](crate::models::asr::whisper::positions) a window's padding. Only earrow's
    /// kernels can count a key several times, and attend to windows of different lengths in one batch.
    pub fn thins(&self) -> bool {
        self.attention() == Attention::Packed
    }

    pub(super) fn attention(&self) -> Attention {
        match self.arithmetic {
            Arithmetic::F16 => Attention::Fused,
            Arithmetic::Int8Packed => Attention::Packed,
            Arithmetic::F32 | Arithmetic::Int8 => Attention::Products,
        }
    }

    /// The shapes of a decoder layer's keys and values of one window, which has so many `positions`.
    pub fn audio_shapes(&self, positions: usize) -> [[usize; 3]; 2] {
        let (count, width) = (self.dims.decoder_attention_heads, self.dims.head_width());
        match self.attention() {
            Attention::Fused => [[count, positions, width]; 2],
            Attention::Products => [[count, width, positions], [count, positions, width]],
            Attention::Packed => [Role::Keys(Quantization::A14W8), Role::Values]
                .map(|role| Heads { count, width }.shape(role, positions)),
        }
    }

    /// An index for each layer's keys, and one for its values.
    pub(super) fn caches(&self) -> std::ops::Range<usize> {
        0..2 * self.dims.decoder_layers
    }

    pub(super) fn audio_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        g.input(
            self.float(),
            &[Named("windows"), Fixed(self.dims.decoder_attention_heads), Any, Any],
        )
    }

    /// The shape of each decoder layer's keys, and values, of the text.
    pub fn text_shape(&self, rows: usize, tokens: usize) -> [usize; 4] {
        [rows, self.dims.decoder_attention_heads, tokens, self.dims.head_width()]
    }

    pub(super) fn text_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        let [_, heads, _, width] = self.text_shape(0, 0);
        g.input(self.float(), &[Named("rows"), Fixed(heads), Named("past"), Fixed(width)])
    }

    pub(super) fn logits_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        g.input(Type::F32, &[Named("rows"), Fixed(self.dims.vocab_size)])
    }

    /// From `[batch, time, width]` to `[batch, time, heads, head width]`.
    pub(super) fn split_heads<'g>(&self, x: Value<'g>) -> Value<'g> {
        let dims = &self.dims;
        x.reshape(&[0, 0, dims.decoder_attention_heads as i64, dims.head_width() as i64])
    }

    pub(super) fn attention_scale(&self) -> f32 {
        (self.dims.head_width() as f32).powf(-0.5)
    }
}
