//! EnCodec's encoder and quantizer, as a graph over one piece of a clip and the state before it.

use itertools::Itertools;
use serde::Deserialize;

use super::padding::CausalConv;
use crate::audio::RATES;
use crate::error::{Error, Result};
use crate::nn::Checkpoint;
use crate::nn::graph::Dim::{Any, Fixed, Named};
use crate::nn::graph::{Layers, LstmWeights, Type, Value};

/// The architecture, from `config.json`.
#[derive(Deserialize)]
pub struct Config {
    pub sampling_rate: u32,
    audio_channels: usize,
    normalize: bool,
    chunk_length_s: Option<f64>,
    use_causal_conv: bool,
    norm_type: String,
    pad_mode: String,
    use_conv_shortcut: Option<bool>,
    num_filters: usize,
    num_residual_layers: u32,
    upsampling_ratios: Vec<usize>,
    kernel_size: usize,
    last_kernel_size: usize,
    residual_kernel_size: usize,
    dilation_growth_rate: usize,
    pub num_lstm_layers: usize,
}

impl Config {
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let config: Self = checkpoint.json("config.json")?;
        let is_causal = config.use_causal_conv
            && config.norm_type == "weight_norm"
            && config.pad_mode == "reflect";
        let is_plain =
            config.audio_channels == 1 && !config.normalize && config.chunk_length_s.is_none();
        let has_sizes =
            config.convolutions().iter().all(|conv| conv.kernel > 1 && conv.dilation > 0);
        match is_causal && is_plain && has_sizes && RATES.contains(&config.sampling_rate) {
            true => Ok(config),
            false => Err(Error::invalid(format!(
                "{} is not a mono, causal EnCodec such as facebook/encodec_24khz",
                checkpoint.name()
            ))),
        }
    }

    /// The samples in a frame.
    pub fn hop(&self) -> usize {
        self.upsampling_ratios.iter().product()
    }

    pub fn lstm_width(&self) -> usize {
        self.num_filters << self.upsampling_ratios.len()
    }

    /// The convolutions that look back in time, in the order in which the graph has them.
    pub fn convolutions(&self) -> Vec<CausalConv> {
        let plain = |kernel, channels| CausalConv { kernel, stride: 1, dilation: 1, channels };
        let mut all = vec![plain(self.kernel_size, 1)];
        for (stage, &stride) in self.upsampling_ratios.iter().rev().enumerate() {
            let channels = self.num_filters << stage;
            let dilations = (0..self.num_residual_layers).map(|n| self.dilation_growth_rate.pow(n));
            all.extend(dilations.map(|dilation| CausalConv {
                dilation,
                ..plain(self.residual_kernel_size, channels)
            }));
            all.push(CausalConv { stride, ..plain(2 * stride, channels) });
        }
        all.push(plain(self.last_kernel_size, self.lstm_width()));
        all
    }

    /// Builds the graph.
    ///
    /// | Inputs | Outputs |
    /// |---|---|
    /// | `[samples, 1]` | What each convolution carries on |
    /// | For each convolution, its windows and what it carried | Each LSTM layer's hidden and cell state |
    /// | Each LSTM layer's hidden and cell state | `[frames, codebooks]` tokens |
    pub fn describe<'g>(&self, root: &Layers<'g>, codebooks: usize) -> Result<()> {
        let (g, elu) = (root.graph(), |x| Value::apply(x, "Elu"));
        let mut x = g.input(Type::F32, &[Named("samples"), Fixed(1)]);
        let inputs = self.convolutions().into_iter().map(|conv| {
            let windows = g.input(Type::I64, &[Any, Fixed(conv.kernel)]);
            (conv, windows, g.input(Type::F32, &[Fixed(conv.carried()), Fixed(conv.channels)]))
        });
        let (mut inputs, mut carried) = (inputs.collect_vec().into_iter(), Vec::new());
        let mut causal = |layer: Layers<'g>, x| {
            let (conv, windows, before) =
                inputs.next().ok_or_else(|| Error::internal("a convolution too many"))?;
            let all = g.concat(
                &[g.constant(&[1, conv.channels], &vec![0_f32; conv.channels]), before, x],
                0,
            );
            carried.push(all.slice(0, -(conv.carried() as i64), i64::MAX));
            layer.at("conv").conv_of_windows(all.gather(0, windows).reshape(&[0, -1]))
        };

        // The activations between them are layers too, and have numbers.
        let (layer, mut n) = (|n: u32| root.at("encoder.layers").at(n), 1);
        x = causal(layer(0), x)?;
        for _ in &self.upsampling_ratios {
            for block in (n..n + self.num_residual_layers).map(layer) {
                let narrow = causal(block.at("block.1"), elu(x))?;
                if self.use_conv_shortcut.unwrap_or(true) {
                    x = block.at("shortcut.conv").conv_of_windows(x)?;
                }
                x = x + block.at("block.3.conv").conv_of_windows(elu(narrow))?;
            }
            n += self.num_residual_layers + 2;
            x = causal(layer(n - 1), elu(x))?;
        }
        let (remembered, states) = self.lstm(&layer(n).at("lstm"), x)?;
        x = causal(layer(n + 2), elu(x + remembered))?;

        carried.into_iter().chain(states).for_each(|state| g.output(Type::F32, state));
        g.output(Type::I64, quantize(&root.at("quantizer.layers"), x, codebooks)?);
        Ok(())
    }

    fn lstm<'g>(&self, lstm: &Layers<'g>, x: Value<'g>) -> Result<(Value<'g>, Vec<Value<'g>>)> {
        let (g, width) = (lstm.graph(), self.lstm_width());
        let (mut x, mut states) = (x.reshape(&[0, 1, -1]), Vec::new());
        for n in 0..self.num_lstm_layers {
            let state = [(); 2].map(|()| g.input(Type::F32, &[Fixed(1), Fixed(1), Fixed(width)]));
            let [all, hidden, cell] =
                LstmWeights::from_pytorch(lstm, n, width)?.operator(x, Some(state));
            states.extend([hidden, cell]);
            x = all.reshape(&[0, 1, -1]);
        }
        Ok((x.reshape(&[0, -1]), states))
    }
}

/// Residual vector quantization: each codebook takes the entry nearest to what those before it have left.
fn quantize<'g>(stack: &Layers<'g>, mut x: Value<'g>, codebooks: usize) -> Result<Value<'g>> {
    let (g, mut tokens) = (stack.graph(), Vec::new());
    for n in 0..codebooks {
        let entries = stack.at(n).at("codebook").tensor("embed", 2);
        let entries = entries
            .map_err(|_| Error::invalid(format!("it has {n} codebooks, not {codebooks}")))?;
        let halves = entries
            .values
            .chunks(entries.shape[1])
            .map(|entry| entry.iter().map(|x| x * x).sum::<f32>() / 2.0);
        let table = g.constant(&entries.shape, &entries.values);
        // |x − e|² is least where x·e − |e|² ÷ 2 is greatest.
        let nearness = x.matmul(table.transpose(&[1, 0]))
            - g.constant(&entries.shape[..1], &halves.collect_vec());
        let [_, nearest] = g.ops("TopK", &[nearness, g.ints(&[1])], &[]);
        x = x - table.gather(0, nearest).reshape(&[0, -1]);
        tokens.push(nearest);
    }
    Ok(g.concat(&tokens, 1))
}
