//! Calling a function that a program has added to its session, in batches across recordings.

use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::function::{AudioCall, Cost};
use crate::error::{About, Error, ErrorKind, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::user::UserFunction;
use crate::sources::reference::AudioRef;
use crate::workers::{Reply, reply_channel};

/// One call of a [`UserFunction`] in a query.
pub struct UserCall {
    engine: Arc<Engine>,
    queue: Arc<Queue>,
}

/// The clips that wait for the function, which is never entered twice at once.
struct Queue {
    function: Arc<UserFunction>,
    state: Mutex<QueueState>,
}

#[derive(Default)]
struct QueueState {
    waiting: Vec<(Vec<f32>, Reply<ArrayRef>)>,
    /// Whether a worker is taking batches, or has been asked to.
    is_served: bool,
}

impl UserCall {
    pub fn new(function: &Arc<UserFunction>, engine: &Arc<Engine>) -> Self {
        let queue = Queue { function: Arc::clone(function), state: Mutex::default() };
        Self { engine: Arc::clone(engine), queue: Arc::new(queue) }
    }
}

impl AudioCall for UserCall {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, workers) =
            (Arc::clone(&self.engine.resolver), self.engine.workers().clone());
        let (queue, clip, (reply, result)) =
            (Arc::clone(&self.queue), audio.clone(), reply_channel());
        let queued = self.engine.workers().run(move || {
            let samples = resolver.samples(&clip, queue.function.rate)?;
            let mut state = queue.state.lock();
            state.waiting.push((samples, reply));
            if !std::mem::replace(&mut state.is_served, true) {
                let (queue, feeder) = (Arc::clone(&queue), workers.clone());
                workers.run_batch(move || queue.serve(|| feeder.feed()));
            }
            Ok(())
        });
        async move {
            queued.await?;
            result.await.about(&audio.source.place)
        }
        .boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Model { window: 2 * self.queue.function.batch_size }
    }

    fn rate_held(&self, _: u32) -> Option<u32> {
        Some(self.queue.function.rate)
    }

    #[cfg(feature = "cluster")]
    fn is_local(&self) -> bool {
        true
    }
}

impl Queue {
    /// Runs batches until none is left. `feed` decodes the clips that are about to join the queue.
    fn serve(&self, feed: impl Fn()) {
        loop {
            feed();
            let mut state = self.state.lock();
            state.waiting.retain(|(_, reply)| !reply.is_canceled());
            let size = state.waiting.len().min(self.function.batch_size);
            let (clips, replies): (Vec<_>, Vec<_>) = state.waiting.drain(..size).unzip();
            state.is_served = size > 0;
            drop(state);
            if clips.is_empty() {
                return;
            }
            let whole = self.function.call(&clips);
            for (n, reply) in
                replies.into_iter().enumerate().filter(|(_, reply)| !reply.is_canceled())
            {
                let result = match &whole {
                    Ok(values) => arrow::compute::take(
                        values,
                        &arrow::array::UInt64Array::from(vec![n as u64]),
                        None,
                    )
                    .map_err(Error::from),
                    // Only the clip that causes an error is to fail of it.
                    Err(error) if error.kind() == ErrorKind::Data && size > 1 => {
                        self.function.call(&clips[n..=n])
                    }
                    Err(error) => Err(error.clone()),
                };
                let _ = reply.send(result);
            }
        }
    }
}
