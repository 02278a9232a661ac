//! The left-hand side of a product, and the product itself.

use crate::isa::Isa;
use crate::lanes::{exp2, highest, larger, lowest, round_product};
use crate::matrix::{Matrix, PANEL};
use crate::quantization::Quantization;

/// Rows of activations, each quantized to `low + step × number`.
pub struct QuantizedRows {
    quantization: Quantization,
    /// The length of a row, in groups of four bytes.
    depth: usize,
    /// A line for each part of each row, the high one first.
    lines: Vec<[u8; 4]>,
    lows_and_steps: Vec<(f32, f32)>,
}

impl QuantizedRows {
    /// A buffer for `count` rows of `width` values.
    pub fn new(count: usize, width: usize, quantization: Quantization) -> Self {
        let (depth, lines) =
            (width.div_ceil(4), (count * quantization.parts()).next_multiple_of(2));
        let lows_and_steps = Vec::with_capacity(count);
        Self { quantization, depth, lines: vec![[0; 4]; lines * depth], lows_and_steps }
    }

    pub fn clear(&mut self) {
        self.lows_and_steps.clear();
    }

    /// Adds `values` times `scale`.
    #[inline(always)]
    pub fn push(&mut self, values: &[f32], scale: f32) {
        let low = lowest(values);
        let step = larger(1e-30, (highest(values) - low) / self.quantization.max_activation());
        let factor = 1.0 / step;
        self.write(values, |value| round_product(value - low, factor));
        self.lows_and_steps.push((low * scale, step * scale));
    }

    /// Adds the softmax of `scores`, which are base-2 logarithms.
    #[inline(always)]
    pub fn push_softmax(&mut self, scores: &[f32]) {
        let (best, top) = (highest(scores), self.quantization.max_activation());
        let sum = self.write(scores, |score| round_product(exp2(score - best), top));
        self.lows_and_steps.push((0.0, 1.0 / sum as f32));
    }

    /// Writes the parts of the next row, whose numbers are in the low bits of what `round` gives. Gives their sum.
    #[inline(always)]
    fn write(&mut self, values: &[f32], round: impl Fn(f32) -> u32) -> u32 {
        let start = self.lows_and_steps.len() * self.quantization.parts() * self.depth;
        let (first, second) = self.lines[start..].as_flattened_mut().split_at_mut(4 * self.depth);
        let mut sum = 0;
        match self.quantization {
            Quantization::A8W7 | Quantization::A8W8 => {
                for (byte, &value) in first.iter_mut().zip(values) {
                    *byte = round(value) as u8;
                    sum += u32::from(*byte);
                }
            }
            Quantization::A14W8 => {
                for ((first, second), &value) in first.iter_mut().zip(second).zip(values) {
                    let number = round(value) as u16;
                    (*first, *second) = ((number >> 7) as u8, number as u8 & 127);
                    sum += u32::from(number);
                }
            }
        }
        sum
    }

    /// Writes `width` values of each row's product with `matrix`, the rows `stride` apart.
    #[inline(always)]
    pub fn multiply<I: Isa>(
        &self,
        isa: I,
        matrix: Matrix<'_>,
        out: &mut [f32],
        width: usize,
        stride: usize,
    ) {
        let (parts, height) = (self.quantization.parts(), I::rows(self.quantization));
        let lines = (self.lows_and_steps.len() * parts).next_multiple_of(2);
        for column in (0..width).step_by(PANEL) {
            let panel = matrix.panels(column..column + PANEL);
            for line in (0..lines).step_by(height) {
                let out = &mut out[line / parts * stride + column..];
                let place = (out, PANEL.min(width - column), stride);
                match height.min(lines - line) {
                    2 => self.tile::<2>(isa, line, panel, place),
                    4 => self.tile::<4>(isa, line, panel, place),
                    _ => self.tile::<6>(isa, line, panel, place),
                }
            }
        }
    }

    #[inline(always)]
    fn tile<const R: usize>(
        &self,
        isa: impl Isa,
        line: usize,
        panel: Matrix<'_>,
        (out, width, stride): (&mut [f32], usize, usize),
    ) {
        let parts = self.quantization.parts();
        let lines = &self.lines[line * self.depth..][..R * self.depth];
        // The places of the results come from memory while those are summed.
        #[cfg(target_arch = "x86_64")]
        for row in 0..R / parts {
            for strip in (0..PANEL).step_by(crate::matrix::STRIP) {
                crate::x86::prefetch(out.as_ptr().wrapping_add(row * stride + strip));
            }
        }
        let rows = self.lows_and_steps[line / parts..].iter().zip(out.chunks_mut(stride));
        match self.quantization {
            Quantization::A8W7 | Quantization::A8W8 => {
                let tile = match self.quantization {
                    Quantization::A8W8 => isa.tile_of_runs::<R>(lines, panel.levels),
                    _ => isa.tile::<R>(lines, panel.levels),
                };
                for (sums, (&row, out)) in tile.iter().zip(rows) {
                    write_row(|n| sums[n] as f32, row, panel, &mut out[..width]);
                }
            }
            Quantization::A14W8 => {
                let sums = isa.tile_of_pairs::<R>(lines, panel.levels);
                for ([high, low], (&row, out)) in sums.as_chunks().0.iter().zip(rows) {
                    // With the carry, rounding does not depend on how the sum is split.
                    let sum = |n: usize| {
                        ((high[n] + (low[n] >> 7)) as f32).mul_add(128.0, (low[n] & 127) as f32)
                    };
                    write_row(sum, row, panel, &mut out[..width]);
                }
            }
        }
    }
}

/// Writes a row's product with `panel`, from the `sum` of its numbers times each column's levels.
#[inline(always)]
fn write_row(sum: impl Fn(usize) -> f32, row: (f32, f32), panel: Matrix<'_>, out: &mut [f32]) {
    let ((low, step), mut values) = (row, [0.0; PANEL]);
    for (n, value) in values.iter_mut().enumerate() {
        *value =
            sum(n).mul_add(step * panel.scales[n], low.mul_add(panel.sums[n], panel.biases[n]));
    }
    match out.len() {
        PANEL => out.copy_from_slice(&values),
        _ => write_part(out, values),
    }
}

/// Writes the last, narrow panel of a row. Inlined, it would be merged with the copy of a whole panel, which then becomes a call too.
#[cold]
#[inline(never)]
fn write_part(part: &mut [f32], values: [f32; PANEL]) {
    part.copy_from_slice(&values[..part.len()]);
}
