//! wav2vec 2.0 with a CTC head, as one graph.

use earrow_kernels::{Activation, Quantization};
use itertools::izip;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::nn::Checkpoint;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Conv, Layers, MatMul, Type, Value};

/// The architecture, from `config.json`.
#[derive(Deserialize)]
pub struct Config {
    conv_kernel: Vec<usize>,
    conv_stride: Vec<usize>,
    feat_extract_norm: Norm,
    /// Whether a layer normalises its input, as in XLSR, and not its output.
    do_stable_layer_norm: bool,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_conv_pos_embeddings: usize,
    num_conv_pos_embedding_groups: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    feat_extract_activation: String,
    #[serde(default)]
    add_adapter: bool,
    /// The width of the adapters with which MMS ends each layer.
    pub adapter_attn_dim: Option<usize>,
    pub pad_token_id: usize,
}

/// What a graph is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    Recognition,
    /// On earrow's kernels, in the least time and memory. Its numbers are further from f32's.
    Alignment,
}

/// How the convolutions are normalised.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Norm {
    /// Only the first convolution is normalised, each channel over the whole clip.
    Group,
    /// Every convolution is normalised, each frame over its channels.
    Layer,
}

impl Config {
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let config: Self = checkpoint.json("config.json")?;
        let (kernels, strides) = (&config.conv_kernel, &config.conv_stride);
        let problem = if config.hidden_act != "gelu" || config.feat_extract_activation != "gelu" {
            "its activation is not gelu"
        } else if config.add_adapter {
            "it has convolutions after its encoder, which are not supported"
        } else if kernels.is_empty()
            || kernels.len() != strides.len()
            || kernels.iter().chain(strides).any(|&n| n == 0)
        {
            "its convolutions are not described"
        } else {
            return Ok(config);
        };
        Err(Error::invalid(format!("config.json of {}: {problem}", checkpoint.name())))
    }

    /// The samples from one frame to the next.
    pub fn hop(&self) -> usize {
        self.conv_stride.iter().product()
    }

    /// The samples that one frame is made from.
    pub fn frame_len(&self) -> usize {
        let layers = self.conv_kernel.iter().zip(&self.conv_stride).rev();
        layers.fold(1, |len, (kernel, stride)| (len - 1) * stride + kernel)
    }

    /// From `[1, samples, 1]` to the log probabilities of `[1, frames, tokens]`.
    pub fn describe(&self, root: &Layers<'_>, task: Task) -> Result<()> {
        let (g, model) = (root.graph(), root.at("wav2vec2"));
        if !root.at("lm_head").has_weight() {
            return Err(Error::invalid(
                "it has no CTC head; take a checkpoint that is fine-tuned for recognition",
            ));
        }
        let samples = g.input(Type::F32, &[Fixed(1), Named("samples"), Fixed(1)]);
        // On accented speech, 8-bit activations in the convolutions double the letters that differ from f32's. A known
        // text finds its frames all the same, so alignment takes the fastest arithmetic throughout.
        let (model, front_end) = match task {
            Task::Recognition => (model, Quantization::A14W8),
            Task::Alignment => (model.quantized(Quantization::A8W8), Quantization::A8W8),
        };
        let convolutions = model.at("feature_extractor.conv_layers").quantized(front_end);
        let mut x = self.features(&convolutions, samples, task)?;
        x = model.at("feature_projection.layer_norm").layer_norm_with(x, self.layer_norm_eps)?;
        x = model.at("feature_projection.projection").linear(x)?;
        x = self.encoder(&model.at("encoder"), x)?;

        let head = root.at("lm_head").unquantized();
        g.output(Type::F32, head.linear(x)?.cast(Type::F32).apply("LogSoftmax"));
        Ok(())
    }

    /// The convolutional front end. Time is the middle axis throughout, so the convolutions are products, and can be quantized.
    fn features<'g>(&self, stack: &Layers<'g>, mut x: Value<'g>, task: Task) -> Result<Value<'g>> {
        for (n, &kernel, &stride) in izip!(0.., &self.conv_kernel, &self.conv_stride) {
            // The first reads ten samples, which leave nothing to gain and much to lose by rounding.
            let layer = if n == 0 { stack.at(n).using(MatMul::F32) } else { stack.at(n) };
            let (conv, norm) = (layer.at("conv"), layer.at("layer_norm"));
            let is_lean = task == Task::Alignment;
            let windows = if is_lean && n > 0 {
                x.gathered_windows(kernel, stride)
            } else {
                x.windows(kernel, stride)
            };
            x = match self.feat_extract_norm {
                Norm::Layer => norm.layer_norm(conv.conv_of_windows(windows)?)?.gelu(),
                Norm::Group if n == 0 && is_lean => {
                    conv.normalized_conv_of_windows(windows, &norm)?.gelu()
                }
                Norm::Group if n == 0 => norm.instance_norm(conv.conv_of_windows(windows)?)?.gelu(),
                Norm::Group => conv.then(Activation::Gelu).conv_of_windows(windows)?,
            }
            .cast(stack.float());
        }
        Ok(x)
    }

    fn encoder<'g>(&self, encoder: &Layers<'g>, mut x: Value<'g>) -> Result<Value<'g>> {
        let norm = |layers: Layers<'g>, x| layers.layer_norm_with(x, self.layer_norm_eps);
        let (kernel, groups) = (self.num_conv_pos_embeddings, self.num_conv_pos_embedding_groups);
        // An even kernel would give one frame too many, which is the last.
        let conv = Conv { padding: [kernel / 2, (kernel - 1) / 2], groups, ..Conv::default() };
        let positions = encoder.at("pos_conv_embed.conv").conv1d(x.transpose(&[0, 2, 1]), conv)?;
        x = x + positions.gelu().transpose(&[0, 2, 1]);

        if !self.do_stable_layer_norm {
            x = norm(encoder.at("layer_norm"), x)?;
        }
        for layer in encoder.stack("layers", self.num_hidden_layers, "final_layer_norm")? {
            let attend = |x: Value<'g>| {
                let attention = layer.at("attention");
                let attended = attention.self_attention(x, self.num_attention_heads, None)?;
                attention.at("out_proj").linear(attended)
            };
            let feed_forward = |x| {
                let wide =
                    layer.at("feed_forward.intermediate_dense").then(Activation::Gelu).linear(x)?;
                layer.at("feed_forward.output_dense").linear(wide)
            };
            let (first, second) = (layer.at("layer_norm"), layer.at("final_layer_norm"));
            if self.do_stable_layer_norm {
                x = x + attend(norm(first, x)?)?;
                x = x + feed_forward(norm(second, x)?)?;
                if self.adapter_attn_dim.is_some() {
                    x = x + adapt(&layer.at("adapter_layer").unquantized(), x)?;
                }
            } else {
                x = norm(first, x + attend(x)?)?;
                x = norm(second, x + feed_forward(x)?)?;
            }
        }
        if self.do_stable_layer_norm { norm(encoder.at("layer_norm"), x) } else { Ok(x) }
    }
}

/// The few weights by which MMS fits a layer to one language.
fn adapt<'g>(adapter: &Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
    let narrow = adapter.at("linear_1").linear(adapter.at("norm").layer_norm(x)?)?;
    adapter.at("linear_2").linear(narrow.activate(Activation::Relu))
}
