//! A 3×3 convolution in f32 with a quarter of the multiplications: Winograd's F(4×4, 3×3).
//!
//! A patch of 6×6 pixels is transformed, multiplied place by place with the transformed kernel, and
//! transformed back into a tile of 4×4 results. See Lavin and Gray, arXiv 1509.09308.

use std::array::from_fn;

use crate::cpu::Cpu;
use crate::isa::{FLOAT_PANEL, FLOAT_ROWS, Isa, Kernel};
use crate::lanes::larger;

const TILE: usize = 4;
const PATCH: usize = 6;
/// The channels that are transformed side by side.
const LANES: usize = 16;

type Lanes = [f32; LANES];

/// A 3×3 convolution with zeros beyond the image's edges, followed by ReLU.
pub struct Conv3x3<'a> {
    /// The image, as `[height, width, channels]`.
    pub x: &'a [f32],
    /// The image's width.
    pub width: usize,
    /// What [`Self::pack`] gives.
    pub kernel: &'a [f32],
    /// A value for each channel of the result. Their number is a multiple of 32.
    pub biases: &'a [f32],
    /// Whether only the largest of each 2×2 results is kept. An odd last row or column is then dropped.
    pub pools: bool,
    /// The result, with its channels last.
    pub y: &'a mut [f32],
}

impl Conv3x3<'_> {
    /// Transforms `weights`, which are `[outputs, inputs, 3, 3]`, into `[36, panels, inputs, 32]`.
    pub fn pack(weights: &[f32], outputs: usize) -> Vec<f32> {
        assert!(outputs.is_multiple_of(FLOAT_PANEL), "{outputs} channels do not fill their panels");
        let spread = |[a, b, c]: [f64; 3]| {
            let (outer, weighted) = (a + c, a / 4.0 + c);
            [
                a / 4.0,
                -(outer + b) / 6.0,
                -(outer - b) / 6.0,
                (weighted + b / 2.0) / 6.0,
                (weighted - b / 2.0) / 6.0,
                c,
            ]
        };
        let inputs = weights.len() / 9 / outputs;
        let mut packed = vec![0.0; PATCH * PATCH * inputs * outputs];
        for (n, taps) in weights.chunks_exact(9).enumerate() {
            let (output, input) = (n / inputs, n % inputs);
            let rows: [_; 3] =
                from_fn(|row| spread(from_fn(|column| taps[3 * row + column].into())));
            let at = (output / FLOAT_PANEL * inputs + input) * FLOAT_PANEL + output % FLOAT_PANEL;
            for (place, matrix) in packed.chunks_exact_mut(inputs * outputs).enumerate() {
                matrix[at] = spread(rows.map(|row| row[place % PATCH]))[place / PATCH] as f32;
            }
        }
        packed
    }

    /// Writes `y`.
    pub fn run(self, cpu: Cpu) {
        cpu.run(self);
    }
}

impl Kernel for Conv3x3<'_> {
    #[inline(always)]
    fn compute(self, isa: impl Isa) {
        let Self { x, width, kernel, biases, pools, y } = self;
        let (outputs, shrink) = (biases.len(), 1 + usize::from(pools));
        let inputs = kernel.len() / (PATCH * PATCH * outputs);
        let image = Image { x, height: x.len() / (width * inputs), width, channels: inputs };
        let tiles = width.div_ceil(TILE);
        // A line for each place of each tile's patch. The spare lanes keep places out of each other's cache sets.
        let (groups, rows) = (inputs.div_ceil(LANES), tiles.next_multiple_of(FLOAT_ROWS));
        let (patch_stride, product_stride) = (rows * groups + 1, rows * outputs / LANES + 1);
        let mut patches = vec![[0.0; LANES]; PATCH * PATCH * patch_stride];
        let mut products = vec![[0.0; LANES]; PATCH * PATCH * product_stride];

        let line = width / shrink * outputs;
        for (band, y) in y.chunks_mut(TILE / shrink * line).enumerate() {
            for tile in 0..tiles {
                for group in 0..groups {
                    let patch = image.patch(band * TILE, tile * TILE, group * LANES);
                    for (place, lanes) in
                        both_ways(patch, Forward).as_flattened().iter().enumerate()
                    {
                        patches[place * patch_stride + tile * groups + group] = *lanes;
                    }
                }
            }
            for (place, matrix) in kernel.chunks_exact(inputs * outputs).enumerate() {
                let patches = patches[place * patch_stride..][..rows * groups].as_flattened();
                let products = products[place * product_stride..].as_flattened_mut();
                multiply(isa, patches, groups * LANES, matrix, outputs, products);
            }
            for tile in 0..tiles {
                for (group, biases) in biases.as_chunks::<LANES>().0.iter().enumerate() {
                    let mut patch = [[[0.0; LANES]; PATCH]; PATCH];
                    for (place, lanes) in patch.as_flattened_mut().iter_mut().enumerate() {
                        *lanes = products[place * product_stride + tile * outputs / LANES + group];
                    }
                    let results = both_ways(patch, Backward);
                    for (row, y) in y.chunks_exact_mut(line).enumerate() {
                        let pixels = y[tile * TILE / shrink * outputs..].chunks_exact_mut(outputs);
                        for (column, pixel) in pixels.take(TILE / shrink).enumerate() {
                            let pixel = &mut pixel.as_chunks_mut::<LANES>().0[group];
                            let (row, column) = (row * shrink, column * shrink);
                            let (above, below) = (&results[row], &results[row + shrink - 1]);
                            let right = column + shrink - 1;
                            for n in 0..LANES {
                                let left = larger(above[column][n], below[column][n]);
                                let right = larger(above[right][n], below[right][n]);
                                pixel[n] = larger(larger(left, right) + biases[n], 0.0);
                            }
                        }
                    }
                }
            }
        }
    }
}

struct Image<'a> {
    x: &'a [f32],
    height: usize,
    width: usize,
    channels: usize,
}

impl Image<'_> {
    /// The pixels that the tile at `top` and `left` depends on, from one `channel` on.
    #[inline(always)]
    fn patch(&self, top: usize, left: usize, channel: usize) -> [[Lanes; PATCH]; PATCH] {
        let mut patch = [[[0.0; LANES]; PATCH]; PATCH];
        for (place, lanes) in patch.as_flattened_mut().iter_mut().enumerate() {
            let (row, column) =
                ((top + place / PATCH).wrapping_sub(1), (left + place % PATCH).wrapping_sub(1));
            if row < self.height && column < self.width {
                let pixel =
                    &self.x[(row * self.width + column) * self.channels..][channel..self.channels];
                match pixel.first_chunk() {
                    Some(whole) => *lanes = *whole,
                    None => lanes[..pixel.len()].copy_from_slice(pixel),
                }
            }
        }
        patch
    }
}

/// Writes the product of `rows`, which are `stride` apart, and a packed `matrix` with so many `outputs`.
#[inline(always)]
fn multiply(
    isa: impl Isa,
    rows: &[f32],
    stride: usize,
    matrix: &[f32],
    outputs: usize,
    y: &mut [f32],
) {
    let panels = matrix.as_chunks().0.chunks_exact(matrix.len() / outputs);
    for (n, panel) in panels.enumerate() {
        for (rows, y) in
            rows.chunks_exact(FLOAT_ROWS * stride).zip(y.chunks_mut(FLOAT_ROWS * outputs))
        {
            for (sums, y) in isa.float_tile(rows, panel).iter().zip(y.chunks_exact_mut(outputs)) {
                y.as_chunks_mut().0[n] = *sums;
            }
        }
    }
}

/// A linear map from a patch's row or column to `N` values.
trait Transform<const N: usize>: Copy {
    fn apply(self, values: [f32; PATCH]) -> [f32; N];
}

/// From pixels to what is multiplied with the kernel.
#[derive(Clone, Copy)]
struct Forward;

/// From products to results.
#[derive(Clone, Copy)]
struct Backward;

impl Transform<PATCH> for Forward {
    #[inline(always)]
    fn apply(self, [a, b, c, d, e, f]: [f32; PATCH]) -> [f32; PATCH] {
        let (even, odd) = (c.mul_add(-4.0, e), b.mul_add(-4.0, d));
        [
            a.mul_add(4.0, c.mul_add(-5.0, e)),
            even + odd,
            even - odd,
            (d - b).mul_add(2.0, e - c),
            (d - b).mul_add(-2.0, e - c),
            b.mul_add(4.0, d.mul_add(-5.0, f)),
        ]
    }
}

impl Transform<TILE> for Backward {
    #[inline(always)]
    fn apply(self, [a, b, c, d, e, f]: [f32; PATCH]) -> [f32; TILE] {
        [
            a + (b + c) + (d + e),
            (d - e).mul_add(2.0, b - c),
            (d + e).mul_add(4.0, b + c),
            (d - e).mul_add(8.0, b - c) + f,
        ]
    }
}

/// `patch` with `transform` applied to its rows and then to its columns.
#[inline(always)]
fn both_ways<const N: usize>(
    patch: [[Lanes; PATCH]; PATCH],
    transform: impl Transform<N>,
) -> [[Lanes; N]; N] {
    transposed(&transposed(&patch, transform), transform)
}

/// The transform of each of `rows`, as a column.
#[inline(always)]
fn transposed<const R: usize, const N: usize>(
    rows: &[[Lanes; PATCH]; R],
    transform: impl Transform<N>,
) -> [[Lanes; R]; N] {
    let mut result = [[[0.0; LANES]; R]; N];
    for (column, [a, b, c, d, e, f]) in rows.iter().enumerate() {
        for n in 0..LANES {
            for (row, value) in
                result.iter_mut().zip(transform.apply([a[n], b[n], c[n], d[n], e[n], f[n]]))
            {
                row[column][n] = value;
            }
        }
    }
    result
}
