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
        let (outputs, shift) = (biases.len(), usize::from(pools));
        let inputs = kernel.len() / (PATCH * PATCH * outputs);
        let image = Image { x, height: x.len() / (width * inputs), width, channels: inputs };
        let tiles = width.div_ceil(TILE);
        // A line for each place of each tile's patch. The spare lanes keep places out of each other's cache sets.
        let (groups, rows) = (inputs.div_ceil(LANES), tiles.next_multiple_of(FLOAT_ROWS));
        let (patch_stride, product_stride) = (rows * groups + 1, rows * outputs / LANES + 1);
        let mut scratch = vec![0.0; (PATCH * PATCH * (patch_stride + product_stride) + 1) * LANES];
        // Lanes that lay across two cache lines would cost twice as much.
        let unaligned = scratch.as_ptr().align_offset(size_of::<Lanes>()).min(LANES);
        let (patches, products) = scratch[unaligned..]
            .as_chunks_mut::<LANES>()
            .0
            .split_at_mut(PATCH * PATCH * patch_stride);

        let line = (width >> shift) * outputs;
        for (band, y) in y.chunks_mut((TILE >> shift) * line).enumerate() {
            for tile in 0..tiles {
                for group in 0..groups {
                    let pixel = |row: usize, column: usize| {
                        image.lanes(band * TILE + row, tile * TILE + column, group)
                    };
                    both_ways(Forward, pixel, |row, column, lanes| {
                        patches[(row * PATCH + column) * patch_stride + tile * groups + group] =
                            lanes;
                    });
                }
            }
            for (place, matrix) in kernel.chunks_exact(inputs * outputs).enumerate() {
                let patches = patches[place * patch_stride..][..rows * groups].as_flattened();
                let products = products[place * product_stride..].as_flattened_mut();
                multiply(isa, patches, groups * LANES, matrix, outputs, products);
            }
            for tile in 0..tiles {
                for (group, biases) in biases.as_chunks::<LANES>().0.iter().enumerate() {
                    let products = &products[tile * outputs / LANES + group..];
                    let mut results = [[[0.0; LANES]; TILE]; TILE];
                    both_ways(
                        Backward,
                        |row, column| products[(row * PATCH + column) * product_stride],
                        |row, column, lanes| {
                            let result = &mut results[row >> shift][column >> shift];
                            for n in 0..LANES {
                                result[n] = larger(result[n], lanes[n] + biases[n]);
                            }
                        },
                    );
                    let (left, side) = ((tile * TILE) >> shift, TILE >> shift);
                    for (results, y) in results.iter().zip(y.chunks_exact_mut(line)) {
                        let pixels = y[left * outputs..].as_chunks_mut::<LANES>().0.iter_mut();
                        for (pixel, result) in
                            pixels.skip(group).step_by(outputs / LANES).zip(&results[..side])
                        {
                            *pixel = *result;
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
    /// One `group` of a pixel's channels. `row` and `column` count from the border of zeros.
    #[inline(always)]
    fn lanes(&self, row: usize, column: usize, group: usize) -> Lanes {
        let (row, column) = (row.wrapping_sub(1), column.wrapping_sub(1));
        if row >= self.height || column >= self.width {
            return [0.0; LANES];
        }
        let pixel =
            &self.x[(row * self.width + column) * self.channels..][group * LANES..self.channels];
        #[cfg(target_arch = "x86_64")]
        crate::x86::prefetch(pixel.as_ptr().wrapping_add(2 * TILE * self.channels));
        match pixel.first_chunk() {
            Some(whole) => *whole,
            None => padded(pixel),
        }
    }
}

#[cold]
#[inline(never)]
fn padded(channels: &[f32]) -> Lanes {
    from_fn(|n| channels.get(n).copied().unwrap_or(0.0))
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

/// Applies `transform` to the rows and then to the columns of a patch. Both `read` and `write` take a row and a column.
#[inline(always)]
fn both_ways<const N: usize>(
    transform: impl Transform<N>,
    read: impl Fn(usize, usize) -> Lanes,
    mut write: impl FnMut(usize, usize, Lanes),
) {
    let mut rows = [[[0.0; LANES]; N]; PATCH];
    for (row, results) in rows.iter_mut().enumerate() {
        let mut values = [[0.0; LANES]; PATCH];
        for (column, lanes) in values.iter_mut().enumerate() {
            *lanes = read(row, column);
        }
        *results = in_lanes(transform, values.each_ref());
    }
    let [a, b, c, d, e, f] = &rows;
    for column in 0..N {
        let results = in_lanes(
            transform,
            [&a[column], &b[column], &c[column], &d[column], &e[column], &f[column]],
        );
        for (row, lanes) in results.iter().enumerate() {
            write(row, column, *lanes);
        }
    }
}

#[inline(always)]
fn in_lanes<const N: usize>(
    transform: impl Transform<N>,
    [a, b, c, d, e, f]: [&Lanes; PATCH],
) -> [Lanes; N] {
    let mut results = [[0.0; LANES]; N];
    for n in 0..LANES {
        let values = transform.apply([a[n], b[n], c[n], d[n], e[n], f[n]]);
        for row in 0..N {
            results[row][n] = values[row];
        }
    }
    results
}
