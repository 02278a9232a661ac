//! The tile, for NEON with the dot-product instructions.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use crate::isa::{FLOAT_PANEL, FLOAT_ROWS, Isa, Kernel, starts};
use crate::matrix::{PANEL, Quad, STRIP};
use crate::quantization::Quantization;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neon(());

impl Neon {
    pub fn new() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    /// Every 64-bit Arm has the vectors and the fused multiply-add that the plain loops need.
    pub fn run(self, kernel: impl Kernel) {
        kernel.compute(self);
    }
}

impl Isa for Neon {
    #[inline(always)]
    fn rows(_: Quantization) -> usize {
        6
    }

    #[inline(always)]
    fn float_tile(
        self,
        rows: &[f32],
        panel: &[[f32; FLOAT_PANEL]],
    ) -> [[f32; FLOAT_PANEL]; FLOAT_ROWS] {
        assert!(rows.len() >= FLOAT_ROWS * panel.len());
        let (rows, mut tile) = (starts::<_, FLOAT_ROWS>(rows), [[0.0; FLOAT_PANEL]; FLOAT_ROWS]);
        for half in 0..2 {
            // SAFETY: every 64-bit Arm has these instructions. Each row is at least as long as `panel`.
            let sums: [[f32; 16]; FLOAT_ROWS] = unsafe {
                let mut sums = [[vdupq_n_f32(0.0); 4]; FLOAT_ROWS];
                for (at, weights) in panel.iter().enumerate() {
                    let eighths: [float32x4_t; 4] =
                        bytemuck::cast::<[f32; 16], _>(weights.as_chunks().0[half]);
                    for (row, sums) in rows.iter().zip(&mut sums) {
                        for (sum, eighth) in sums.iter_mut().zip(eighths) {
                            *sum = vfmaq_n_f32(*sum, eighth, *row.add(at));
                        }
                    }
                }
                bytemuck::cast(sums)
            };
            for (row, sums) in tile.iter_mut().zip(sums) {
                row.as_chunks_mut().0[half] = sums;
            }
        }
        tile
    }

    /// `udot` takes both sides as unsigned, so each level has 128 added, and 128 times the row's sum is taken off.
    #[inline(always)]
    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        let depth = rows.len() / R;
        assert_eq!(panel.len(), PANEL / STRIP * depth);
        let excess: [u32; R] = std::array::from_fn(|row| {
            let bytes = rows[row * depth..][..depth].as_flattened();
            128 * bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>()
        });
        let mut tile = [[0; PANEL]; R];
        for (n, quads) in panel.chunks_exact(depth).enumerate() {
            // SAFETY: `self` proves the instructions.
            let sums = unsafe { strip(rows, quads, excess) };
            for (row, sums) in tile.iter_mut().zip(sums) {
                row.as_chunks_mut().0[n] = sums;
            }
        }
        tile
    }
}

/// One strip of a tile, with its row's `excess` taken from each sum. The sums take 24 of the 32 registers.
#[inline(never)]
#[target_feature(enable = "dotprod")]
fn strip<const R: usize>(rows: &[[u8; 4]], quads: &[Quad], excess: [u32; R]) -> [[i32; STRIP]; R] {
    assert_eq!(rows.len(), R * quads.len());
    let (rows, mut sums) = (starts::<_, R>(rows), [[vdupq_n_u32(0); 4]; R]);
    for (sums, excess) in sums.iter_mut().zip(excess) {
        *sums = [vdupq_n_u32(excess.wrapping_neg()); 4];
    }
    for (at, quad) in quads.iter().enumerate() {
        let mut quarters: [uint8x16_t; 4] = bytemuck::cast(*quad);
        for levels in &mut quarters {
            *levels = veorq_u8(*levels, vdupq_n_u8(128));
        }
        for (row, sums) in rows.iter().zip(&mut sums) {
            // SAFETY: each row is as long as `quads`.
            let parts = vdupq_n_u32(u32::from_ne_bytes(unsafe { *row.add(at) }));
            for (sum, levels) in sums.iter_mut().zip(quarters) {
                // SAFETY: it touches only these registers. The intrinsic for it is not in stable Rust.
                unsafe {
                    asm!(
                        "udot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                        inout(vreg) *sum, in(vreg) levels, in(vreg) parts,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
            }
        }
    }
    sums.map(bytemuck::cast)
}
