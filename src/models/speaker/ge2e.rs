//! Resemblyzer's GE2E encoder: three LSTM layers over 1.6 s of mel powers. See Wan and others, arXiv 1710.10467.

use earrow_kernels::Activation;
use itertools::Itertools;

use crate::audio::Ge2eMel;
use crate::error::Result;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Layers, LstmWeights, Type};
use crate::nn::runtime::Tensor;
use crate::nn::{GraphRunner, check_length};
use crate::pypi::Packaged;
use crate::speakers::unit;

pub const WEIGHTS: Packaged = Packaged {
    name: "ge2e",
    package: "Resemblyzer",
    version: "0.1.4",
    member: "resemblyzer/pretrained.pt",
};
/// What one window takes while it runs.
pub const WORK_BYTES: usize = 8 << 20;

const LAYERS: usize = 3;
const WIDTH: usize = 256;
/// The frames in a window of a clip, and from one window to the next.
const WINDOW: usize = 160;
const STEP: usize = 77;
/// The windows that are under way at a time.
const GROUP: usize = 64;
/// The features have no logarithm, so the level matters. Resemblyzer raises a clip to the first of these, in dBFS.
/// All pieces of a recording are brought to the second, at which speakers were told apart best.
const CLIP_LEVEL: f32 = -30.0;
const PIECE_LEVEL: f32 = -22.0;

/// From `[batch, frames, bands]` features to `[batch, WIDTH]` embeddings.
pub fn describe(root: &Layers<'_>) -> Result<()> {
    let (g, root) = (root.graph(), root.at("model_state"));
    let mut x = g.input(Type::F32, &[Named("batch"), Named("frames"), Fixed(Ge2eMel::BANDS)]);
    for layer in 0..LAYERS {
        // The features span too many powers of ten to be quantized.
        let layers = if layer == 0 { root.unquantized() } else { root.clone() };
        let lstm = LstmWeights::from_pytorch(&root.at("lstm"), layer, WIDTH)?;
        x = if root.is_packed() { lstm.apply_packed(x, &layers) } else { lstm.apply(x) };
    }
    let last = x.slice(1, -1, i64::MAX).reshape(&[0, -1]);
    g.output(Type::F32, root.at("linear").then(Activation::Relu).linear(last)?);
    Ok(())
}

/// The embedding of a clip as Resemblyzer's `embed_utterance` has it, at any length.
pub fn embed(runner: &GraphRunner, mel: &Ge2eMel, mut samples: Vec<f32>) -> Result<Vec<f32>> {
    let count = samples.len();
    check_length(count, 1, Ge2eMel::RATE)?;
    let gain = gain_to(CLIP_LEVEL, &samples).max(1.0);
    samples.iter_mut().for_each(|sample| *sample *= gain);
    // A window is kept if the clip fills three quarters of it.
    let windows = 1 + count.saturating_sub(WINDOW * 3 / 4 * Ge2eMel::HOP) / (STEP * Ge2eMel::HOP);
    samples.resize(count.max(((windows - 1) * STEP + WINDOW) * Ge2eMel::HOP), 0.0);
    let features = mel.features(&samples);

    let mut sum = vec![0.0; WIDTH];
    let windows =
        features.windows(WINDOW * Ge2eMel::BANDS).step_by(STEP * Ge2eMel::BANDS).take(windows);
    for group in &windows.chunks(GROUP) {
        let group = group.map(|window| Tensor::new(&[1, WINDOW, Ge2eMel::BANDS], window.into()));
        for vector in runner.run_windows(group.try_collect()?, WORK_BYTES)? {
            sum.iter_mut().zip(unit(vector)).for_each(|(sum, x)| *sum += x);
        }
    }
    Ok(sum)
}

/// The embeddings of `pieces` of about a window's length, each in one run.
pub fn embed_pieces(
    runner: &GraphRunner,
    mel: &Ge2eMel,
    pieces: Vec<Vec<f32>>,
) -> Result<Vec<Vec<f32>>> {
    let window = |piece: Vec<f32>| {
        let (mut features, power) = (mel.features(&piece), gain_to(PIECE_LEVEL, &piece).powi(2));
        features.iter_mut().for_each(|feature| *feature *= power);
        Tensor::new(&[1, features.len() / Ge2eMel::BANDS, Ge2eMel::BANDS], features)
    };
    runner.run_windows(pieces.into_iter().map(window).try_collect()?, WORK_BYTES)
}

/// What brings the root mean square of `samples` to `level`.
fn gain_to(level: f32, samples: &[f32]) -> f32 {
    let power = samples.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / samples.len() as f64;
    10_f32.powf(level / 20.0) / (power.sqrt() as f32).max(1e-9)
}
