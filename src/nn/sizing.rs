//! How many inputs make a batch, given the memory that there is.

use std::sync::Arc;

use super::device::ComputeDevice;
use super::memory::ModelMemory;
use crate::error::Result;

/// The bytes of a GPU that are left to cuBLAS, cuDNN and whatever a [`BatchCost`] leaves out.
const GPU_RESERVE: usize = 1 << 30;

/// What a model says of its batches on one device.
#[derive(Clone, Copy)]
pub struct BatchCost {
    /// The bytes that a batch takes whatever its size.
    pub fixed_bytes: usize,
    pub bytes_per_input: usize,
    /// The size beyond which a batch gains no speed.
    pub best_size: usize,
}

impl BatchCost {
    /// The bytes that a batch of `size` inputs takes.
    pub fn bytes(&self, size: usize) -> usize {
        self.fixed_bytes + size * self.bytes_per_input
    }
}

/// The memory that the batches on one device have.
pub enum BatchMemory {
    /// A model's share of the host's, which its threads divide.
    Host { memory: Arc<ModelMemory>, threads: usize },
    /// The bytes that were free on a GPU once the model was loaded.
    Gpu(usize),
}

impl BatchMemory {
    /// The most that `device` could have for batches, before a model is loaded on it.
    pub fn at_most(device: &ComputeDevice, memory: &Arc<ModelMemory>) -> Self {
        match device.gpu {
            Some(_) => Self::Gpu(usize::MAX),
            None => Self::Host { memory: Arc::clone(memory), threads: device.workers.threads() },
        }
    }

    /// What `device` has for batches now.
    pub fn measure(device: &ComputeDevice, memory: &Arc<ModelMemory>) -> Result<Self> {
        Ok(match &device.gpu {
            Some(gpu) => Self::Gpu(gpu.free_memory()?.saturating_sub(GPU_RESERVE)),
            None => Self::at_most(device, memory),
        })
    }

    /// The bytes that all batches under way may take together.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Host { memory, .. } => memory.for_work(),
            Self::Gpu(free) => *free,
        }
    }

    /// The size of a batch. A `requested` size is kept to on a GPU, which finds out what fits, and
    /// on the host as far as one batch of it fits.
    pub fn batch_size(&self, cost: BatchCost, requested: Option<usize>) -> usize {
        let fitting =
            |bytes: usize| bytes.saturating_sub(cost.fixed_bytes) / cost.bytes_per_input.max(1);
        match (self, requested) {
            (Self::Gpu(_), Some(size)) => size,
            (Self::Gpu(free), None) => fitting(*free).clamp(1, cost.best_size),
            (Self::Host { .. }, Some(size)) => fitting(self.bytes()).clamp(1, size),
            (Self::Host { threads, .. }, None) => {
                fitting(self.bytes() / threads).clamp(1, cost.best_size)
            }
        }
    }
}
