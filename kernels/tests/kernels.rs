//! Each kernel against f64 arithmetic, and on each instruction set against the plain one, bit for bit.
//!
//! The tests of an instruction set that this processor lacks are reported as ignored.

use earrow_kernels::*;
use libtest_mimic::{Arguments, Trial};

macro_rules! named {
    ($($test:ident),*) => { [$((stringify!($test), $test as fn(Cpu))),*] };
}

fn main() {
    let tests = named![
        a_linear_layer_is_off_by_no_more_than_its_rounding,
        the_largest_activations_and_weights_do_not_saturate_and_a_flat_row_is_kept,
        attention_is_off_by_no_more_than_its_rounding,
        a_repeated_key_weighs_as_its_copies_do,
        each_activation_follows_its_formula,
        distances_add_to_the_scores_wherever_the_queries_start,
        a_depthwise_convolution_sees_zeros_beyond_the_ends,
        an_lstm_follows_its_equations_in_either_direction,
        a_3x3_convolution_is_the_sum_over_its_taps_at_any_size
    ];
    let trials = Cpu::NAMES.into_iter().chain([Cpu::PLAIN.name()]).flat_map(|set| {
        let cpu = Cpu::available().into_iter().chain([Cpu::PLAIN]).find(|cpu| cpu.name() == set);
        tests.map(|(name, test)| {
            let run =
                move || cpu.map(test).ok_or_else(|| format!("this processor has no {set}").into());
            Trial::test(format!("{set}::{name}"), run).with_ignored_flag(cpu.is_none())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

/// Evenly spread from −1 to 1, around `centre`.
fn numbers(count: usize, seed: u32, centre: f32) -> Vec<f32> {
    let next = |state: &u32| Some(state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453));
    let states = std::iter::successors(Some(seed), next).skip(3).take(count);
    states.map(|state| (state >> 8) as f32 / (1 << 23) as f32 - 1.0 + centre).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// The root of the mean square difference, as a share of the spread of what is `expected`.
fn error(found: &[f32], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let mean = expected.iter().sum::<f64>() / expected.len() as f64;
    let off: f64 = found.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
    (off / expected.iter().map(|x| (x - mean).powi(2)).sum::<f64>()).sqrt()
}

/// What `run` gives for `rows` on `cpu`, which must be what plain loops give, and what each row gives alone.
fn checked(
    cpu: Cpu,
    rows: &[f32],
    width: usize,
    run: impl Fn(Cpu, &[f32]) -> Vec<f32>,
) -> Vec<f32> {
    let plain = run(Cpu::PLAIN, rows);
    assert_eq!(run(cpu, rows), plain);
    assert_eq!(rows.chunks(width).flat_map(|row| run(cpu, row)).collect::<Vec<_>>(), plain);
    plain
}

fn linear(
    cpu: Cpu,
    x: &[f32],
    weights: &[f32],
    biases: &[f32],
    quantization: Quantization,
) -> Vec<f32> {
    let (words, inputs) =
        (Matrix::pack(weights, biases, quantization), weights.len() / biases.len());
    checked(cpu, x, inputs, |cpu, x| {
        let mut y = vec![f32::NAN; x.len() / inputs * biases.len()];
        let matrix = Matrix::new(&words, biases.len());
        Linear { x, inputs, matrix, quantization, activation: Activation::None, y: &mut y }
            .run(cpu);
        y
    })
}

fn a_linear_layer_is_off_by_no_more_than_its_rounding(cpu: Cpu) {
    // Rounding to a level of ±n is off by 1 ÷ 2n of an even spread. In A8W8, the heaviest of many
    // sums of eight such weights is about 4.5, which leaves each ±30.
    for (quantization, bound) in [
        (Quantization::A8W7, 1.3 / 126.0),
        (Quantization::A14W8, 1.2 / 254.0),
        (Quantization::A8W8, 1.3 / 60.0),
    ] {
        for (rows, inputs, outputs) in [(1, 64, 64), (7, 30, 131), (101, 513, 65)] {
            let (x, biases) = (numbers(rows * inputs, 1, 0.3), numbers(outputs, 2, 0.0));
            let weights = numbers(outputs * inputs, 3, 0.0);
            let of_row = |x| {
                weights.chunks(inputs).zip(&biases).map(move |(w, &b)| dot(x, w) + f64::from(b))
            };
            let expected: Vec<_> = x.chunks(inputs).flat_map(of_row).collect();
            let error = error(&linear(cpu, &x, &weights, &biases, quantization), &expected);
            assert!(error < bound, "{quantization:?}, {inputs} inputs: {error}");
        }
    }
}

fn the_largest_activations_and_weights_do_not_saturate_and_a_flat_row_is_kept(cpu: Cpu) {
    let (mut x, weights) = (vec![1.0; 2 * 5120], [[1.0; 5120], [-1.0; 5120], [0.0; 5120]].concat());
    x[0] = 0.0;
    for quantization in Quantization::ALL {
        let expected = [5119.0, -5119.0, 0.0, 5120.0, -5120.0, 0.0];
        assert!(error(&linear(cpu, &x, &weights, &[0.0; 3], quantization), &expected) < 1e-6);
    }
}

fn attention_is_off_by_no_more_than_its_rounding(cpu: Cpu) {
    for quantization in [Quantization::A8W7, Quantization::A14W8] {
        for (count, width, positions, rows) in [(2, 64, 1500, 13), (3, 6, 5, 2), (1, 80, 64, 1)] {
            let (heads, row) = (Heads { count, width }, count * width);
            let queries: Vec<_> = numbers(rows * row, 1, 0.0).iter().map(|x| 4.0 * x).collect();
            let (keys, values) =
                (numbers(positions * row, 2, 9.0), numbers(positions * row, 3, 5.0));
            let pack = |cpu, role, x: &[f32]| {
                let mut packed = vec![f32::NAN; heads.shape(role, positions).iter().product()];
                Pack { heads, role, x, packed: &mut packed }.run(cpu);
                packed
            };
            let found = checked(cpu, &queries, row, |cpu, queries| {
                let (keys, values) = (
                    &pack(cpu, Role::Keys(quantization), &keys),
                    &pack(cpu, Role::Values, &values),
                );
                let mut y = vec![f32::NAN; queries.len()];
                let score = Score { heads, quantization, queries, keys };
                Attend { score, values, distances: None, y: &mut y }.run(cpu);
                y
            });

            let mut expected = Vec::new();
            for (query, start) in queries.chunks(width).zip((0..row).step_by(width).cycle()) {
                let weight =
                    |key: &[f32]| (dot(query, &key[start..]) / (width as f64).sqrt()).exp();
                let weights: Vec<_> = keys.chunks(row).map(weight).collect();
                expected.extend((start..start + width).map(|at| {
                    let weighted =
                        weights.iter().zip(values.chunks(row)).map(|(w, v)| w * f64::from(v[at]));
                    weighted.sum::<f64>() / weights.iter().sum::<f64>()
                }));
            }
            let error = error(&found, &expected);
            assert!(
                error < 0.016 / quantization.parts() as f64,
                "{quantization:?}, {positions} positions: {error}"
            );
        }
    }
}

fn a_repeated_key_weighs_as_its_copies_do(cpu: Cpu) {
    let (heads, quantization, counts) =
        (Heads { count: 2, width: 32 }, Quantization::A14W8, [1, 8, 1, 3, 1]);
    let (queries, keys, values) =
        (numbers(3 * 64, 1, 0.0), numbers(5 * 64, 2, 0.0), numbers(5 * 64, 3, 0.0));
    let attend = |keys: &[f32], values: &[f32], counts: &[i64]| {
        let [mut keys, values] =
            [(Role::Keys(quantization), keys), (Role::Values, values)].map(|(role, x)| {
                let mut packed = vec![f32::NAN; heads.shape(role, x.len() / 64).iter().product()];
                Pack { heads, role, x, packed: &mut packed }.run(cpu);
                packed
            });
        heads.repeat_keys(&mut keys, counts);
        let (score, mut y) =
            (Score { heads, quantization, queries: &queries, keys: &keys }, vec![f32::NAN; 3 * 64]);
        Attend { score, values: &values, distances: None, y: &mut y }.run(cpu);
        y
    };
    let copied = |x: &[f32]| -> Vec<f32> {
        x.chunks(64).zip(counts).flat_map(|(row, count)| row.repeat(count as usize)).collect()
    };
    let expected: Vec<_> =
        attend(&copied(&keys), &copied(&values), &[]).into_iter().map(f64::from).collect();
    assert!(error(&attend(&keys, &values, &counts), &expected) < 0.01);
    assert!(error(&attend(&keys, &values, &[]), &expected) > 0.3);
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn each_activation_follows_its_formula(cpu: Cpu) {
    let (inputs, outputs, quantization) = (20, 70, Quantization::A8W8);
    let (x, weights) = (numbers(50 * inputs, 1, 0.0), numbers(outputs * inputs, 2, 0.0));
    let biases = numbers(outputs, 3, 0.0);
    let (words, products) = (
        Matrix::pack(&weights, &biases, quantization),
        linear(cpu, &x, &weights, &biases, quantization),
    );
    let products: Vec<f64> = products.into_iter().map(f64::from).collect();
    let gate = |row: &[f64]| (0..35).map(|n| row[n] * logistic(row[35 + n])).collect::<Vec<_>>();
    let cases: [(_, Vec<f64>); 3] = [
        (Activation::Silu, products.iter().map(|&x| x * logistic(x)).collect()),
        (Activation::Relu, products.iter().map(|x| x.max(0.0)).collect()),
        (Activation::Glu, products.chunks(outputs).flat_map(gate).collect()),
    ];
    for (activation, expected) in cases {
        let found = checked(cpu, &x, inputs, |cpu, x| {
            let mut y = vec![f32::NAN; x.len() / inputs * outputs / activation.fan_in()];
            let matrix = Matrix::new(&words, outputs);
            Linear { x, inputs, matrix, quantization, activation, y: &mut y }.run(cpu);
            y
        });
        assert!(error(&found, &expected) < 1e-4, "{activation:?}");
    }
}

fn distances_add_to_the_scores_wherever_the_queries_start(cpu: Cpu) {
    let (heads, row, reach, quantization) =
        (Heads { count: 2, width: 16 }, 32, 96, Quantization::A14W8);
    let (table, offset) = (numbers(2 * reach * row, 4, 0.5), numbers(row, 5, 0.0));
    let packed_table = Distances::pack(heads, quantization, &table, &offset);
    for frames in [1, 5, 70, reach] {
        let [queries, keys, values] = [1, 2, 3].map(|seed| numbers(frames * row, seed, 0.0));
        let attend = |cpu, first_query: usize| {
            let [keys, values] =
                [(Role::Keys(quantization), &keys), (Role::Values, &values)].map(|(role, x)| {
                    let mut packed = vec![f32::NAN; heads.shape(role, frames).iter().product()];
                    Pack { heads, role, x, packed: &mut packed }.run(cpu);
                    packed
                });
            let queries = &queries[first_query * row..];
            let (score, mut y) = (
                Score { heads, quantization, queries, keys: &keys },
                vec![f32::NAN; queries.len()],
            );
            let distances = Some(Distances { keys: &packed_table, first_query });
            Attend { score, values: &values, distances, y: &mut y }.run(cpu);
            y
        };
        let found = attend(cpu, 0);
        assert_eq!(found, attend(Cpu::PLAIN, 0));
        assert_eq!(found[frames / 2 * row..], attend(cpu, frames / 2));

        let mut expected = Vec::new();
        for (n, query) in queries.chunks(heads.width).enumerate() {
            let (frame, start) = (n / heads.count, n % heads.count * heads.width);
            let weight = |other: usize| {
                let distance = &table[(reach - 1 + other - frame) * row + start..][..heads.width];
                let content = dot(query, &keys[other * row + start..]);
                ((content + dot(query, distance) + dot(distance, &offset[start..])) / 4.0).exp()
            };
            let total: f64 = (0..frames).map(weight).sum();
            expected.extend((start..start + heads.width).map(|at| {
                (0..frames).map(|n| weight(n) * f64::from(values[n * row + at])).sum::<f64>()
                    / total
            }));
        }
        assert!(error(&found, &expected) < 0.01, "{frames} frames");
    }
}

fn a_depthwise_convolution_sees_zeros_beyond_the_ends(cpu: Cpu) {
    let (taps, biases) = (numbers(9 * 19, 2, 0.0), numbers(19, 3, 0.0));
    for frames in [1, 3, 20] {
        let x = numbers(frames * 19, 1, 0.0);
        let mut y = vec![f32::NAN; x.len()];
        Depthwise { x: &x, taps: &taps, biases: &biases, y: &mut y }.run(cpu);
        let padded = [&[0.0; 4 * 19], &x[..], &[0.0; 4 * 19]].concat();
        let silu = |at: usize| {
            let products = (0..9).map(|tap| padded[at + tap * 19] * taps[at % 19 + tap * 19]);
            let sum = f64::from(products.sum::<f32>() + biases[at % 19]);
            sum * logistic(sum)
        };
        assert!(error(&y, &(0..x.len()).map(silu).collect::<Vec<_>>()) < 1e-4, "{frames} frames");
    }
}

fn an_lstm_follows_its_equations_in_either_direction(cpu: Cpu) {
    let (steps, width) = (30, 40);
    let x = numbers(steps * 4 * width, 1, 0.0);
    let weights: Vec<_> = numbers(4 * width * width, 2, 0.0).iter().map(|x| x / 2.0).collect();
    let words = Matrix::pack(&weights, &vec![0.0; 4 * width], Lstm::QUANTIZATION);
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    for is_reversed in [false, true] {
        let run = |cpu| {
            let (matrix, mut y) = (Matrix::new(&words, 4 * width), vec![0.0; steps * width]);
            Lstm { x: &x, matrix, width, is_reversed, y: &mut y }.run(cpu);
            y
        };
        let (mut hidden, mut cells) = (vec![0.0; width], vec![0.0; width]);
        let mut expected = vec![0.0; steps * width];
        for step in (0..steps).map(|count| if is_reversed { steps - 1 - count } else { count }) {
            let sums = weights.chunks(width).zip(&x[step * 4 * width..]);
            let gates: Vec<_> = sums.map(|(row, &x)| dot(row, &hidden) + f64::from(x)).collect();
            for n in 0..width {
                let [input, output, forget, new] = [0, 1, 2, 3].map(|gate| gates[gate * width + n]);
                cells[n] = logistic(forget) * cells[n] + logistic(input) * new.tanh();
                expected[step * width + n] = logistic(output) * cells[n].tanh();
                hidden[n] = expected[step * width + n] as f32;
            }
        }
        assert_eq!(run(cpu), run(Cpu::PLAIN));
        assert!(error(&run(cpu), &expected) < 0.005);
    }
}

fn a_3x3_convolution_is_the_sum_over_its_taps_at_any_size(cpu: Cpu) {
    for (height, width, inputs, outputs) in [(2, 2, 1, 32), (7, 29, 20, 64), (8, 12, 32, 32)] {
        let (x, biases) = (numbers(height * width * inputs, 1, 0.0), numbers(outputs, 2, 0.0));
        let weights = numbers(outputs * inputs * 9, 3, 0.0);
        let kernel = Conv3x3::pack(&weights, outputs);
        let result = |row: usize, column: usize, output: usize| {
            let product = |n: usize| {
                let row = (row + n / 3 % 3).checked_sub(1).filter(|&row| row < height)?;
                let column = (column + n % 3).checked_sub(1).filter(|&column| column < width)?;
                let weight = weights[output * inputs * 9 + n];
                Some(f64::from(x[(row * width + column) * inputs + n / 9]) * f64::from(weight))
            };
            (0..inputs * 9).filter_map(product).sum::<f64>() + f64::from(biases[output])
        };
        for side in [1, 2] {
            let (rows, columns) = (height / side, width / side);
            let largest = |n: usize| {
                let (row, column) = (n / outputs / columns * side, n / outputs % columns * side);
                let pool = (0..side * side)
                    .map(|at| result(row + at / side, column + at % side, n % outputs));
                pool.fold(0.0, f64::max)
            };
            let expected: Vec<_> = (0..rows * columns * outputs).map(largest).collect();
            let run = |cpu| {
                let (pools, mut y) = (side == 2, vec![0.0; expected.len()]);
                Conv3x3 { x: &x, width, kernel: &kernel, biases: &biases, pools, y: &mut y }
                    .run(cpu);
                y
            };
            assert_eq!(run(cpu), run(Cpu::PLAIN));
            assert!(error(&run(cpu), &expected) < 1e-5);
        }
    }
}
