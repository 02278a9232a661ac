//! What an instruction set gives the kernels, and its definition in plain loops.

use crate::matrix::{PANEL, Quad, STRIP};
use crate::quantization::Quantization;

/// The rows and the columns of a tile in f32.
pub const FLOAT_ROWS: usize = 6;
pub const FLOAT_PANEL: usize = 32;

/// Work that is compiled once for each instruction set.
///
/// `compute`, and all that it calls, is `#[inline(always)]`: only so is it compiled for the instruction set.
pub trait Kernel {
    fn compute(self, isa: impl Isa);
}

/// An instruction set. A value of the type proves that the processor has its instructions.
pub trait Isa: Copy {
    /// The rows of a tile, which are as many as keep their sums in registers: 4 or 6.
    fn rows(quantization: Quantization) -> usize;

    /// The dot product of each of `R` rows of bytes with each column of `panel`, which is as deep.
    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R];

    /// The dot product of the start of each of [`FLOAT_ROWS`] `rows` with each column of `panel`.
    fn float_tile(
        self,
        rows: &[f32],
        panel: &[[f32; FLOAT_PANEL]],
    ) -> [[f32; FLOAT_PANEL]; FLOAT_ROWS];

    /// Like [`Self::tile`] for pairs of a high and a low part. Of a pair's sums, only `128 × high + low` is defined.
    #[inline(always)]
    fn tile_of_pairs<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        self.tile(rows, panel)
    }

    /// Like [`Self::tile`] for a `panel` that is quantized as [`Quantization::A8W8`].
    #[inline(always)]
    fn tile_of_runs<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        self.tile(rows, panel)
    }
}

/// Pointers to the starts of the `N` equal parts of `items`.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub fn starts<T, const N: usize>(items: &[T]) -> [*const T; N] {
    std::array::from_fn(|n| items.as_ptr().wrapping_add(n * (items.len() / N)))
}

/// Plain loops, without intrinsics.
#[derive(Clone, Copy)]
pub struct Plain;

impl Isa for Plain {
    fn rows(_: Quantization) -> usize {
        4
    }

    fn float_tile(
        self,
        rows: &[f32],
        panel: &[[f32; FLOAT_PANEL]],
    ) -> [[f32; FLOAT_PANEL]; FLOAT_ROWS] {
        let dot = |row: usize, column: usize| {
            let pairs = rows[row * rows.len() / FLOAT_ROWS..].iter().zip(panel);
            pairs.fold(0.0, |sum, (x, weights)| x.mul_add(weights[column], sum))
        };
        std::array::from_fn(|row| std::array::from_fn(|column| dot(row, column)))
    }

    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        let depth = rows.len() / R;
        let dot = |row: usize, column: usize| {
            let strip = &panel[column / STRIP * depth..][..depth];
            let levels = strip.iter().flat_map(|quad| quad[column % STRIP]);
            let bytes = rows[row * depth..].as_flattened();
            levels.zip(bytes).map(|(level, &byte)| i32::from(level) * i32::from(byte)).sum()
        };
        std::array::from_fn(|row| std::array::from_fn(|column| dot(row, column)))
    }
}
