//! The host's memory for models: their weights, and what is left for their work.

use std::sync::Arc;

use indicatif::HumanBytes;
use parking_lot::{Condvar, Mutex};

use super::ModelId;
use crate::budget::too_large;
use crate::error::{Error, ErrorKind, Result};

pub struct Room {
    limit: usize,
    state: Mutex<State>,
    freed: Condvar,
    /// Is told how much the models may come to use, so that queries leave them that.
    claim: Box<dyn Fn(usize) + Send + Sync>,
}

#[derive(Default)]
struct State {
    weights: usize,
    /// The most that the work of all the models can use.
    work: usize,
    models: usize,
    held: usize,
}

/// What a model needs of the room.
#[derive(Clone, Copy)]
pub struct Needs {
    pub weights: usize,
    /// For its work: with one clip on one thread, and at full speed.
    pub least: usize,
    pub most: usize,
}

impl Room {
    pub fn new(limit: usize, claim: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { limit, state: Mutex::default(), freed: Condvar::new(), claim: Box::new(claim) }
    }

    /// For models that are loaded and never run.
    pub fn unlimited() -> Self {
        Self::new(usize::MAX, |_| {})
    }

    /// Whether one more model would leave all of them room to work at full speed.
    pub fn has_ample(&self, needs: Needs) -> bool {
        let state = self.state.lock();
        state.weights + state.work + needs.weights + needs.most <= self.limit
    }

    /// Counts a model in until its lease is dropped, or refuses it.
    pub fn admit(self: &Arc<Self>, model: &ModelId, needs: Needs) -> Result<Lease> {
        let mut state = self.state.lock();
        let (least, left) = (needs.weights + needs.least, self.limit - state.weights);
        if least > left {
            let [least, left] = [least, left].map(|bytes| HumanBytes(bytes as u64));
            let why = format!("{model} needs {least}, and --memory leaves models {left}; raise it");
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        state.weights += needs.weights;
        state.work += needs.most;
        state.models += 1;
        (self.claim)(self.limit.min(state.weights + state.work));
        Ok(Lease(Arc::clone(self), needs))
    }

    /// Each model's share of what the weights leave. With a share of its own, none waits for another.
    pub fn for_work(&self) -> usize {
        let state = self.state.lock();
        (self.limit - state.weights) / state.models.max(1)
    }

    /// Runs `work` once there are `bytes` for it.
    pub fn with<T>(&self, bytes: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (room, mut state) = (self.for_work(), self.state.lock());
        if bytes > room {
            return Err(too_large("running the model on the clip", bytes, room));
        }
        self.freed.wait_while(&mut state, |state| state.held + bytes > room);
        state.held += bytes;
        drop(state);
        let _held = Held(self, bytes);
        work()
    }
}

pub struct Lease(Arc<Room>, Needs);

impl Drop for Lease {
    fn drop(&mut self) {
        let Self(room, needs) = self;
        let mut state = room.state.lock();
        state.weights -= needs.weights;
        state.work -= needs.most;
        state.models -= 1;
        (room.claim)(room.limit.min(state.weights + state.work));
    }
}

struct Held<'a>(&'a Room, usize);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.state.lock().held -= self.1;
        self.0.freed.notify_all();
    }
}
