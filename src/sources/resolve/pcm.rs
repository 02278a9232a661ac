//! Decoded audio, as it is cached.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::audio::{Format, Samples};
use crate::error::Result;
use crate::storage::pages::Pages;
use crate::workers::check_wanted;

const SAMPLE_BYTES: u64 = size_of::<f32>() as u64;

/// A source's format and exact length.
#[derive(Clone, Debug)]
pub struct Info {
    pub format: Format,
    pub frames: u64,
}

impl Info {
    pub fn seconds(&self) -> f64 {
        self.frames as f64 / f64::from(self.format.rate)
    }
}

/// The decoded samples of one channel, or of the mix of all, at the source's rate.
pub struct Pcm {
    /// The source's format and length. For an excerpt, `frames` is where the excerpt ends.
    pub info: Info,
    /// The frame of the source that the samples start at.
    pub first: u64,
    pub samples: PagedSamples,
}

impl Pcm {
    pub fn weight(&self) -> u64 {
        self.samples.0.weight()
    }

    /// Replaces the content of `into` with the samples of `frames`, which count from the start of the source.
    pub fn read(&self, frames: Range<u64>, into: &mut Vec<f32>) -> Result<()> {
        check_wanted()?;
        Ok(self.samples.read_into(frames.start - self.first..frames.end - self.first, into)?)
    }
}

/// Samples in pages, which spill to disk when the cache has no memory left.
pub struct PagedSamples(pub Arc<Pages>);

impl PagedSamples {
    fn read_into(&self, frames: Range<u64>, into: &mut Vec<f32>) -> io::Result<()> {
        into.resize((frames.end - frames.start) as usize, 0.0);
        let mut bytes =
            self.0.extent().slice(frames.start * SAMPLE_BYTES, into.len() as u64 * SAMPLE_BYTES);
        bytes.read_exact(bytemuck::cast_slice_mut(into))
    }
}

impl Samples for PagedSamples {
    fn count(&self) -> usize {
        (self.0.len() / SAMPLE_BYTES) as usize
    }

    fn read(&self, span: Range<usize>) -> io::Result<Cow<'_, [f32]>> {
        let mut samples = Vec::new();
        self.read_into(span.start as u64..span.end as u64, &mut samples).map(|()| samples.into())
    }
}

/// What decoding the slices of one source alone has cost so far.
pub struct ExcerptCosts {
    /// The source's length, if it is known without decoding.
    pub seconds: Option<f64>,
    /// The cost, as a share of decoding the whole source.
    spent: Mutex<f64>,
}

impl ExcerptCosts {
    pub fn new(seconds: Option<f64>) -> Self {
        Self { seconds, spent: Mutex::new(0.0) }
    }

    /// Adds `share` to the cost, and gives the new sum.
    pub fn spend(&self, share: f64) -> f64 {
        let mut spent = self.spent.lock();
        *spent += share;
        *spent
    }
}
