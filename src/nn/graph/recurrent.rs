//! LSTM layers, on ONNX Runtime's operator or on earrow's kernels.

use earrow_kernels::{Lstm, Matrix};
use itertools::{Itertools, izip};

use super::builder::Attribute::{Int, Text};
use super::builder::Value;
use super::layers::Layers;
use crate::error::{Error, Result};
use crate::nn::weights::Weight;

/// One LSTM layer as ONNX has it. The first axis is the direction, and the gates are input, output, forget and cell.
pub struct LstmWeights {
    /// `[directions, 4 × width, inputs]`.
    pub input: Weight,
    /// `[directions, 4 × width, width]`.
    pub recurrent: Weight,
    /// `[directions, 8 × width]`: those of the input, and then the recurrent ones.
    pub biases: Weight,
}

impl LstmWeights {
    /// The `layer` of PyTorch's `lstm`, which has one direction and this `width`.
    pub fn from_pytorch(lstm: &Layers<'_>, layer: usize, width: usize) -> Result<Self> {
        // PyTorch has the gates as input, forget, cell, output.
        let gates = |name: &str, rank| {
            let Weight { shape, values } = lstm.tensor(&format!("{name}_l{layer}"), rank)?;
            let is_right = shape[0] == 4 * width && (name != "weight_hh" || shape[1] == width);
            match values.chunks(values.len().div_ceil(4)).collect_tuple().filter(|_| is_right) {
                Some((input, forget, cell, output)) => Ok(Weight {
                    shape: [&[1], &shape[..]].concat(),
                    values: [input, output, forget, cell].concat(),
                }),
                None => {
                    Err(Error::invalid(format!("the LSTM's {name}_l{layer} is not {width} wide")))
                }
            }
        };
        let biases = [gates("bias_ih", 1)?.values, gates("bias_hh", 1)?.values].concat();
        Ok(Self {
            input: gates("weight_ih", 2)?,
            recurrent: gates("weight_hh", 2)?,
            biases: Weight { shape: vec![1, 8 * width], values: biases },
        })
    }

    /// ONNX's operator over `[time, batch, inputs]`, from a hidden and a cell `state` or from zeros. It
    /// gives `[time, directions, batch, width]` and the two last states.
    pub fn operator<'g>(&self, x: Value<'g>, state: Option<[Value<'g>; 2]>) -> [Value<'g>; 3] {
        let g = x.graph();
        let mut inputs = vec![x];
        inputs.extend(
            [&self.input, &self.recurrent, &self.biases]
                .map(|weight| g.constant(&weight.shape, &weight.values)),
        );
        inputs.extend(state.into_iter().flat_map(|[hidden, cell]| [g.absent(), hidden, cell]));
        let mut attributes = vec![("hidden_size", Int(self.recurrent.shape[2]))];
        attributes
            .extend((self.recurrent.shape[0] == 2).then_some(("direction", Text("bidirectional"))));
        g.ops("LSTM", &inputs, &attributes)
    }

    /// From `[batch, time, inputs]` to `[batch, time, directions × width]`, in f32.
    pub fn apply<'g>(&self, x: Value<'g>) -> Value<'g> {
        let [states, ..] = self.operator(x.transpose(&[1, 0, 2]), None);
        states.transpose(&[2, 0, 1, 3]).reshape(&[0, 0, -1])
    }

    /// Like [`Self::apply`] on earrow's kernels. `layers` say how the input is multiplied.
    pub fn apply_packed<'g>(&self, x: Value<'g>, layers: &Layers<'g>) -> Value<'g> {
        let (g, width, inputs) = (x.graph(), self.recurrent.shape[2], self.input.shape[2]);
        let directions = izip!(
            self.input.values.chunks(4 * width * inputs),
            self.recurrent.values.chunks(4 * width * width),
            self.biases.values.chunks(8 * width)
        );
        let states = directions.enumerate().map(|(direction, (input, recurrent, biases))| {
            let biases = biases.iter().zip(&biases[4 * width..]).map(|(a, b)| a + b).collect();
            let input = Weight { shape: vec![4 * width, inputs], values: input.into() };
            let gates = layers.affine(x, input, Some(biases));
            let words = Matrix::pack(recurrent, &vec![0.0; 4 * width], Lstm::QUANTIZATION);
            gates.own("Lstm", &[direction], &[g.constant(&Matrix::shape(width, 4 * width), &words)])
        });
        g.concat(&states.collect_vec(), 2)
    }
}
