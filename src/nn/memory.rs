//! The host's memory for models: their weights, and what is left for their batches.

use std::sync::Arc;

use indicatif::HumanBytes;
use parking_lot::Mutex;

use super::id::ModelId;
use crate::error::{Error, ErrorKind, Result};

/// The share of `--memory` that the models of a session have between them.
pub struct ModelMemory {
    limit: usize,
    reserved: Mutex<Reserved>,
    /// Called with the bytes that the models may come to use, so that queries leave them those.
    report: Box<dyn Fn(usize) + Send + Sync>,
}

/// Totals over the models that are loaded.
#[derive(Default)]
struct Reserved {
    weights: usize,
    max_work: usize,
    models: usize,
}

/// The bytes that one model needs.
#[derive(Clone, Copy)]
pub struct MemoryNeeds {
    pub weights: usize,
    /// To run one clip on one thread.
    pub min_work: usize,
    /// To run at full speed on all threads.
    pub max_work: usize,
}

impl ModelMemory {
    pub fn new(limit: usize, report: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { limit, reserved: Mutex::default(), report: Box::new(report) }
    }

    /// Memory without a limit, for models that are loaded and never run.
    pub fn unlimited() -> Self {
        Self::new(usize::MAX, |_| {})
    }

    /// Whether all models could still run at full speed with one more that has these `needs`.
    pub fn has_ample(&self, needs: MemoryNeeds) -> bool {
        let reserved = self.reserved.lock();
        reserved.weights + reserved.max_work + needs.weights + needs.max_work <= self.limit
    }

    /// Counts a model in until its reservation is dropped, or refuses it.
    pub fn reserve(self: &Arc<Self>, model: &ModelId, needs: MemoryNeeds) -> Result<Reservation> {
        let mut reserved = self.reserved.lock();
        let (least, left) = (needs.weights + needs.min_work, self.limit - reserved.weights);
        if least > left {
            let [least, left] = [least, left].map(|bytes| HumanBytes(bytes as u64));
            let why = format!("{model} needs {least}, and --memory leaves models {left}; raise it");
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        reserved.weights += needs.weights;
        reserved.max_work += needs.max_work;
        reserved.models += 1;
        (self.report)(self.limit.min(reserved.weights + reserved.max_work));
        Ok(Reservation(Arc::clone(self), needs))
    }

    /// Each model's share of what the weights leave. With a share of its own, none waits for another.
    pub fn for_work(&self) -> usize {
        let reserved = self.reserved.lock();
        (self.limit - reserved.weights) / reserved.models.max(1)
    }
}

/// A loaded model's claim on [`ModelMemory`].
pub struct Reservation(Arc<ModelMemory>, MemoryNeeds);

impl Drop for Reservation {
    fn drop(&mut self) {
        let Self(memory, needs) = self;
        let mut reserved = memory.reserved.lock();
        reserved.weights -= needs.weights;
        reserved.max_work -= needs.max_work;
        reserved.models -= 1;
        (memory.report)(memory.limit.min(reserved.weights + reserved.max_work));
    }
}
