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

    /// Makes each of the first of some packed `keys` weigh in [`Attend`] as if it were there so many times.
    pub fn repeat_keys(self, keys: &mut [f32], counts: &[i64]) {
        let positions = self.positions(keys);
        for words in keys.chunks_exact_mut(keys.len() / self.count) {
            let biases = words.len() - positions;
            let repeated = words[biases..].iter_mut().zip(counts).filter(|(_, count)| **count != 1);
            repeated.for_each(|(bias, &count)| *bias = (count as f32).log2());
        }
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

/// The keys of the distances between frames, which Transformer-XL's attention adds to those of the frames.
#[derive(Clone, Copy)]
pub struct Distances<'a> {
    /// The keys, as [`Self::pack`] wrote them.
    pub keys: &'a [f32],
    /// The frame of the first query.
    pub first_query: usize,
}

impl Distances<'_> {
    /// Packs `keys`, which have a row for each distance of a query after its key, from n − 1 down to −n.
    /// That serves sequences of up to n frames, which is a multiple of 32. These keys are scored by
    /// a query plus `offset`. The shape is [`Heads::shape`].
    pub fn pack(
        heads: Heads,
        quantization: Quantization,
        keys: &[f32],
        offset: &[f32],
    ) -> Vec<f32> {
        let (role, count) = (Role::Keys(quantization), keys.len() / heads.row());
        assert!(count.is_multiple_of(PANEL));
        let mut packed = vec![0.0; heads.shape(role, count).iter().product()];
        Pack { heads, role, x: keys, packed: &mut packed }.run(Cpu::PLAIN);
        let (len, unit) = (packed.len() / heads.count, LOG2_E / (heads.width as f32).sqrt());
        let offsets = offset.chunks_exact(heads.width);
        for (head, (words, offset)) in packed.chunks_exact_mut(len).zip(offsets).enumerate() {
            for (bias, key) in words[len - count..].iter_mut().zip(keys.chunks_exact(heads.row())) {
                let products = offset.iter().zip(&key[head * heads.width..]).map(|(a, b)| a * b);
                *bias = unit * products.sum::<f32>();
            }
        }
        packed
    }

    /// Adds to the rows of `scores`, which are `positions` long, those of the `queries` of one `head`,
    /// from the one numbered `query` on. `products` is only scratch space.
    #[inline(always)]
    fn add_scores(
        &self,
        isa: impl Isa,
        (heads, head): (Heads, usize),
        (queries, query): (&QuantizedRows, usize),
        (scores, positions): (&mut [f32], usize),
        products: &mut Vec<f32>,
    ) {
        let (reach, len) = (heads.positions(self.keys) / 2, self.keys.len() / heads.count);
        // The column of a row's distance from the first frame. Later frames have the columns after it.
        let origin = |row: usize| reach - 1 - (self.first_query + query + row);
        let count = scores.len() / positions;
        let start = origin(count - 1) / PANEL * PANEL;
        let end = (origin(0) + positions).next_multiple_of(PANEL).min(2 * reach);
        let keys = Matrix::new(&self.keys[head * len..][..len], 2 * reach).panels(start..end);
        products.resize(count * (end - start), 0.0);
        queries.multiply(isa, keys, products, end - start, end - start);
        let rows = scores.chunks_exact_mut(positions).zip(products.chunks_exact(end - start));
        for (row, (scores, products)) in rows.enumerate() {
            for (score, product) in scores.iter_mut().zip(&products[origin(row) - start..]) {
                *score += product;
            }
        }
    }
}

/// The values of one sequence, weighted by the softmax of the scores.
pub struct Attend<'a> {
    /// The queries and the keys.
    pub score: Score<'a>,
    /// The values, as [`Pack`] wrote them.
    pub values: &'a [f32],
    /// What the distance between a query and a key adds to their score, if anything.
    pub distances: Option<Distances<'a>>,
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
        let Self { score, values, distances, y } = self;
        let Score { heads, quantization, queries, keys } = score;
        let (positions, block) = (heads.positions(keys), BLOCK.min(queries.len() / heads.row()));
        let (mut scores, mut products) = (vec![0.0; block * positions], Vec::new());
        let mut rows = QuantizedRows::new(block, heads.width, quantization);
        let mut weights = QuantizedRows::new(block, positions, Quantization::A14W8);
        for (head, values) in values.chunks_exact(values.len() / heads.count).enumerate() {
            let values = Matrix::new(values, heads.width);
            let blocks = queries.chunks(BLOCK * heads.row()).zip(y.chunks_mut(BLOCK * heads.row()));
            for (n, (queries, y)) in blocks.enumerate() {
                let scores = &mut scores[..queries.len() / heads.row() * positions];
                score.of(isa, (head, queries), LOG2_E, &mut rows, scores);
                if let Some(distances) = distances {
                    let (queries, scores) = ((&rows, n * BLOCK), (&mut *scores, positions));
                    distances.add_scores(isa, (heads, head), queries, scores, &mut products);
                }
                weights.clear();
                for scores in scores.chunks_exact(positions) {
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
