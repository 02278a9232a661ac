//! Attention without a mask, to keys and values that are packed once and read many times.
//!
//! Both are centred over the positions before they are rounded. That leaves a softmax as it is, and
//! the values' mean becomes their matrix's bias.

use std::f32::consts::LOG2_E;

use crate::cpu::Cpu;
use crate::isa::{Isa, Kernel};
use crate::lanes::{LEAST_MAGNITUDE, round_product, widen};
use crate::matrix::{Matrix, MatrixWriter, PANEL, STRIP};
use crate::quantization::Quantization;
use crate::rows::QuantizedRows;

/// Queries whose scores stay in the caches together.
const BLOCK: usize = 12;
/// The score of a position that is only padding.
const NEVER: f32 = -1e30;

/// How a row divides into heads.
#[derive(Clone, Copy)]
pub struct Heads {
    /// The number of heads.
    pub count: usize,
    /// The values in each head.
    pub width: usize,
}

/// What a tensor is to attention.
#[derive(Clone, Copy)]
pub enum Role {
    /// Keys, for queries of this quantization.
    Keys(Quantization),
    /// Values, for attention weights of 14 bits. With 8, a thousand small weights would each round to nothing.
    Values,
}

impl Heads {
    /// The shape of so many `positions` once they are packed: a matrix for each head.
    pub fn shape(self, role: Role, positions: usize) -> [usize; 3] {
        let [a, b] = match role {
            Role::Keys(_) => Matrix::shape(self.width, positions),
            Role::Values => Matrix::shape(positions.next_multiple_of(PANEL), self.width),
        };
        [self.count, a, b]
    }

    fn row(self) -> usize {
        self.count * self.width
    }

    /// The positions in packed `keys`, with their padding.
    fn positions(self, keys: &[f32]) -> usize {
        keys.len() / self.count / Matrix::shape(self.width, 0)[0]
    }
}

/// Packs the keys or the values of one sequence.
pub struct Pack<'a> {
    /// How `x` is divided.
    pub heads: Heads,
    /// What `x` is.
    pub role: Role,
    /// A row for each position.
    pub x: &'a [f32],
    /// The output, whose shape is [`Heads::shape`].
    pub packed: &'a mut [f32],
}

impl Pack<'_> {
    /// Writes `packed`.
    pub fn run(self, cpu: Cpu) {
        cpu.run(self);
    }
}

impl Kernel for Pack<'_> {
    #[inline(always)]
    fn compute(self, _: impl Isa) {
        let Self { heads, role, x, packed } = self;
        let (positions, mut means) = (x.len() / heads.row(), vec![0.0; heads.row()]);
        for row in x.chunks_exact(heads.row()) {
            for (mean, value) in means.iter_mut().zip(row) {
                *mean = value.mul_add(1.0 / positions as f32, *mean);
            }
        }
        // One head's centred values, with rows of zeros to a multiple of four.
        let mut centred = vec![0.0; positions.next_multiple_of(4) * heads.width];
        let matrices = packed.chunks_exact_mut(packed.len() / heads.count);
        for (head, (words, means)) in matrices.zip(means.chunks_exact(heads.width)).enumerate() {
            for (into, row) in
                centred.chunks_exact_mut(heads.width).zip(x.chunks_exact(heads.row()))
            {
                for ((into, value), mean) in
                    into.iter_mut().zip(&row[head * heads.width..]).zip(means)
                {
                    *into = value - mean;
                }
            }
            match role {
                Role::Keys(quantization) => {
                    let (mut writer, mut levels) =
                        (MatrixWriter::new(words, positions), Vec::new());
                    for (position, key) in
                        centred.chunks_exact(heads.width).take(positions).enumerate()
                    {
                        writer.set_column(position, key, quantization, &mut levels);
                    }
                    writer.biases[positions..].fill(NEVER);
                }
                Role::Values => pack_values(&centred, means, MatrixWriter::new(words, heads.width)),
            }
        }
    }
}

/// Packs one head's values. The sums are left out, because weights are rounded from zero up.
#[inline(always)]
fn pack_values(centred: &[f32], means: &[f32], writer: MatrixWriter<'_>) {
    let (width, mut magnitudes) = (means.len(), vec![LEAST_MAGNITUDE; means.len()]);
    for row in centred.chunks_exact(width) {
        for (magnitude, value) in magnitudes.iter_mut().zip(row) {
            *magnitude = widen(*magnitude, value);
        }
    }
    let factors: Vec<_> = magnitudes
        .iter()
        .map(|&bits| Quantization::A14W8.max_weight() / f32::from_bits(bits))
        .collect();
    for (factor, scale) in factors.iter().zip(&mut *writer.scales) {
        *scale = 1.0 / factor;
    }
    writer.biases[..width].copy_from_slice(means);

    let depth = writer.levels.len() / (writer.scales.len() / STRIP);
    let mut fours = vec![0_u32; writer.scales.len()];
    for (at, rows) in centred.chunks_exact(4 * width).enumerate() {
        for row in rows.chunks_exact(width) {
            for ((four, &value), &factor) in fours.iter_mut().zip(row).zip(&factors) {
                *four = *four >> 8 | round_product(value, factor) << 24;
            }
        }
        for (strip, fours) in fours.as_chunks::<STRIP>().0.iter().enumerate() {
            writer.levels[strip * depth + at] = bytemuck::cast(fours.map(u32::to_le));
        }
    }
}

/// The scaled products of queries with one sequence's keys.
#[derive(Clone, Copy)]
pub struct Score<'a> {
    /// How `queries` are divided.
    pub heads: Heads,
    /// The quantization that `keys` were packed for.
    pub quantization: Quantization,
    /// A row for each query.
    pub queries: &'a [f32],
    /// The keys, as [`Pack`] wrote them.
    pub keys: &'a [f32],
}

impl Score<'_> {
    /// Writes `[heads, queries, positions]` scores, each row less a constant. Padding scores very low.
    pub fn run(self, cpu: Cpu, scores: &mut [f32]) {
        cpu.run((self, scores));
    }

    /// Writes the scores of one `head` for some `queries`, times `unit`.
    #[inline(always)]
    fn of(
        &self,
        isa: impl Isa,
        (head, queries): (usize, &[f32]),
        unit: f32,
        rows: &mut QuantizedRows,
        scores: &mut [f32],
    ) {
        let (heads, positions) = (self.heads, self.heads.positions(self.keys));
        rows.clear();
        for query in queries.chunks_exact(heads.row()) {
            rows.push(
                &query[head * heads.width..][..heads.width],
                unit / (heads.width as f32).sqrt(),
            );
        }
        let len = self.keys.len() / heads.count;
        let keys = Matrix::new(&self.keys[head * len..][..len], positions);
        rows.multiply(isa, keys, scores, positions, positions);
    }
}

impl Kernel for (Score<'_>, &mut [f32]) {
    #[inline(always)]
    fn compute(self, isa: impl Isa) {
        let (score @ Score { heads, quantization, queries, .. }, scores) = self;
        let mut rows = QuantizedRows::new(queries.len() / heads.row(), heads.width, quantization);
        for (head, scores) in scores.chunks_exact_mut(scores.len() / heads.count).enumerate() {
            score.of(isa, (head, queries), 1.0, &mut rows, scores);
        }
    }
}

/// The values of one sequence, weighted by the softmax of the scores.
pub struct Attend<'a> {
    /// The queries and the keys.
    pub score: Score<'a>,
    /// The values, as [`Pack`] wrote them.
    pub values: &'a [f32],
    /// The output, with a row for each query.
    pub y: &'a mut [f32],
}

impl Attend<'_> {
    /// Writes `y`.
    pub fn run(self, cpu: Cpu) {
        cpu.run(self);
    }
}

impl Kernel for Attend<'_> {
    #[inline(always)]
    fn compute(self, isa: impl Isa) {
        let Self { score: score @ Score { heads, quantization, queries, keys }, values, y } = self;
        let (positions, block) = (heads.positions(keys), BLOCK.min(queries.len() / heads.row()));
        let mut scores = vec![0.0; block * positions];
        let mut rows = QuantizedRows::new(block, heads.width, quantization);
        let mut weights = QuantizedRows::new(block, positions, Quantization::A14W8);
        for (head, values) in values.chunks_exact(values.len() / heads.count).enumerate() {
            let values = Matrix::new(values, heads.width);
            for (queries, y) in
                queries.chunks(BLOCK * heads.row()).zip(y.chunks_mut(BLOCK * heads.row()))
            {
                score.of(isa, (head, queries), LOG2_E, &mut rows, &mut scores);
                weights.clear();
                for scores in scores.chunks_exact(positions).take(queries.len() / heads.row()) {
                    weights.push_softmax(scores);
                }
                weights.multiply(
                    isa,
                    values,
                    &mut y[head * heads.width..],
                    heads.width,
                    heads.row(),
                );
            }
        }
    }
}
