//! Dividing one large operation among the cores of workers that have nothing to do.
//!
//! The parts borrow from the operation, so they run on scoped threads, each on an idle worker's
//! core. When all workers are busy, as in most of a large job, there is one part and no thread.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use parking_lot::Mutex;

thread_local! {
    /// The idle cores of the pool that this thread works in.
    static IDLE_CORES: OnceCell<Arc<IdleCores>> = const { OnceCell::new() };
}

/// A pool's idle workers, less the threads that have borrowed their cores. A worker that wakes
/// does not wait for its core, so this may be negative until an operation ends.
#[derive(Default)]
pub(super) struct IdleCores(AtomicIsize);

impl IdleCores {
    /// Lets this thread's operations borrow these cores.
    pub fn open_to_this_thread(self: &Arc<Self>) {
        IDLE_CORES.with(|cores| drop(cores.set(Arc::clone(self))));
    }

    pub fn offer_one_during(&self, wait: impl FnOnce()) {
        self.0.fetch_add(1, Relaxed);
        wait();
        self.0.fetch_sub(1, Relaxed);
    }

    fn take(self: &Arc<Self>) -> Option<BorrowedCore> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |free| (free > 0).then(|| free - 1));
        taken.ok().map(|_| BorrowedCore(Arc::clone(self)))
    }
}

struct BorrowedCore(Arc<IdleCores>);

impl Drop for BorrowedCore {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}

/// Does `work` on each part that `divide` makes. That is told how many threads there are for them:
/// this one, and one for each idle worker, up to `most` in all.
pub fn share<P>(most: usize, divide: impl FnOnce(usize) -> P, work: impl Fn(P::Item) + Sync)
where
    P: Iterator + Send,
{
    let take = || IDLE_CORES.with(|cores| cores.get()?.take());
    let cores: Vec<_> = (1..most).map_while(|_| take()).collect();
    let parts = Mutex::new(divide(1 + cores.len()));
    let drain = || std::iter::from_fn(|| parts.lock().next()).for_each(&work);
    thread::scope(|scope| {
        for _ in &cores {
            // If the system has no thread to give, the others do its part.
            let _ = thread::Builder::new().name("earrow-helper".into()).spawn_scoped(scope, drain);
        }
        drain();
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::time::{Duration, Instant};

    use futures::executor::block_on;

    use super::*;
    use crate::error::catch_panic;
    use crate::workers::Pool;

    /// How many parts are done, all at once, when there is one for each thread.
    fn threads(most: usize) -> usize {
        let (divide, done) = (|n| std::iter::repeat_n(Arc::new(Barrier::new(n)), n), Mutex::new(0));
        share(most, divide, |all| {
            all.wait();
            *done.lock() += 1;
        });
        done.into_inner()
    }

    #[test]
    fn only_offered_cores_are_taken_and_even_a_panic_gives_them_back() {
        assert_eq!(threads(9), 1);
        let cores = Arc::<IdleCores>::default();
        cores.open_to_this_thread();
        cores.offer_one_during(|| {
            cores.offer_one_during(|| assert_eq!([0, 1, 2, 9].map(threads), [1, 1, 2, 3]));
            assert!(catch_panic(|| share(2, |_| 0..2, |part| assert_eq!(part, 0))).is_err());
            assert_eq!(threads(9), 2);
        });
        assert_eq!(threads(9), 1);
    }

    #[test]
    fn a_worker_gets_the_cores_of_the_others_once_they_are_idle() {
        let (pool, began) = (Pool::new(4).unwrap(), Instant::now());
        let work = move || {
            let in_time = |_: &_| began.elapsed() < Duration::from_secs(60);
            Ok(std::iter::repeat_with(|| threads(9)).take_while(in_time).find(|&count| count >= 4))
        };
        assert_eq!(block_on(pool.workers().run(work)).unwrap(), Some(4));
    }
}
