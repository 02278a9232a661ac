//! The threads that do all decoding and model work, so that `--threads` is one number for both.
//!
//! Work comes in two classes. *Feeding* (decoding, VAD, features) is short and always goes first,
//! because it fills the queue from which the long *batches* of a model are drawn.

mod share;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::Future;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use futures::channel::oneshot;
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Semaphore;
use tracing::dispatcher;
use tracing::subscriber::NoSubscriber;

use self::share::IdleCores;
pub use self::share::share;
use crate::error::{Error, Result, catch_panic};

type Task = Box<dyn FnOnce() + Send>;

thread_local! {
    /// Lives as long as the future of the feeding work that this thread is doing.
    static WAITER: RefCell<Option<Weak<()>>> = const { RefCell::new(None) };
}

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
    cores: Arc<IdleCores>,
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

    /// Queues feeding work. Dropping the future cancels it, or if it has begun fails its next [`check_wanted`].
    pub fn run<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let (reply, result) = reply_channel();
        let waiter = Arc::new(());
        let wanted = Arc::downgrade(&waiter);
        let task = move || {
            if !reply.is_canceled() {
                let outer = WAITER.replace(Some(wanted));
                let result = catch_panic(work).unwrap_or_else(|panic| Err(Error::internal(panic)));
                WAITER.set(outer);
                let _ = reply.send(result);
            }
        };
        self.push(|queues| &mut queues.feeding, Box::new(task));
        result.inspect(move |_| drop(waiter))
    }

    /// Queues a model batch, which starts when no feeding work waits.
    pub fn run_batch(&self, work: impl FnOnce() + Send + 'static) {
        self.push(|queues| &mut queues.batches, Box::new(work));
    }

    fn push(&self, queue: fn(&mut Queues) -> &mut VecDeque<Task>, task: Task) {
        let mut queues = self.shared.queues.lock();
        if !queues.closed {
            queue(&mut queues).push_back(task);
            self.shared.wake.notify_one();
        }
    }

    /// Does the waiting feeding work on this thread. A batch calls this while it is filling up.
    pub fn feed(&self) {
        loop {
            let Some(task) = self.shared.queues.lock().feeding.pop_front() else { return };
            task();
        }
    }
}

/// Runs `tasks`, each with the bytes that it holds, and gives their results in order. At most
/// `window` are under way or waiting to be taken, and those hold at most `max_bytes`, or are only two.
pub fn in_order<T: Future>(
    tasks: impl Stream<Item = (usize, T)>,
    window: usize,
    max_bytes: usize,
) -> impl Stream<Item = T::Output> {
    let kibibytes = |bytes: usize| u32::try_from(bytes >> 10).unwrap_or(u32::MAX);
    let permits = Arc::new(Semaphore::new(kibibytes(max_bytes) as usize));
    let admitted = tasks.then(move |(bytes, task)| {
        let permit =
            Arc::clone(&permits).acquire_many_owned(kibibytes(bytes).min(kibibytes(max_bytes) / 2));
        permit.map(|permit| task.map(|result| (result, permit)))
    });
    admitted.buffered(window).map(|(result, _permit)| result)
}

/// Fails once nobody waits for the feeding work that this thread is doing. Long loops call it.
pub fn check_wanted() -> Result<()> {
    match WAITER.with_borrow(|waiter| waiter.as_ref().map(Weak::strong_count)) {
        Some(0) => Err(Error::interrupted()),
        _ => Ok(()),
    }
}

/// Runs `work` on a thread of its own and waits for it. It may then block on a future or a runtime,
/// which a thread that is running one may not.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let work = || catch_panic(work).unwrap_or_else(|panic| Err(Error::internal(panic)));
    std::thread::scope(|scope| scope.spawn(work).join()).expect("panics are caught")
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
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        let workers = Workers { shared: Arc::default(), threads };
        let threads = (0..threads)
            .map(|n| {
                let shared = Arc::clone(&workers.shared);
                // Their messages go where those of whoever started them do, if that is anywhere yet.
                let subscriber = dispatcher::get_default(|own| {
                    Some(own.clone()).filter(|own| !own.is::<NoSubscriber>())
                });
                std::thread::Builder::new().name(format!("earrow-{n}")).spawn(move || {
                    let _subscribed = subscriber.as_ref().map(dispatcher::set_default);
                    work(&shared)
                })
            })
            .collect::<Result<_, _>>()?;
        Ok(Self { workers, threads: Mutex::new(threads) })
    }

    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    /// Drops the work that waits, and waits for that which has begun.
    pub fn close(&self) {
        let closed = Queues { closed: true, ..Queues::default() };
        let abandoned = std::mem::replace(&mut *self.workers.shared.queues.lock(), closed);
        drop(abandoned);
        self.workers.shared.wake.notify_all();
        let (current, threads) =
            (std::thread::current().id(), std::mem::take(&mut *self.threads.lock()));
        for thread in threads.into_iter().filter(|thread| thread.thread().id() != current) {
            let _ = thread.join();
        }
    }
}

fn work(shared: &Shared) {
    shared.cores.open_to_this_thread();
    let mut queues = shared.queues.lock();
    while !queues.closed {
        match queues.feeding.pop_front().or_else(|| queues.batches.pop_front()) {
            // A panic drops the task's replies, which tells those who wait for them.
            Some(task) => {
                parking_lot::MutexGuard::unlocked(&mut queues, || drop(catch_panic(task)))
            }
            None => shared.cores.offer_one_during(|| shared.wake.wait(&mut queues)),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
    }
}
