//! Layers whose weights come from a PyTorch-style checkpoint.

use std::ops::Range;

use earrow_kernels::{Activation, Quantization, Role};
use itertools::izip;

use super::builder::Attribute::{Float, Int, Ints};
use super::builder::{Graph, Value};
use super::element::Type;
use super::matmul::{MatMul, transpose};
use crate::error::{Error, Result};
use crate::nn::weights::{Weight, Weights};

/// PyTorch's default epsilon, in every kind of norm.
pub const EPSILON: f32 = 1e-5;
/// The tensors of a batch norm.
const BATCH_NORM: [&str; 4] = ["weight", "bias", "running_mean", "running_var"];

/// The geometry of a convolution over time.
#[derive(Clone, Copy)]
pub struct Conv {
    pub stride: usize,
    /// Zeros before and after.
    pub padding: [usize; 2],
    pub dilation: usize,
    pub groups: usize,
}

impl Default for Conv {
    fn default() -> Self {
        Self { stride: 1, padding: [0, 0], dilation: 1, groups: 1 }
    }
}

/// The layers under one prefix of a checkpoint's names.
#[derive(Clone)]
pub struct Layers<'g> {
    graph: &'g Graph,
    weights: &'g Weights,
    matmul: MatMul,
    activation: Activation,
    /// What a linear layer's weight and bias are multiplied by.
    scale: f32,
    prefix: String,
}

impl<'g> Layers<'g> {
    pub fn new(graph: &'g Graph, weights: &'g Weights, matmul: MatMul) -> Self {
        Self {
            graph,
            weights,
            matmul,
            activation: Activation::None,
            scale: 1.0,
            prefix: String::new(),
        }
    }

    /// The layers under `name`.
    pub fn at(&self, name: impl std::fmt::Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// The `count` numbered layers under `name`, each of which has a `part`. Refuses weights that
    /// have more, since those would be left out silently.
    pub fn stack(&self, name: &str, count: usize, part: &str) -> Result<Vec<Self>> {
        let layer = |n: usize| self.at(name).at(n);
        match layer(count).at(part).has_weight() {
            false => Ok((0..count).map(layer).collect()),
            true => Err(Error::invalid(format!(
                "the weights have more than the {count} layers that config.json gives"
            ))),
        }
    }

    /// These layers, multiplying by `matmul`.
    pub fn using(&self, matmul: MatMul) -> Self {
        Self { matmul, ..self.clone() }
    }

    /// This linear layer, followed by `activation`.
    pub fn then(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// These linear layers, with their products multiplied by `scale`.
    pub fn scaled(self, scale: f32) -> Self {
        Self { scale: self.scale * scale, ..self }
    }

    /// These layers in this `quantization`, if they run on earrow's kernels.
    pub fn quantized(&self, quantization: Quantization) -> Self {
        match self.matmul {
            MatMul::Packed(_) => self.using(MatMul::Packed(quantization)),
            _ => self.clone(),
        }
    }

    /// Whether these layers run on earrow's kernels.
    pub fn is_packed(&self) -> bool {
        matches!(self.matmul, MatMul::Packed(_))
    }

    /// These layers in floating point.
    pub fn unquantized(&self) -> Self {
        self.using(if self.float() == Type::F16 { MatMul::F16 } else { MatMul::F32 })
    }

    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// The type of the values that the layers take and give.
    pub fn float(&self) -> Type {
        if self.matmul == MatMul::F16 { Type::F16 } else { Type::F32 }
    }

    pub fn has_weight(&self) -> bool {
        self.has("weight")
    }

    fn has(&self, name: &str) -> bool {
        self.weights.has(&format!("{}{name}", self.prefix))
    }

    /// The table of an embedding, which must have this `shape`.
    pub fn table(&self, shape: [usize; 2]) -> Result<Value<'g>> {
        self.expect(&shape)?.parameter("weight", 2)
    }

    /// This layer, if its weight has the `shape` that the checkpoint's configuration gives it.
    pub fn expect(&self, shape: &[usize]) -> Result<&Self> {
        self.weights.check(&format!("{}weight", self.prefix), shape).map(|()| self)
    }

    pub fn layer_norm(&self, x: Value<'g>) -> Result<Value<'g>> {
        self.layer_norm_with(x, EPSILON)
    }

    pub fn layer_norm_with(&self, x: Value<'g>, epsilon: f32) -> Result<Value<'g>> {
        let inputs = [x, self.parameter("weight", 1)?, self.parameter("bias", 1)?];
        Ok(self.graph.op("LayerNormalization", &inputs, &[("epsilon", Float(epsilon))]))
    }

    /// Normalises each channel of `[batch, time, channels]` over time.
    pub fn instance_norm(&self, x: Value<'g>) -> Result<Value<'g>> {
        Ok(self.instance_norm_of_channels(x.transpose(&[0, 2, 1]))?.transpose(&[0, 2, 1]))
    }

    /// Normalises each channel of `[batch, channels, time]` over time.
    pub fn instance_norm_of_channels(&self, x: Value<'g>) -> Result<Value<'g>> {
        let inputs = [x, self.parameter("weight", 1)?, self.parameter("bias", 1)?];
        Ok(self.graph.op("InstanceNormalization", &inputs, &[("epsilon", Float(EPSILON))]))
    }

    /// Batch norm over `[batch, channels, time]`, with the statistics of its training.
    pub fn batch_norm(&self, x: Value<'g>) -> Result<Value<'g>> {
        let [weight, bias, mean, variance] =
            BATCH_NORM.map(|name| self.parameter(name, 1).map(|values| values.reshape(&[-1, 1])));
        let scale = weight? / (variance? + self.graph.scalar(EPSILON)).apply("Sqrt");
        Ok(x * scale + (bias? - mean? * scale))
    }

    /// The weight and the bias of one convolution that does what this one and the batch `norm` after it do.
    pub fn folded_with(&self, norm: &Self) -> Result<(Weight, Vec<f32>)> {
        let mut kernel = self.kernel()?;
        let outputs = kernel.shape[0];
        let mut biases = self.bias(outputs)?.unwrap_or_else(|| vec![0.0; outputs]);
        let [weight, bias, mean, variance] = BATCH_NORM.map(|name| norm.values(name, &[outputs]));
        let rows = kernel.values.chunks_mut(kernel.shape[1..].iter().product());
        for (row, own, weight, bias, mean, variance) in
            izip!(rows, &mut biases, weight?, bias?, mean?, variance?)
        {
            let scale = weight / (variance + EPSILON).sqrt();
            row.iter_mut().for_each(|tap| *tap *= scale);
            *own = (*own - mean) * scale + bias;
        }
        Ok((kernel, biases))
    }

    /// A convolution over `[batch, channels, height, width]`, with a square kernel and as much padding
    /// as it reaches. Only the channels `outputs` are computed.
    pub fn conv2d(
        &self,
        x: Value<'g>,
        stride: usize,
        groups: usize,
        outputs: Range<usize>,
    ) -> Result<Value<'g>> {
        let Weight { shape, values } = self.tensor("weight", 4)?;
        let attributes = [
            ("strides", Ints(&[stride as i64; 2])),
            ("pads", Ints(&[(shape[2] as i64 - 1) / 2; 4])),
            ("group", Int(groups)),
        ];
        let taps = values.len() / shape[0];
        let kernel = &values[outputs.start * taps..outputs.end * taps];
        let kernel =
            self.graph.floats(self.float(), &[&[outputs.len()], &shape[1..]].concat(), kernel);
        let bias = self.graph.floats(
            self.float(),
            &[outputs.len()],
            &self.values("bias", &shape[..1])?[outputs],
        );
        Ok(self.graph.op("Conv", &[x, kernel, bias], &attributes))
    }

    /// A convolution of one tap, whose weight has `rank` dimensions, as a linear layer over the last axis.
    pub fn pointwise(&self, x: Value<'g>, rank: usize) -> Result<Value<'g>> {
        let Weight { shape, values } = self.tensor("weight", rank)?;
        self.with_own_bias(x, Weight { shape: vec![shape[0], values.len() / shape[0]], values })
    }

    /// A convolution over `[batch, channels, time]`.
    pub fn conv1d(&self, x: Value<'g>, conv: Conv) -> Result<Value<'g>> {
        let kernel = self.kernel()?;
        let kernel = self.graph.floats(self.float(), &kernel.shape, &kernel.values);
        let attributes = [
            ("strides", Ints(&[conv.stride as i64])),
            ("pads", Ints(&conv.padding.map(|side| side as i64))),
            ("dilations", Ints(&[conv.dilation as i64])),
            ("group", Int(conv.groups)),
        ];
        Ok(self.graph.op("Conv", &[x, kernel, self.parameter("bias", 1)?], &attributes))
    }

    /// A convolution as a linear layer, over rows that are its windows, such as [`Value::windows`] makes.
    pub fn conv_of_windows(&self, windows: Value<'g>) -> Result<Value<'g>> {
        let Weight { shape, values } = self.kernel()?;
        let width = shape[1] * shape[2];
        let values = values.chunks(width).flat_map(|output| transpose(output, shape[2])).collect();
        self.with_own_bias(windows, Weight { shape: vec![shape[0], width], values })
    }

    /// A convolution of one channel over `[1, time, taps]`, and then the instance norm `norm`, in f32.
    ///
    /// Each output's variance follows from the taps' covariance. So the norm becomes a scale for the weight, and makes
    /// no pass over the outputs, which are many times more.
    pub fn normalized_conv_of_windows(&self, windows: Value<'g>, norm: &Self) -> Result<Value<'g>> {
        let (g, Weight { shape, values }) = (self.graph, self.kernel()?);
        let taps = values.len() / shape[0];
        let weight = g.constant(&[taps, shape[0]], &transpose(&values, taps));
        let centred = windows - windows.reduce("ReduceMean", 1);
        let count = windows.apply("Shape").gather(0, g.scalar(1_i64)).cast(Type::F32);
        let covariance = centred.transpose(&[0, 2, 1]).matmul(centred) / count;
        let variance = (covariance.matmul(weight) * weight).reduce("ReduceSum", 1).apply("Relu");
        let scale = norm.parameter("weight", 1)? / (variance + g.scalar(EPSILON)).apply("Sqrt");
        Ok(centred.matmul(weight * scale) + norm.parameter("bias", 1)?)
    }

    /// A convolution's weight. PyTorch's weight norm keeps it as lengths and directions, under two pairs of names.
    fn kernel(&self) -> Result<Weight> {
        let pairs = [
            ["weight_g", "weight_v"],
            ["parametrizations.weight.original0", "parametrizations.weight.original1"],
        ];
        match pairs.into_iter().find(|[lengths, _]| self.has(lengths)) {
            Some([lengths, directions]) => {
                Ok(with_lengths(self.tensor(directions, 3)?, &self.tensor(lengths, 3)?))
            }
            None => self.tensor("weight", 3),
        }
    }

    /// `x · weightᵀ + bias`. Layers that take the same `x` share the work of quantizing it, because
    /// ONNX Runtime merges equal subgraphs. [`MatMul::Int8Rows`] needs `x` as `[1, rows, width]`.
    pub fn linear(&self, x: Value<'g>) -> Result<Value<'g>> {
        self.with_own_bias(x, self.tensor("weight", 2)?)
    }

    /// Multi-head attention of every row of `[batch, rows, width]` to every row, before its output
    /// projection. It runs on earrow's kernels if the linear layers do, and only there can rows have [`counts`](Value::pack).
    pub fn self_attention(
        &self,
        x: Value<'g>,
        heads: usize,
        counts: Option<Value<'g>>,
    ) -> Result<Value<'g>> {
        let [q, k, v] = self.project(x)?;
        Ok(match self.matmul {
            MatMul::Packed(quantization) => {
                let packed = [
                    k.pack(Role::Keys(quantization), heads, counts),
                    v.pack(Role::Values, heads, None),
                ];
                q.attend_packed(packed, quantization, heads, None)
            }
            _ => self.graph.op(
                "com.microsoft.MultiHeadAttention",
                &[q, k, v],
                &[("num_heads", Int(heads))],
            ),
        })
    }

    /// The query, key and value of an attention layer.
    pub fn project(&self, x: Value<'g>) -> Result<[Value<'g>; 3]> {
        let [q, k, v] = ["q_proj", "k_proj", "v_proj"].map(|name| self.at(name).linear(x));
        Ok([q?, k?, v?])
    }

    /// Like [`Self::project`], as one product. For the few rows of a decoder's step, a GPU takes longer to start a
    /// product than to do it.
    pub fn project_at_once(&self, x: Value<'g>) -> Result<[Value<'g>; 3]> {
        let shape = self.at("q_proj").tensor("weight", 2)?.shape;
        let (mut values, mut biases) = (Vec::new(), Vec::new());
        for layer in ["q_proj", "k_proj", "v_proj"].map(|name| self.at(name)) {
            values.extend(layer.values("weight", &shape)?);
            biases.extend(layer.bias(shape[0])?.unwrap_or_else(|| vec![0.0; shape[0]]));
        }
        let all =
            self.affine(x, Weight { shape: vec![3 * shape[0], shape[1]], values }, Some(biases));
        Ok(self.graph.ops("Split", &[all], &[("axis", Int(2)), ("num_outputs", Int(3))]))
    }

    /// This layer's bias, if it has one.
    pub fn bias(&self, outputs: usize) -> Result<Option<Vec<f32>>> {
        self.has("bias").then(|| self.values("bias", &[outputs])).transpose()
    }

    fn with_own_bias(&self, x: Value<'g>, weight: Weight) -> Result<Value<'g>> {
        let bias = self.bias(weight.shape[0])?;
        Ok(self.affine(x, weight, bias))
    }

    /// A linear layer of any `weight` and `bias`, in the arithmetic of these layers.
    pub fn affine(
        &self,
        x: Value<'g>,
        mut weight: Weight,
        mut bias: Option<Vec<f32>>,
    ) -> Value<'g> {
        if self.scale != 1.0 {
            weight
                .values
                .iter_mut()
                .chain(bias.iter_mut().flatten())
                .for_each(|x| *x *= self.scale);
        }
        if let MatMul::Packed(quantization) = self.matmul {
            return x.packed_linear(&weight, bias, quantization, self.activation);
        }
        let outputs = weight.shape[0];
        let y = self.matmul.multiply(x, weight);
        let y = bias.map_or(y, |bias| y + self.graph.floats(self.float(), &[outputs], &bias));
        y.activate(self.activation)
    }

    /// The values of the weight `name` of this layer, which must have this `shape`.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.weights.check(&format!("{}{name}", self.prefix), shape)?;
        Ok(self.tensor(name, shape.len())?.values)
    }

    /// The weight `name` of this layer, which has `rank` dimensions.
    pub fn tensor(&self, name: &str, rank: usize) -> Result<Weight> {
        self.weights.get(&format!("{}{name}", self.prefix), rank)
    }

    /// The weight `name` of this layer, as a constant of the graph.
    pub fn parameter(&self, name: &str, rank: usize) -> Result<Value<'g>> {
        let tensor = self.tensor(name, rank)?;
        Ok(self.graph.floats(self.float(), &tensor.shape, &tensor.values))
    }
}

/// Scales each slice of `directions` to its length. The slices are along the one axis that `lengths` has.
fn with_lengths(mut directions: Weight, lengths: &Weight) -> Weight {
    let axis = lengths.shape.iter().position(|&len| len > 1).unwrap_or(0);
    let run: usize = directions.shape[axis + 1..].iter().product();
    let slices = || (0..lengths.values.len()).cycle();
    let mut squares = vec![0.0; lengths.values.len()];
    for (values, slice) in directions.values.chunks(run).zip(slices()) {
        squares[slice] += values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
    }
    for (values, slice) in directions.values.chunks_mut(run).zip(slices()) {
        let scale = lengths.values[slice] / squares[slice].sqrt() as f32;
        values.iter_mut().for_each(|x| *x *= scale);
    }
    directions
}
