//! A clip's samples, which need not all be in memory.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::energies;

/// Mono samples that are read span by span, from memory or from a disk.
pub trait Samples: Send + Sync {
    /// The number of samples.
    fn count(&self) -> usize;

    /// The samples in `span`, which must lie within the clip.
    fn read(&self, span: Range<usize>) -> io::Result<Cow<'_, [f32]>>;

    /// The `len` samples from `start` on, with silence after the clip's end.
    fn read_padded(&self, start: usize, len: usize) -> io::Result<Vec<f32>> {
        let mut samples = self.read(start..self.count().min(start + len))?.into_owned();
        samples.resize(len, 0.0);
        Ok(samples)
    }

    /// The sum of squares of each `frame` samples of `span`.
    fn energies(&self, span: Range<usize>, frame: usize) -> io::Result<Vec<f32>> {
        let (block, mut all) = (256 * frame, Vec::new());
        for start in span.clone().step_by(block) {
            all.extend(energies(&self.read(start..span.end.min(start + block))?, frame));
        }
        Ok(all)
    }
}

impl Samples for Vec<f32> {
    fn count(&self) -> usize {
        self.len()
    }

    fn read(&self, span: Range<usize>) -> io::Result<Cow<'_, [f32]>> {
        Ok(self[span].into())
    }
}

/// A span of other samples, as a clip of its own.
pub struct Excerpt(pub Arc<dyn Samples>, pub Range<usize>);

impl Samples for Excerpt {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn read(&self, span: Range<usize>) -> io::Result<Cow<'_, [f32]>> {
        self.0.read(self.1.start + span.start..self.1.start + span.end)
    }
}
