//! The threads that do all decoding and model work, so that `--threads` is one number for both.
//!
//! Work comes in two classes. *Feeding* (decoding, VAD, features) is short and always goes first,
//! because it fills the queue from which the long *batches* of a model are drawn.

use std::collections::VecDeque;
use std::future::Future;
use std::sync::Arc;
use std::thread::JoinHandle;

use futures::channel::oneshot;
use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result, catch_panic};

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queues {
    feeding: VecDeque<Task>,
    batches: VecDeque<Task>,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    queues: Mutex<Queues>,
    wake: Condvar,
}

/// A handle for giving work to the threads of a [`Pool`].
#[derive(Clone)]
pub struct Workers {
    shared: Arc<Shared>,
    threads: usize,
}

impl Workers {
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Queues feeding work. Dropping the future before a thread gets to it cancels it.
    pub fn run<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let (reply, result) = reply_channel();
        self.shared.queues.lock().feeding.push_back(Box::new(move || {
            if !reply.is_canceled() {
                let _ = reply.send(catch_panic(work).unwrap_or_else(|p| Err(Error::internal(p))));
            }
        }));
        self.shared.wake.notify_one();
        result
    }

    /// Queues a model batch, which starts when no feeding work waits.
    pub fn run_batch(&self, work: impl FnOnce() + Send + 'static) {
        self.shared.queues.lock().batches.push_back(Box::new(work));
        self.shared.wake.notify_one();
    }

    /// Does the waiting feeding work on this thread. A batch calls this while it is filling up.
    pub fn feed(&self) {
        loop {
            let Some(task) = self.shared.queues.lock().feeding.pop_front() else { return };
            task();
        }
    }
}

/// The way back from a worker to the task that waits for it.
pub type Reply<T> = oneshot::Sender<Result<T>>;

pub fn reply_channel<T>() -> (Reply<T>, impl Future<Output = Result<T>> + use<T>) {
    let (reply, result) = oneshot::channel();
    (reply, async { result.await.unwrap_or_else(|_| Err(Error::internal("a worker stopped"))) })
}

/// Owns the threads, and joins them when dropped: ONNX Runtime must be idle before a process exits.
pub struct Pool {
    workers: Workers,
    threads: Vec<JoinHandle<()>>,
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        let workers = Workers { shared: Arc::default(), threads };
        let threads = (0..threads)
            .map(|n| {
                let shared = Arc::clone(&workers.shared);
                std::thread::Builder::new().name(format!("earrow-{n}")).spawn(move || work(&shared))
            })
            .collect::<Result<_, _>>()?;
        Ok(Self { workers, threads })
    }

    pub fn workers(&self) -> &Workers {
        &self.workers
    }
}

fn work(shared: &Shared) {
    let mut queues = shared.queues.lock();
    while !queues.closed {
        match queues.feeding.pop_front().or_else(|| queues.batches.pop_front()) {
            // A panic drops the task's replies, which tells those who wait for them.
            Some(task) => {
                parking_lot::MutexGuard::unlocked(&mut queues, || drop(catch_panic(task)))
            }
            None => shared.wake.wait(&mut queues),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let closed = Queues { closed: true, ..Queues::default() };
        let abandoned = std::mem::replace(&mut *self.workers.shared.queues.lock(), closed);
        drop(abandoned);
        self.workers.shared.wake.notify_all();
        let current = std::thread::current().id();
        for thread in self.threads.drain(..).filter(|thread| thread.thread().id() != current) {
            let _ = thread.join();
        }
    }
}
