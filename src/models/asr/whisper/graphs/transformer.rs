//! The encoder, which runs once per window, and one step of the decoder.

use earrow_kernels::{Activation, Quantization, Role};
use itertools::Itertools;

use super::config::{Attention, GraphConfig};
use crate::error::Result;
use crate::nn::graph::Attribute::Int;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Arithmetic, Conv, Layers, Type, Value};

const ATTENTION: &str = "com.microsoft.MultiHeadAttention";

impl GraphConfig {
    /// From `[windows, bands, frames]` features to each decoder layer's keys and values of the audio.
    /// If it [thins](Self::thins) the padding, three more inputs say which positions it is run on.
    pub(super) fn encoder(&self, root: &Layers<'_>) -> Result<()> {
        let (g, dims, encoder) = (root.graph(), &self.dims, model(root).at("encoder"));
        let is_int8 = matches!(self.arithmetic, Arithmetic::Int8 | Arithmetic::Int8Packed);
        let windows = if is_int8 { Fixed(1) } else { Named("windows") };
        let features = g.input(Type::F32, &[windows, Fixed(dims.num_mel_bins), Named("frames")]);

        let mut x = self.convolve(&encoder, features.cast(self.float()))?;
        let places =
            encoder.at("embed_positions").table([dims.max_source_positions, dims.d_model])?;
        let thinning =
            self.thins().then(|| [(); 3].map(|()| g.input(Type::I64, &[Named("positions")])));
        x = match thinning {
            Some([rows, positions, _]) => x.gather(1, rows) + places.gather(0, positions),
            None => {
                let positions = g.op("Shape", &[x], &[("start", Int(1)), ("end", Int(2))]);
                x + g.op("Slice", &[places, g.ints(&[0]), positions], &[])
            }
        };
        let counts = thinning.map(|[.., counts]| counts);
        for layer in encoder.stack("layers", dims.encoder_layers, "fc1")? {
            let (attention, normed) =
                (layer.at("self_attn"), layer.at("self_attn_layer_norm").layer_norm(x)?);
            let attended =
                attention.self_attention(normed, dims.encoder_attention_heads, counts)?;
            x = x + attention.at("out_proj").linear(attended)?;
            x = x + feed_forward(&layer, x)?;
        }
        x = encoder.at("layer_norm").layer_norm(x)?;

        for layer in model(root).stack("decoder.layers", dims.decoder_layers, "fc1")? {
            for (name, role) in
                [("k_proj", Role::Keys(Quantization::A14W8)), ("v_proj", Role::Values)]
            {
                let x = layer.at("encoder_attn").at(name).linear(x)?;
                let kept = match (self.attention(), role) {
                    (Attention::Packed, _) => x.pack(role, dims.decoder_attention_heads, counts),
                    (Attention::Products, Role::Keys(_)) => {
                        self.split_heads(x).transpose(&[0, 2, 3, 1])
                    }
                    _ => self.split_heads(x).transpose(&[0, 2, 1, 3]),
                };
                g.output(self.float(), kept);
            }
        }
        Ok(())
    }

    /// From `[windows, bands, frames]` to `[windows, positions, width]`.
    fn convolve<'g>(&self, encoder: &Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
        let (g, [first, second]) = (x.graph(), ["conv1", "conv2"].map(|name| encoder.at(name)));
        first.expect(&[self.dims.d_model, self.dims.num_mel_bins, 3])?;
        if self.arithmetic == Arithmetic::Int8Packed {
            let convolve = |layer: Layers<'g>, x: Value<'g>, stride| {
                let windows = x.with("Pad", g.ints(&[0, 1, 0, 0, 1, 0])).windows(3, stride);
                layer.quantized(Quantization::A14W8).then(Activation::Gelu).conv_of_windows(windows)
            };
            return convolve(second, convolve(first, x.transpose(&[0, 2, 1]), 1)?, 2);
        }
        let conv = Conv { padding: [1, 1], ..Conv::default() };
        let x = second.conv1d(first.conv1d(x, conv)?.gelu(), Conv { stride: 2, ..conv })?;
        Ok(x.gelu().transpose(&[0, 2, 1]))
    }

    /// One step of the decoder. A batch's rows are those of its first window, then of its second, and so on, equally many for each.
    ///
    /// | Inputs | Outputs |
    /// |---|---|
    /// | Each row's new tokens; their positions | Each layer's keys and values of the text, with the new tokens |
    /// | Which of the new tokens are scored | The cross-attention queries of each aligned layer |
    /// | If the encoder thins, each window's positions. Each layer's keys and values of the audio; then of the text | The logits after each scored token of each row |
    pub(super) fn decoder(&self, root: &Layers<'_>) -> Result<()> {
        let (g, dims, decoder) = (root.graph(), &self.dims, model(root).at("decoder"));
        let heads = dims.decoder_attention_heads;
        let tokens = g.input(Type::I64, &[Named("rows"), Named("new")]);
        let positions = g.input(Type::I64, &[Named("new")]);
        let scored = g.input(Type::I64, &[Named("scored")]);
        let lengths = self.thins().then(|| g.input(Type::I64, &[Named("windows")]));
        let audio = self.caches().map(|_| self.audio_input(g)).collect_vec();
        let past = || self.text_input(g);

        let embedding = decoder.at("embed_tokens");
        let places =
            decoder.at("embed_positions").table([dims.max_target_positions, dims.d_model])?;
        let mut x = embedding.table([dims.vocab_size, dims.d_model])?.gather(0, tokens)
            + places.gather(0, positions);
        // A window's rows attend to its audio together, so that beams share one copy and one reading of it.
        let windows = g.op("Shape", &[audio[0]], &[("end", Int(1))]);
        let by_window = g.concat(&[windows, g.ints(&[-1, dims.d_model as i64])], 0);
        let by_row = x.apply("Shape");

        let mut queries = Vec::new();
        for (layer, audio) in
            decoder.stack("layers", dims.decoder_layers, "fc1")?.iter().zip(audio.chunks(2))
        {
            let attention = layer.at("self_attn");
            let normed = layer.at("self_attn_layer_norm").layer_norm(x)?;
            let [q, k, v] = match self.arithmetic {
                Arithmetic::F16 => attention.project_at_once(normed)?,
                _ => attention.project(normed)?,
            };
            let [attended, keys, values] = g.ops(
                ATTENTION,
                &[q, k, v, g.absent(), g.absent(), g.absent(), past(), past()],
                &[("num_heads", Int(heads)), ("unidirectional", Int(1))],
            );
            g.output(self.float(), keys);
            g.output(self.float(), values);
            x = x + attention.at("out_proj").linear(attended)?;

            let attention = layer.at("encoder_attn");
            let query = attention
                .at("q_proj")
                .linear(layer.at("encoder_attn_layer_norm").layer_norm(x)?)?;
            let attended =
                self.attend(query.with("Reshape", by_window), [audio[0], audio[1]], lengths);
            x = x + attention.at("out_proj").linear(attended.with("Reshape", by_row))?;
            queries.push(query);

            x = x + feed_forward(layer, x)?;
        }
        self.aligned.iter().for_each(|aligned| g.output(self.float(), queries[aligned.layer]));

        x = x.gather(1, scored).reshape(&[-1, dims.d_model as i64]);
        let head = Some(root.at("proj_out")).filter(Layers::has_weight).unwrap_or(embedding);
        let logits = head.linear(decoder.at("layer_norm").layer_norm(x)?)?;
        g.output(Type::F32, logits.cast(Type::F32));
        Ok(())
    }

    fn attend<'g>(
        &self,
        query: Value<'g>,
        [keys, values]: [Value<'g>; 2],
        lengths: Option<Value<'g>>,
    ) -> Value<'g> {
        let (g, heads) = (query.graph(), self.dims.decoder_attention_heads);
        match self.attention() {
            Attention::Fused => {
                g.op(ATTENTION, &[query, keys, values], &[("num_heads", Int(heads))])
            }
            Attention::Packed => {
                query.attend_packed([keys, values], Quantization::A14W8, heads, lengths)
            }
            Attention::Products => {
                let query = self.split_heads(query * g.scalar(self.attention_scale()));
                let weights = query.transpose(&[0, 2, 1, 3]).matmul(keys).softmax();
                weights.matmul(values).transpose(&[0, 2, 1, 3])
            }
        }
    }
}

/// The layers of the encoder and the decoder. A checkpoint that was saved without its head has no prefix.
fn model<'g>(root: &Layers<'g>) -> Layers<'g> {
    if root.at("encoder.conv1").has_weight() { root.clone() } else { root.at("model") }
}

fn feed_forward<'g>(layer: &Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
    let x = layer.at("final_layer_norm").layer_norm(x)?;
    layer.at("fc2").linear(layer.at("fc1").then(Activation::Gelu).linear(x)?)
}
