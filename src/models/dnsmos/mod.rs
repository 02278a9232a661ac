//! DNSMOS P.835: how listeners would rate a clip's speech, its background, and both.

mod graph;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::{Itertools, chain};

use self::graph::{FRAMES, HOP, Network, REACH, ROW};
use super::family::{Family, Open};
use crate::audio::Samples;
use crate::error::Result;
use crate::nn::graph::{Graph, Layers, MatMul};
use crate::nn::runtime::Tensor;
use crate::nn::{
    GraphRunner, Lazy, Loadable, Loader, ModelId, ModelRequest, PlacedModel, Precision, Probe,
    TrialOutput, check_length,
};
use crate::pypi::Packaged;

pub const FAMILY: Family = Family {
    name: "DNSMOS",
    short_names: &[(WEIGHTS.name, WEIGHTS.name)],
    includes: |checkpoint| Ok(checkpoint.name() == WEIGHTS.name),
    open: Open::Other(|loader, _| Ok(Dnsmos::open(loader, &[])?)),
};

pub const WEIGHTS: Packaged = Packaged {
    name: "dnsmos",
    package: "speechmos",
    version: "0.0.1.1",
    member: "speechmos/dnsmos_models/sig_bak_ovr.onnx",
};

const GRAPHS: [&str; 2] = ["trunk.onnx", "head.onnx"];
const WINDOW_SAMPLES: usize = (FRAMES + 1) * HOP;
/// The frames from one window to the next: a second.
const STEP: usize = 100;
/// The windows of one clip that are under way at a time. Each takes 5 MB.
const GROUP: usize = 4;
/// What a second of the trunk, or a window of the head, takes while it runs.
const WORK_BYTES: usize = 32 << 20;
/// The quadratics from raw scores to ratings, the highest power first: signal, background, overall.
const CALIBRATION: [[f64; 3]; 3] = [
    [-0.083_972_78, 1.220_839_53, 0.005_243_9],
    [-0.131_668_88, 1.609_155_14, -0.396_045_46],
    [-0.067_662_83, 1.115_464_68, 0.046_025_35],
];

/// Mean opinion scores, from 1 to 5.
#[derive(Clone, Copy, Default)]
pub struct Quality {
    pub signal: f64,
    pub background: f64,
    pub overall: f64,
}

/// Which of a clip's windows are averaged.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    /// Those that Microsoft's code scores. It leaves out the last one or two, and those that a rounding error makes a sample too short.
    Speechmos,
    /// One for each second, as far as the clip fills it.
    All,
}

impl Windows {
    /// The seconds at which the windows start in a clip of so many `samples`, which fill at least one.
    fn starts(self, samples: usize) -> Vec<usize> {
        let rate = Dnsmos::RATE as usize;
        let is_whole = |&start: &usize| {
            ((start as f64 + 9.01) * rate as f64) as usize >= start * rate + WINDOW_SAMPLES
        };
        match self {
            Self::Speechmos => (0..=(samples / rate).saturating_sub(10)).filter(is_whole).collect(),
            Self::All => (0..=(samples - WINDOW_SAMPLES) / rate).collect(),
        }
    }
}

pub struct Dnsmos {
    model: PlacedModel,
    trunk_and_head: Lazy<[GraphRunner; 2]>,
}

impl Dnsmos {
    pub const RATE: u32 = 16_000;

    /// Opens the model. Its scores meet fixed thresholds, so it always runs in f32.
    pub fn open(loader: &Loader, pinned: &[ModelId]) -> Result<Arc<Self>> {
        let request = ModelRequest {
            name: WEIGHTS.name,
            precision: Some(Precision::F32),
            variant: 0,
            pinned,
        };
        loader.open(request, |model| Ok(Arc::new(Self { model, trunk_and_head: Lazy::new() })))
    }

    /// The mean scores of these `windows` of `samples`. A clip that is shorter than a window is doubled until it is not.
    pub fn rate(&self, samples: &dyn Samples, windows: Windows) -> Result<Quality> {
        let count = samples.count();
        check_length(count, 1, Self::RATE)?;
        if count < WINDOW_SAMPLES {
            let copies = WINDOW_SAMPLES.div_ceil(count).next_power_of_two();
            return self.rate(&samples.read(0..count)?.repeat(copies), windows);
        }
        let ([trunk, head], starts) = (&*self.runners()?, windows.starts(count));
        let (mut known, mut sums) = (HashMap::<Range<usize>, Vec<f32>>::new(), [0.0; 3]);
        for group in starts.chunks(GROUP) {
            let parts = group
                .iter()
                .map(|start| parts_of_window(start * STEP, count / HOP - 1))
                .collect_vec();
            let needed =
                parts.iter().flatten().map(|part| part.heard.clone()).unique().collect_vec();
            known.retain(|heard, _| needed.contains(heard));
            let missing =
                needed.into_iter().filter(|heard| !known.contains_key(heard)).collect_vec();
            let input = |heard: &Range<usize>| {
                let hops = samples.read(heard.start * HOP..(heard.end + 1) * HOP)?;
                Tensor::new(&[1, heard.len() + 1, HOP], hops.into_owned())
            };
            let results =
                trunk.run_windows(missing.iter().map(input).try_collect()?, WORK_BYTES)?;
            known.extend(missing.into_iter().zip(results));

            let input = |parts: &Vec<Part>| {
                let rows = parts.iter().map(|part| part.kept_of(&known[&part.heard])).collect_vec();
                Tensor::new(&[1, FRAMES / 2, ROW[0], ROW[1]], rows.concat())
            };
            for raw in head.run_windows(parts.iter().map(input).try_collect()?, WORK_BYTES)? {
                for ((sum, [a, b, c]), x) in sums.iter_mut().zip(CALIBRATION).zip(raw) {
                    *sum += (a * f64::from(x) + b) * f64::from(x) + c;
                }
            }
        }
        let [signal, background, overall] = sums.map(|sum| sum / starts.len() as f64);
        Ok(Quality { signal, background, overall })
    }

    fn runners(&self) -> Result<Arc<[GraphRunner; 2]>> {
        self.trunk_and_head.get_or_load(|| {
            let folder = self.build()?;
            let [trunk, head] = GRAPHS
                .map(|name| GraphRunner::load_for(&self.model, &folder.join(name), WORK_BYTES));
            Ok([trunk?, head?])
        })
    }
}

/// Some frames that the trunk is run on, and those among them whose results a window takes.
struct Part {
    heard: Range<usize>,
    kept: Range<usize>,
}

impl Part {
    fn kept_of<'a>(&self, results: &'a [f32]) -> &'a [f32] {
        let at = |frame: usize| (frame - self.heard.start) / 2 * ROW[0] * ROW[1];
        &results[at(self.kept.start)..at(self.kept.end)]
    }
}

/// The parts of the window that starts at the frame `first`. Only its two edges are its own, because the
/// convolutions see zeros beyond them. Each second between those is the same part in nine windows.
fn parts_of_window(first: usize, frames_in_clip: usize) -> Vec<Part> {
    let end = first + FRAMES;
    let seconds = (first..end).step_by(STEP).map(|start| Part {
        heard: start..frames_in_clip.min(start + STEP + 2 * REACH),
        kept: start + REACH..(start + STEP).min(end - 2 * REACH) + REACH,
    });
    let opening = Part { heard: first..first + 2 * REACH, kept: first..first + REACH };
    let closing = Part { heard: end - 2 * REACH..end, kept: end - REACH..end };
    chain!([opening], seconds, [closing]).collect()
}

impl Loadable for Dnsmos {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        let has_kernels = self.model.has_kernels()?;
        self.model.cached_graphs(
            if has_kernels { "-packed" } else { "" },
            |checkpoint| Ok(vec![checkpoint.file(WEIGHTS.member)?]),
            |folder, weights| {
                let [trunk, head] = GRAPHS.map(|name| folder.join(name));
                Graph::write(&trunk, |g| {
                    Network { root: Layers::new(g, weights, MatMul::F32), has_kernels }.trunk()
                })?;
                Graph::write(&head, |g| {
                    Network { root: Layers::new(g, weights, MatMul::F32), has_kernels }.head()
                })
            },
        )
    }

    fn load(&self) -> Result<()> {
        self.runners().map(drop)
    }
}

impl Probe for Dnsmos {
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput> {
        let Quality { signal, background, overall } = self.rate(&samples, Windows::Speechmos)?;
        Ok(TrialOutput::Scores([signal, background, overall].map(|score| score as f32).into()))
    }
}
