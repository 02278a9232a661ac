//! The keys and values of a batch's audio, which stay on their device from the encoder to the last token.

use std::ops::Range;

use crate::error::Result;
use crate::models::graph::Type;
use crate::models::runtime::{Buffer, Output, Session, Tensor};

/// Its buffers are large, so it is kept from batch to batch.
pub struct Memory {
    /// Each with the shape of one window's share of it.
    buffers: Vec<(Buffer, [usize; 3])>,
    capacity: usize,
    /// The buffers come from this session's arena, so dropping a `Memory` frees them for all others.
    copier: Session,
}

impl Memory {
    /// Room for `capacity` windows.
    pub fn new(
        copier: Session,
        float: Type,
        shapes: impl Iterator<Item = [usize; 3]>,
        capacity: usize,
    ) -> Result<Self> {
        let buffer = |shape: [usize; 3]| {
            Ok((copier.buffer(float, capacity * shape.iter().product::<usize>())?, shape))
        };
        Ok(Self { buffers: shapes.map(buffer).collect::<Result<_>>()?, capacity, copier })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Each layer's keys and then values of these `windows`, for a graph to read or write.
    pub fn view(&self, windows: Range<usize>) -> Result<Vec<Tensor<'_>>> {
        let views = self.buffers.iter().map(|&(ref buffer, [a, b, c])| {
            buffer.view(windows.start * a * b * c, &[windows.len(), a, b, c])
        });
        views.collect()
    }

    /// Writes the window `from` over the window `to`.
    pub fn copy(&self, from: usize, to: usize) -> Result<()> {
        if from != to {
            let (from, to) = (self.view(from..from + 1)?, self.view(to..to + 1)?);
            self.copier.run(&from, to.iter().map(Output::Into))?;
        }
        Ok(())
    }
}
