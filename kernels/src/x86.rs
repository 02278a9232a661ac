//! The tile, for AVX-512 with VNNI and for AVX2.

use std::arch::x86_64::*;

use crate::isa::{FLOAT_PANEL, FLOAT_ROWS, Isa, Kernel, starts};
use crate::matrix::{PANEL, Quad, STRIP};
use crate::quantization::{Quantization, RUN};

const STRIPS: usize = PANEL / STRIP;

/// Starts to bring `place`, which need not exist, into the L2 cache.
#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    // SAFETY: it reads nothing, and every x86-64 has it.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(place.cast()) }
}

macro_rules! instruction_set {
    ($name:ident: $($feature:tt),*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name(());

        impl $name {
            pub fn new() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&*).then_some(Self(()))
            }

            pub fn run(self, kernel: impl Kernel) {
                $(#[target_feature(enable = $feature)])*
                fn compute(isa: $name, kernel: impl Kernel) {
                    kernel.compute(isa);
                }
                // SAFETY: `new` has found these features.
                unsafe { compute(self, kernel) }
            }
        }
    };
}

instruction_set!(Avx512: "avx512f", "avx512bw", "avx512vl", "avx512dq", "avx512vnni", "fma");
instruction_set!(Avx2: "avx2", "fma");

impl Isa for Avx512 {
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
        let rows = starts::<_, FLOAT_ROWS>(rows);
        // SAFETY: `self` proves the instructions. Each row is at least as long as `panel`.
        unsafe {
            let mut sums = [[_mm512_setzero_ps(); 2]; FLOAT_ROWS];
            for (at, weights) in panel.iter().enumerate() {
                let halves =
                    [_mm512_loadu_ps(weights.as_ptr()), _mm512_loadu_ps(weights[16..].as_ptr())];
                for (row, sums) in rows.iter().zip(&mut sums) {
                    for (sum, half) in sums.iter_mut().zip(halves) {
                        *sum = _mm512_fmadd_ps(_mm512_set1_ps(*row.add(at)), half, *sum);
                    }
                }
            }
            std::mem::transmute(sums)
        }
    }

    #[inline(always)]
    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        let depth = rows.len() / R;
        assert_eq!(panel.len(), STRIPS * depth);
        let (rows, strips) = (starts::<_, R>(rows), starts::<_, STRIPS>(panel));
        // SAFETY: `self` proves the instructions. Each row and strip is `depth` long.
        unsafe {
            let mut sums = [[_mm512_setzero_si512(); STRIPS]; R];
            for at in 0..depth {
                let mut levels = [_mm512_setzero_si512(); STRIPS];
                for (strip, levels) in strips.iter().zip(&mut levels) {
                    *levels = _mm512_loadu_si512(strip.add(at).cast());
                    // The next panel comes from memory while this one serves its other tiles.
                    prefetch(strip.wrapping_add(at + panel.len()));
                }
                for (row, sums) in rows.iter().zip(&mut sums) {
                    let parts = _mm512_set1_epi32(i32::from_ne_bytes(*row.add(at)));
                    for (sum, levels) in sums.iter_mut().zip(levels) {
                        *sum = _mm512_dpbusd_epi32(*sum, parts, levels);
                    }
                }
            }
            std::mem::transmute_copy(&sums)
        }
    }
}

impl Isa for Avx2 {
    #[inline(always)]
    fn rows(quantization: Quantization) -> usize {
        if quantization == Quantization::A8W8 { 6 } else { 4 }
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
            // SAFETY: `self` proves the instructions. Each row is at least as long as `panel`.
            let sums: [[f32; 16]; FLOAT_ROWS] = unsafe {
                let mut sums = [[_mm256_setzero_ps(); 2]; FLOAT_ROWS];
                for (at, weights) in panel.iter().enumerate() {
                    let quarters: [__m256; 2] =
                        bytemuck::cast::<[f32; 16], _>(weights.as_chunks().0[half]);
                    for (row, sums) in rows.iter().zip(&mut sums) {
                        for (sum, quarter) in sums.iter_mut().zip(quarters) {
                            *sum = _mm256_fmadd_ps(_mm256_set1_ps(*row.add(at)), quarter, *sum);
                        }
                    }
                }
                std::mem::transmute(sums)
            };
            for (row, sums) in tile.iter_mut().zip(sums) {
                row.as_chunks_mut().0[half] = sums;
            }
        }
        tile
    }

    #[inline(always)]
    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        let depth = rows.len() / R;
        assert_eq!(panel.len(), STRIPS * depth);
        let mut tile = [[0; PANEL]; R];
        for (strip, quads) in panel.chunks_exact(depth).enumerate() {
            // SAFETY: `self` proves the instructions.
            let sums = unsafe { strip_avx2::<R>(rows, quads) };
            for (row, sums) in tile.iter_mut().zip(sums) {
                row.as_chunks_mut().0[strip] = sums;
            }
        }
        tile
    }

    #[inline(always)]
    fn tile_of_runs<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        let depth = rows.len() / R;
        assert_eq!(panel.len(), STRIPS * depth);
        // SAFETY: `self` proves the instructions, and the tile has the size of the result.
        unsafe {
            let mut tile = [[[_mm256_setzero_si256(); 2]; STRIPS]; R];
            for (strip, quads) in panel.chunks_exact(depth).enumerate() {
                add_strip_avx2(rows, quads, strip, &mut tile);
            }
            std::mem::transmute_copy(&tile)
        }
    }

    /// Joins the parts into numbers of 16 bits, which take half the multiplications.
    #[inline(always)]
    fn tile_of_pairs<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        /// The groups of four that are summed at a time. At most 258, beyond which a sum may not fit in 32 bits.
        const STRETCH: usize = 128;
        const PAIRS: usize = 2;
        let (depth, mut tile) = (rows.len() / R, [[0; PANEL]; R]);
        let mut numbers = [[[0_i16; 4]; STRETCH]; PAIRS];
        for start in (0..depth).step_by(STRETCH) {
            for (numbers, pair) in numbers.iter_mut().zip(rows.chunks_exact(2 * depth)) {
                let parts = pair[start..depth].as_flattened().iter();
                let parts = parts.zip(pair[depth + start..].as_flattened());
                for (number, (&high, &low)) in numbers.as_flattened_mut().iter_mut().zip(parts) {
                    *number = i16::from(high) << 7 | i16::from(low);
                }
            }
            for (strip, quads) in panel.chunks_exact(depth).enumerate() {
                // SAFETY: `self` proves the instructions.
                let sums: [[[i32; 2]; STRIP]; PAIRS] = unsafe {
                    let mut sums = [[_mm256_setzero_si256(); 4]; PAIRS];
                    for (at, quad) in quads[start..].iter().take(STRETCH).enumerate() {
                        let quarters = std::mem::transmute::<Quad, [__m128i; 4]>(*quad);
                        prefetch(quads.as_ptr().wrapping_add(start + at + panel.len()));
                        for (numbers, sums) in numbers.iter().zip(&mut sums).take(R / 2) {
                            let numbers = _mm256_set1_epi64x(bytemuck::cast(numbers[at]));
                            for (sum, levels) in sums.iter_mut().zip(quarters) {
                                let twos = _mm256_madd_epi16(numbers, _mm256_cvtepi8_epi16(levels));
                                *sum = _mm256_add_epi32(*sum, twos);
                            }
                        }
                    }
                    std::mem::transmute(sums)
                };
                for ([high, low], sums) in tile.as_chunks_mut().0.iter_mut().zip(sums) {
                    for (n, [a, b]) in sums.into_iter().enumerate() {
                        high[strip * STRIP + n] += (a + b) >> 7;
                        low[strip * STRIP + n] += (a + b) & 127;
                    }
                }
            }
        }
        tile
    }
}

/// One strip of a tile. Inlined, it would share its 16 registers with the strips before it.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn strip_avx2<const R: usize>(rows: &[[u8; 4]], quads: &[Quad]) -> [[i32; STRIP]; R] {
    assert_eq!(rows.len(), R * quads.len());
    let (rows, mut sums) = (starts::<_, R>(rows), [[_mm256_setzero_si256(); 2]; R]);
    for (at, quad) in quads.iter().enumerate() {
        let halves: [__m256i; 2] = bytemuck::cast(*quad);
        prefetch(quads.as_ptr().wrapping_add(at + STRIPS * quads.len()));
        for (row, sums) in rows.iter().zip(&mut sums) {
            // SAFETY: each row is as long as `quads`.
            let parts = _mm256_set1_epi32(i32::from_ne_bytes(unsafe { *row.add(at) }));
            for (sum, levels) in sums.iter_mut().zip(halves) {
                let pairs = _mm256_maddubs_epi16(parts, levels);
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
            }
        }
    }
    sums.map(bytemuck::cast)
}

/// Adds one `strip` to a `tile`. The registers hold the weights of a run, so the 32-bit sums are in memory.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn add_strip_avx2<const R: usize>(
    rows: &[[u8; 4]],
    quads: &[Quad],
    strip: usize,
    tile: &mut [[[__m256i; 2]; STRIPS]; R],
) {
    assert_eq!(rows.len(), R * quads.len());
    let (rows, (runs, rest)) = (starts::<_, R>(rows), quads.as_chunks::<RUN>());
    let mut wide = tile.each_mut().map(|row| &mut row[strip]);
    // SAFETY: each row is as long as `quads`.
    unsafe {
        for (n, run) in runs.iter().enumerate() {
            add_run_avx2(rows.map(|row| row.add(n * RUN)), run, &mut wide);
        }
        for (at, quad) in (runs.len() * RUN..).zip(rest) {
            add_run_avx2(rows.map(|row| row.add(at)), std::array::from_ref(quad), &mut wide);
        }
    }
}

/// Adds the products of `rows` with a `run` to their `wide` sums.
///
/// # Safety
/// Each row is as long as `run`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn add_run_avx2<const R: usize, const N: usize>(
    rows: [*const [u8; 4]; R],
    run: &[Quad; N],
    wide: &mut [&mut [__m256i; 2]; R],
) {
    let run = run.map(bytemuck::cast::<Quad, [__m256i; 2]>);
    for (row, wide) in rows.into_iter().zip(wide) {
        let mut sums = [_mm256_setzero_si256(); 2];
        for (at, halves) in run.into_iter().enumerate() {
            // SAFETY: by the caller's promise.
            let parts = _mm256_set1_epi32(i32::from_ne_bytes(unsafe { *row.add(at) }));
            for (sum, levels) in sums.iter_mut().zip(halves) {
                *sum = _mm256_add_epi16(*sum, _mm256_maddubs_epi16(parts, levels));
            }
        }
        for (wide, sum) in wide.iter_mut().zip(sums) {
            let sum = _mm256_add_epi32(*wide, _mm256_madd_epi16(sum, _mm256_set1_epi16(1)));
            // SAFETY: it is a reference. After a plain write, the compiler would keep the sum on the
            // stack, unaligned, which costs a fifth of the speed.
            unsafe { std::ptr::write_volatile(wide, sum) };
        }
    }
}
