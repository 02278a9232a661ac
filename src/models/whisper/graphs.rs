//! Whisper as two graphs: an encoder that runs once per window, and a decoder step.

use std::path::Path;

use serde::Deserialize;

use crate::error::Result;
use crate::models::Precision;
use crate::models::graph::Attribute::Int;
use crate::models::graph::Dim::{Fixed, Named};
use crate::models::graph::{Graph, Layers, MatMul, Value};
use crate::models::weights::Weights;

/// Part of a cached graph's name. Raise it with every change to what this file or the builder writes.
pub const VERSION: u32 = 1;
pub const ENCODER: &str = "encoder.onnx";
pub const DECODER: &str = "decoder.onnx";

/// The sizes in a checkpoint's `config.json`.
#[derive(Clone, Copy, Deserialize)]
pub struct Sizes {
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

impl Sizes {
    /// Mel frames in a window. The second convolution halves them.
    pub fn frames(&self) -> usize {
        2 * self.max_source_positions
    }

    pub fn head_width(&self) -> usize {
        self.d_model / self.decoder_attention_heads
    }

    /// The shapes of one layer's keys and values of the audio, after the batch axis.
    pub fn audio_shapes(&self) -> [[usize; 3]; 2] {
        let (heads, width, positions) =
            (self.decoder_attention_heads, self.head_width(), self.max_source_positions);
        [[heads, width, positions], [heads, positions, width]]
    }

    /// The bytes that one row of a batch holds while it is decoded.
    pub fn bytes_per_row(&self) -> usize {
        2 * self.decoder_layers * self.max_source_positions * self.d_model * size_of::<f32>()
    }

    fn split_heads<'g>(&self, x: Value<'g>) -> Value<'g> {
        x.reshape(&[0, 0, self.decoder_attention_heads as i64, self.head_width() as i64])
    }
}

/// Writes both graphs into `folder`.
pub fn build(folder: &Path, sizes: &Sizes, weights: &Weights, precision: Precision) -> Result<()> {
    let (many_rows, few_rows) = match precision {
        Precision::F32 => (MatMul::F32, MatMul::F32),
        Precision::Int8 => (MatMul::Int8Rows, MatMul::Int8Blocks),
    };
    let graph = Graph::new(&folder.join(ENCODER));
    encoder(&Layers::new(&graph, weights, many_rows), sizes)?;
    graph.save()?;
    let graph = Graph::new(&folder.join(DECODER));
    decoder(&Layers::new(&graph, weights, few_rows), sizes)?;
    graph.save()
}

/// From `[1, bands, frames]` features to each decoder layer's keys and values of the audio.
fn encoder(root: &Layers<'_>, sizes: &Sizes) -> Result<()> {
    let (g, encoder) = (root.graph(), root.at("model.encoder"));
    let features = g.input::<f32>(&[Fixed(1), Fixed(sizes.num_mel_bins), Fixed(sizes.frames())]);

    let mut x = encoder.at("conv1").conv1d(features, 1, 1)?.gelu();
    x = encoder.at("conv2").conv1d(x, 2, 1)?.gelu();
    x = x.transpose(&[0, 2, 1]) + encoder.at("embed_positions").table()?;
    for n in 0..sizes.encoder_layers {
        let layer = encoder.at("layers").at(n);
        let attention = layer.at("self_attn");
        let qkv = project(&attention, layer.at("self_attn_layer_norm").layer_norm(x)?)?;
        let heads = [("num_heads", Int(sizes.encoder_attention_heads))];
        x = x + attention.at("out_proj").linear(g.op(
            "com.microsoft.MultiHeadAttention",
            &qkv,
            &heads,
        ))?;
        x = x + feed_forward(&layer, x)?;
    }
    x = encoder.at("layer_norm").layer_norm(x)?;

    for n in 0..sizes.decoder_layers {
        let attention = root.at("model.decoder.layers").at(n).at("encoder_attn");
        g.output::<f32>(
            sizes.split_heads(attention.at("k_proj").linear(x)?).transpose(&[0, 2, 3, 1]),
        );
        g.output::<f32>(
            sizes.split_heads(attention.at("v_proj").linear(x)?).transpose(&[0, 2, 1, 3]),
        );
    }
    Ok(())
}

/// From new tokens, their positions, the audio's keys and values and those of the text so far, to
/// the text's keys and values with the new tokens added, and the logits after the last of them.
fn decoder(root: &Layers<'_>, sizes: &Sizes) -> Result<()> {
    let (g, decoder) = (root.graph(), root.at("model.decoder"));
    let heads = sizes.decoder_attention_heads;
    let tokens = g.input::<i64>(&[Named("batch"), Named("new")]);
    let positions = g.input::<i64>(&[Named("new")]);
    let audio: Vec<_> = (0..sizes.decoder_layers)
        .map(|_| {
            sizes
                .audio_shapes()
                .map(|[a, b, c]| g.input::<f32>(&[Named("batch"), Fixed(a), Fixed(b), Fixed(c)]))
        })
        .collect();

    let embedding = decoder.at("embed_tokens");
    let mut x = embedding.table()?.gather(0, tokens)
        + decoder.at("embed_positions").table()?.gather(0, positions);
    for (n, audio) in audio.into_iter().enumerate() {
        let layer = decoder.at("layers").at(n);
        let attention = layer.at("self_attn");
        let past = || {
            g.input::<f32>(&[
                Named("batch"),
                Fixed(heads),
                Named("past"),
                Fixed(sizes.head_width()),
            ])
        };
        let [q, k, v] = project(&attention, layer.at("self_attn_layer_norm").layer_norm(x)?)?;
        let [attended, keys, values] = g.ops(
            "com.microsoft.MultiHeadAttention",
            &[q, k, v, g.absent(), g.absent(), g.absent(), past(), past()],
            &[("num_heads", Int(heads)), ("unidirectional", Int(1))],
        );
        g.output::<f32>(keys);
        g.output::<f32>(values);
        x = x + attention.at("out_proj").linear(attended)?;
        x = x + attend_to_audio(&layer, sizes, x, audio)?;
        x = x + feed_forward(&layer, x)?;
    }
    let last = decoder.at("layer_norm").layer_norm(x.gather(1, g.scalar(-1_i64)))?;
    let head = Some(root.at("proj_out")).filter(Layers::has_weight).unwrap_or(embedding);
    g.output::<f32>(head.linear(last)?);
    Ok(())
}

fn project<'g>(attention: &Layers<'g>, x: Value<'g>) -> Result<[Value<'g>; 3]> {
    let [q, k, v] = ["q_proj", "k_proj", "v_proj"].map(|name| attention.at(name).linear(x));
    Ok([q?, k?, v?])
}

/// For one query row, plain products are faster than the fused operator.
fn attend_to_audio<'g>(
    layer: &Layers<'g>,
    sizes: &Sizes,
    x: Value<'g>,
    [keys, values]: [Value<'g>; 2],
) -> Result<Value<'g>> {
    let attention = layer.at("encoder_attn");
    let query =
        attention.at("q_proj").linear(layer.at("encoder_attn_layer_norm").layer_norm(x)?)?;
    let query = query * layer.graph().scalar((sizes.head_width() as f32).powf(-0.5));
    let attended =
        sizes.split_heads(query).transpose(&[0, 2, 1, 3]).matmul(keys).softmax().matmul(values);
    attention.at("out_proj").linear(attended.transpose(&[0, 2, 1, 3]).reshape(&[
        0,
        0,
        sizes.d_model as i64,
    ]))
}

fn feed_forward<'g>(layer: &Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
    let x = layer.at("final_layer_norm").layer_norm(x)?;
    layer.at("fc2").linear(layer.at("fc1").linear(x)?.gelu())
}
