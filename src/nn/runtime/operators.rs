//! The kernels of `earrow_kernels`, as operators of ONNX Runtime.
//!
//! Threads share a session, so an operator has no state: its first input holds its settings.

use std::ops::Range;
use std::sync::LazyLock;

use earrow_kernels::{
    Activation, Attend, Conv3x3, Cpu, Depthwise, Distances, Heads, Linear, Lstm, Matrix, Pack,
    Quantization, Role, Score,
};
use itertools::{Itertools, chain, izip};
use ort::operator::{
    self, BoxedKernel, ComputeContext, KernelContext, OperatorDomain, OperatorInput, OperatorOutput,
};
use ort::value::TensorElementType::{Float32, Int64};

use crate::error::{Error, Result, catch_panic};
use crate::nn::graph::OWN_DOMAIN;
use crate::workers::share;

/// The fewest rows that are worth a thread of their own.
const MIN_ROWS_PER_THREAD: usize = 96;

/// The instruction set for earrow's own kernels, or `None` to leave int8 to ONNX Runtime.
pub fn kernels() -> Result<Option<Cpu>> {
    static CHOSEN: LazyLock<Result<Option<Cpu>>> = LazyLock::new(|| {
        let available = Cpu::available();
        match std::env::var("EARROW_KERNELS").unwrap_or_default().as_str() {
            "" => Ok(available.first().copied()),
            "none" => Ok(None),
            name => available
                .iter()
                .find(|cpu| cpu.name() == name)
                .map(|&cpu| Some(cpu))
                .ok_or_else(|| {
                    let names = chain!(available.iter().map(|cpu| cpu.name()), ["none"]).join(", ");
                    Error::invalid(format!(
                        "EARROW_KERNELS is '{name}', and this processor has {names}"
                    ))
                }),
        }
    });
    CHOSEN.clone()
}

pub fn domain(cpu: Cpu) -> ort::Result<OperatorDomain> {
    let operators: [(_, _, Compute); _] = [
        ("Linear", 2, linear),
        ("Pack", 1, pack),
        ("Score", 2, score),
        ("Attend", 3, attend),
        ("AttendRelative", 4, attend_relative),
        ("Depthwise", 3, depthwise),
        ("Lstm", 2, lstm),
        ("Conv3x3", 3, conv3x3),
    ];
    operators
        .into_iter()
        .try_fold(OperatorDomain::new(OWN_DOMAIN)?, |domain, (name, tensors, compute)| {
            domain.add(Operator { name, tensors, compute, cpu })
        })
}

type Compute = fn(Call<'_>) -> ort::Result<()>;

#[derive(Clone, Copy)]
struct Operator {
    name: &'static str,
    /// The inputs after the settings.
    tensors: usize,
    compute: Compute,
    cpu: Cpu,
}

/// One run of an operator.
struct Call<'a> {
    context: &'a ComputeContext,
    cpu: Cpu,
    settings: &'a [i64],
    inputs: &'a [Input<'a>],
}

struct Input<'a> {
    shape: Vec<usize>,
    values: &'a [f32],
}

impl Input<'_> {
    /// The values at each index of the first axis.
    fn sequences(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.shape[1..].iter().product())
    }
}

impl operator::Operator for Operator {
    type Kernel<'a> = BoxedKernel<'a>;

    fn name(&self) -> &str {
        self.name
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        chain!([Int64], std::iter::repeat_n(Float32, self.tensors)).map(OperatorInput::required)
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        [OperatorOutput::required(Float32)]
    }

    fn create_kernel<'a>(&self, _: &KernelContext<'a>) -> ort::Result<BoxedKernel<'a>> {
        let operator = *self;
        // Tensors that do not go together make a kernel panic, which must not unwind into C++.
        Ok(Box::new(move |context: &ComputeContext| {
            catch_panic(|| operator.run(context)).map_err(ort::Error::new)?
        }))
    }
}

impl Operator {
    fn run(self, context: &ComputeContext) -> ort::Result<()> {
        let values: Vec<_> =
            (0..=self.tensors).map(|n| context.input(n)).flatten_ok().try_collect()?;
        let tensors = values[1..].iter().map(|value| value.try_extract_tensor());
        let inputs: Vec<_> = tensors
            .map_ok(|(shape, values)| Input {
                shape: shape.iter().map(|&len| len as usize).collect(),
                values,
            })
            .try_collect()?;
        let settings = values[0].try_extract_tensor()?.1;
        (self.compute)(Call { context, cpu: self.cpu, settings, inputs: &inputs })
    }
}

impl Call<'_> {
    fn output(&self, shape: &[usize], write: impl FnOnce(&mut [f32])) -> ort::Result<()> {
        let mut output =
            self.context.output(0, shape.to_vec())?.ok_or_else(|| ort::Error::new("no output"))?;
        output.try_extract_tensor_mut().map(|(_, values)| write(values))
    }

    /// The quantization, whose number is the first setting.
    fn quantization(&self) -> Quantization {
        Quantization::ALL[self.settings[0] as usize - 1]
    }

    /// The attention heads. The second setting is their number, and the first input is `[sequences, rows, width]`.
    fn heads(&self) -> Heads {
        let count = self.settings[1] as usize;
        Heads { count, width: self.inputs[0].shape[2] / count }
    }

    fn scores(&self) -> impl Iterator<Item = Score<'_>> {
        let (heads, quantization) = (self.heads(), self.quantization());
        let sequences = self.inputs[0].sequences().zip_eq(self.inputs[1].sequences());
        sequences.map(move |(queries, keys)| Score { heads, quantization, queries, keys })
    }
}

/// Does `work` on runs of the `rows` of `x` and `y`, and tells it each run's first row. A row's result
/// does not depend on its run.
fn share_rows(
    rows: usize,
    x: &[f32],
    y: &mut [f32],
    work: impl Fn(usize, &[f32], &mut [f32]) + Sync,
) {
    let Some((from, to)) = x.len().checked_div(rows).zip(y.len().checked_div(rows)) else { return };
    share(
        rows / MIN_ROWS_PER_THREAD,
        |threads| {
            let run = rows.div_ceil(threads);
            izip!((0..).step_by(run), x.chunks(run * from), y.chunks_mut(run * to))
        },
        |(first, x, y)| work(first, x, y),
    );
}

/// A linear layer. Its inputs are `[quantization, outputs, activation]`, rows, and a packed matrix.
fn linear(call: Call<'_>) -> ort::Result<()> {
    let (x, outputs) = (&call.inputs[0], call.settings[1] as usize);
    let (rows, inputs) = x.shape.split_at(x.shape.len() - 1);
    let (cpu, quantization) = (call.cpu, call.quantization());
    let activation = Activation::ALL[call.settings[2] as usize];
    if call.inputs[1].shape != Matrix::shape(inputs[0], outputs) {
        return Err(ort::Error::new("a layer's weights do not fit its input"));
    }
    let matrix = Matrix::new(call.inputs[1].values, outputs);
    call.output(&[rows, &[outputs / activation.fan_in()]].concat(), |y| {
        share_rows(rows.iter().product(), x.values, y, |_, x, y| {
            Linear { x, inputs: inputs[0], matrix, quantization, activation, y }.run(cpu);
        });
    })
}

/// Packs for attention. Its inputs are `[quantization, heads, how often each key counts]` and keys, or `[0, heads]` and values.
fn pack(call: Call<'_>) -> ort::Result<()> {
    let role = if call.settings[0] == 0 { Role::Values } else { Role::Keys(call.quantization()) };
    let (x, heads) = (&call.inputs[0], call.heads());
    let shape = heads.shape(role, x.shape[1]);
    call.output(&[&x.shape[..1], &shape].concat(), |packed| {
        for (x, packed) in x.sequences().zip(packed.chunks_exact_mut(shape.iter().product())) {
            Pack { heads, role, x, packed }.run(call.cpu);
            if let Role::Keys(_) = role {
                heads.repeat_keys(packed, &call.settings[2..]);
            }
        }
    })
}

/// Attention scores. Its inputs are `[quantization, heads]`, queries and packed keys.
fn score(call: Call<'_>) -> ort::Result<()> {
    let (queries, keys) = (&call.inputs[0].shape, &call.inputs[1].shape);
    let shape = [keys[0], keys[1], queries[1], keys[3]];
    call.output(&shape, |scores| {
        for (score, scores) in
            call.scores().zip(scores.chunks_exact_mut(shape[1..].iter().product()))
        {
            score.run(call.cpu, scores);
        }
    })
}

/// Attention. Its inputs are `[quantization, heads]`, queries, packed keys and packed values.
///
/// The settings may go on with each sequence's positions. Its keys and values then fill only the start of their room.
fn attend(call: Call<'_>) -> ort::Result<()> {
    let (cpu, shape) = (call.cpu, &call.inputs[0].shape);
    call.output(shape, |y| {
        let y = y.chunks_exact_mut(shape[1] * shape[2]);
        for (n, score, values, y) in izip!(2.., call.scores(), call.inputs[2].sequences(), y) {
            let len = |role, room: &[f32]| match call.settings.get(n) {
                Some(&positions) => score.heads.shape(role, positions as usize).iter().product(),
                None => room.len(),
            };
            let keys = &score.keys[..len(Role::Keys(score.quantization), score.keys)];
            let (score, values) = (Score { keys, ..score }, &values[..len(Role::Values, values)]);
            share_rows(shape[1], score.queries, y, |_, queries, y| {
                Attend { score: Score { queries, ..score }, values, distances: None, y }.run(cpu);
            });
        }
    })
}

/// Where the values are of sequences that lie end to end, with so many rows each of this `width`.
fn places(lengths: &[i64], width: usize) -> impl Iterator<Item = Range<usize>> {
    lengths.iter().scan(0, move |end, &rows| {
        let start = std::mem::replace(end, *end + rows as usize * width);
        Some(start..*end)
    })
}

/// Attention with relative positions. Its inputs are `[quantization, heads, each sequence's length]`,
/// the queries, keys and values of all sequences, and the packed keys of the distances.
fn attend_relative(call: Call<'_>) -> ort::Result<()> {
    let (cpu, heads, quantization) = (call.cpu, call.heads(), call.quantization());
    let [queries, keys, values, distances] = [0, 1, 2, 3].map(|n| call.inputs[n].values);
    let shape = &call.inputs[0].shape;
    call.output(shape, |y| {
        for place in places(&call.settings[2..], shape[2]) {
            let rows = place.len() / shape[2];
            let [keys, values] =
                &[(Role::Keys(quantization), keys), (Role::Values, values)].map(|(role, x)| {
                    let mut packed = vec![0.0; heads.shape(role, rows).iter().product()];
                    Pack { heads, role, x: &x[place.clone()], packed: &mut packed }.run(cpu);
                    packed
                });
            share_rows(rows, &queries[place.clone()], &mut y[place], |first_query, queries, y| {
                let score = Score { heads, quantization, queries, keys };
                let distances = Some(Distances { keys: distances, first_query });
                Attend { score, values, distances, y }.run(cpu);
            });
        }
    })
}

/// A depthwise convolution. Its inputs are each sequence's length, the rows of all sequences, taps and biases.
fn depthwise(call: Call<'_>) -> ort::Result<()> {
    let [x, taps, biases] = [0, 1, 2].map(|n| call.inputs[n].values);
    call.output(&call.inputs[0].shape, |y| {
        for place in places(call.settings, biases.len()) {
            Depthwise { x: &x[place.clone()], taps, biases, y: &mut y[place] }.run(call.cpu);
        }
    })
}

/// One direction of an LSTM. Its inputs are `[is reversed]`, the `[sequences, steps, 4 × width]` gates, and a packed matrix.
fn lstm(call: Call<'_>) -> ort::Result<()> {
    let (gates, is_reversed) = (&call.inputs[0], call.settings[0] == 1);
    let (steps, width) = (gates.shape[1], gates.shape[2] / 4);
    let matrix = Matrix::new(call.inputs[1].values, 4 * width);
    call.output(&[gates.shape[0], steps, width], |y| {
        for (x, y) in gates.sequences().zip(y.chunks_exact_mut(steps * width)) {
            Lstm { x, matrix, width, is_reversed, y }.run(call.cpu);
        }
    })
}

/// A 3×3 convolution. Its inputs are `[pools]`, images with their channels last, a packed kernel and biases.
fn conv3x3(call: Call<'_>) -> ort::Result<()> {
    let (images, kernel, biases) = (&call.inputs[0], call.inputs[1].values, call.inputs[2].values);
    let (pools, width) = (call.settings[0] == 1, images.shape[2]);
    let shape = [images.shape[1] >> call.settings[0], width >> call.settings[0], biases.len()];
    call.output(&[&images.shape[..1], &shape].concat(), |y| {
        for (x, y) in images.sequences().zip(y.chunks_exact_mut(shape.iter().product())) {
            Conv3x3 { x, width, kernel, biases, pools, y }.run(call.cpu);
        }
    })
}
