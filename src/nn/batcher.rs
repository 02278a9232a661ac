//! The queue in which a model's inputs, from all recordings and queries, wait to be run in batches.
//!
//! It sizes batches by the memory that there is, spreads them over threads and GPUs, halves them
//! when memory runs out, and finds the input that is at fault when one fails.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::device::ComputeDevice;
use super::memory::Reservation;
use super::sizing::{BatchCost, BatchMemory};
use crate::error::{ErrorKind, Result, catch_panic};
use crate::workers::{Reply, Workers, reply_channel};

/// A model that is loaded on one device, and runs inputs in batches.
pub trait BatchModel: Send + Sync + Sized + 'static {
    type Input: Send;
    type Output: Send;

    /// Whether `other` may join the batch that starts with `first`.
    fn can_share_batch(first: &Self::Input, other: &Self::Input) -> bool;

    /// The cost of a batch that starts with `first`.
    fn cost(&self, first: &Self::Input) -> BatchCost;

    /// Fills `batch`, which has one input, as far as suits the model, and answers all its inputs.
    /// After an error, those without an answer are tried again in smaller batches or get the error.
    fn run(&self, batch: &mut Batch<'_, Self>) -> Result<()>;

    /// Frees what the model keeps from one batch to the next. Called when the CPU has no more for it.
    fn release_buffers(&self) {}
}

/// Where in the queue an input goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Normal,
    /// Further work on a clip that has begun, and so holds up the results behind it.
    FollowUp,
}

struct Request<M: BatchModel> {
    input: M::Input,
    /// `None` leaves it to the memory that there is.
    batch_size: Option<usize>,
    reply: Reply<M::Output>,
}

type Queue<M> = Mutex<VecDeque<Request<M>>>;

/// The inputs that a [`BatchModel`] is running together.
pub struct Batch<'a, M: BatchModel> {
    requests: Vec<Request<M>>,
    capacity: usize,
    queue: &'a Queue<M>,
    workers: &'a Workers,
}

impl<M: BatchModel> Batch<'_, M> {
    /// The most inputs that the batch may hold.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The number of inputs that have no answer yet.
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn input(&self, index: usize) -> &M::Input {
        &self.requests[index].input
    }

    /// Adds waiting inputs until the batch has `len` or is full, or none that may join it is left.
    pub fn fill(&mut self, len: usize) {
        let mut queue = self.queue.lock();
        queue.retain(|request| !request.reply.is_canceled());
        while self.len() < len.min(self.capacity) {
            let first = &self.requests[0];
            let may_join = |other: &Request<M>| {
                other.batch_size == first.batch_size
                    && M::can_share_batch(&first.input, &other.input)
            };
            let Some(at) = queue.iter().position(may_join) else { break };
            self.requests.extend(queue.remove(at));
        }
    }

    /// Does the waiting work that prepares inputs, so that the next [`Self::fill`] finds more.
    pub fn prepare_more(&self) {
        self.workers.feed();
    }

    /// Whether nobody waits for the answer to the input at `index` any more.
    pub fn is_canceled(&self, index: usize) -> bool {
        self.requests[index].reply.is_canceled()
    }

    /// Answers the input at `index` and removes it. The last input takes its index.
    pub fn answer(&mut self, index: usize, output: M::Output) {
        let _ = self.requests.swap_remove(index).reply.send(Ok(output));
    }
}

/// The CPU or a GPU, with the model loaded on it.
pub struct DeviceWorker<M> {
    device: ComputeDevice,
    pub model: M,
    memory: BatchMemory,
    /// Batches larger than this have run out of memory.
    pub size_limit: AtomicUsize,
    usage: Mutex<MemoryUsage>,
    batch_ended: Condvar,
}

/// What the batches under way on one device take.
#[derive(Default)]
struct MemoryUsage {
    bytes: usize,
    /// The threads that found no memory for another batch, and are to be woken when one ends.
    deferred: usize,
}

impl<M> DeviceWorker<M> {
    pub fn new(device: ComputeDevice, model: M, memory: BatchMemory) -> Self {
        let (usage, batch_ended) = Default::default();
        Self { device, model, memory, size_limit: usize::MAX.into(), usage, batch_ended }
    }
}

/// One queue for a model, and the devices that take batches from it: the CPU, or some GPUs.
pub struct Batcher<M: BatchModel> {
    pub workers: Vec<DeviceWorker<M>>,
    queue: Queue<M>,
    _reservation: Option<Reservation>,
}

impl<M: BatchModel> Batcher<M> {
    pub fn new(workers: Vec<DeviceWorker<M>>, reservation: Option<Reservation>) -> Self {
        Self { workers, queue: Mutex::default(), _reservation: reservation }
    }

    fn is_on_cpu(&self) -> bool {
        self.workers[0].device.gpu.is_none()
    }

    /// The bytes that a batch may take, if the model runs in the host's memory.
    pub fn host_bytes(&self) -> Option<usize> {
        self.is_on_cpu().then(|| self.workers[0].memory.bytes())
    }

    /// Queues `input`. Dropping the future cancels it. Without a `batch_size`, memory decides that.
    pub fn submit(
        self: &Arc<Self>,
        input: M::Input,
        batch_size: Option<usize>,
        priority: Priority,
    ) -> impl Future<Output = Result<M::Output>> + use<M> {
        let (reply, result) = reply_channel();
        // A small batch takes a GPU nearly as long as a full one, so there follow-ups wait their turn.
        let goes_first = priority == Priority::FollowUp && self.is_on_cpu();
        self.push(Request { input, batch_size, reply }, goes_first);
        result
    }

    /// Runs `input` and waits for its output.
    pub fn run_blocking(self: &Arc<Self>, input: M::Input) -> Result<M::Output> {
        self.wait(self.submit(input, None, Priority::Normal))
    }

    /// Waits for the `result` of an input that was submitted. On the CPU the calling thread runs batches
    /// meanwhile, so it may be one of the workers, and it gets its output even if their pool is closing.
    pub fn wait(
        self: &Arc<Self>,
        result: impl Future<Output = Result<M::Output>>,
    ) -> Result<M::Output> {
        let mut result = pin!(result);
        if !self.is_on_cpu() {
            return futures::executor::block_on(result);
        }
        let mut usage = self.workers[0].usage.lock();
        loop {
            match result.as_mut().now_or_never() {
                Some(result) => return result,
                None if self.serve(0, &mut usage) => {}
                // A batch under way has the input, or the memory that the input needs.
                None => self.workers[0].batch_ended.wait(&mut usage),
            }
        }
    }

    fn push(self: &Arc<Self>, request: Request<M>, goes_first: bool) {
        match goes_first {
            true => self.queue.lock().push_front(request),
            false => self.queue.lock().push_back(request),
        }
        // One task for each input and device, so none is left behind. Most find theirs taken.
        (0..self.workers.len()).for_each(|index| self.wake(index));
    }

    fn wake(self: &Arc<Self>, index: usize) {
        // A task that is still queued must not keep the model loaded.
        let batcher = Arc::downgrade(self);
        self.workers[index].device.workers.run_batch(move || {
            if let Some(batcher) = batcher.upgrade() {
                batcher.serve(index, &mut batcher.workers[index].usage.lock());
            }
        });
    }

    /// Runs a batch on the device at `index`, and gives whether it did. It does if an input waits,
    /// and either there is memory for its batch or no other batch is under way.
    fn serve(self: &Arc<Self>, index: usize, usage: &mut MutexGuard<'_, MemoryUsage>) -> bool {
        let worker = &self.workers[index];
        let mut waiting = std::iter::from_fn(|| self.queue.lock().pop_front());
        let Some(first) = waiting.find(|request| !request.reply.is_canceled()) else {
            return false;
        };
        let cost = worker.model.cost(&first.input);
        let size = worker.memory.batch_size(cost, first.batch_size);
        let size = size.min(worker.size_limit.load(Ordering::Relaxed));
        if usage.bytes > 0 && usage.bytes + cost.bytes(size) > worker.memory.bytes() {
            usage.deferred += 1;
            self.queue.lock().push_front(first);
            return false;
        }
        usage.bytes += cost.bytes(size);
        // A panic drops the replies, which tells those who wait for them.
        MutexGuard::unlocked(usage, || drop(catch_panic(|| self.run_batch(worker, first, size))));
        usage.bytes -= cost.bytes(size);
        worker.batch_ended.notify_all();
        (0..std::mem::take(&mut usage.deferred)).for_each(|_| self.wake(index));
        if usage.bytes == 0 && self.is_on_cpu() && self.queue.lock().is_empty() {
            worker.model.release_buffers();
        }
        true
    }

    fn run_batch(self: &Arc<Self>, worker: &DeviceWorker<M>, first: Request<M>, capacity: usize) {
        let (device, queue) = (&worker.device, &self.queue);
        let mut batch = Batch { requests: vec![first], capacity, queue, workers: &device.workers };
        let Err(mut error) = worker.model.run(&mut batch) else { return };
        match error.kind() {
            ErrorKind::OutOfMemory if capacity > 1 => {
                let half = capacity / 2;
                worker.size_limit.fetch_min(half, Ordering::Relaxed);
                tracing::warn!("{device} ran out of memory; going on with batches of {half}");
                batch.requests.into_iter().for_each(|request| self.push(request, true));
            }
            // One input is at fault, and running each alone shows which.
            ErrorKind::Data if batch.len() > 1 => {
                for request in batch.requests {
                    self.push(Request { batch_size: Some(1), ..request }, true);
                }
            }
            kind => {
                if kind == ErrorKind::OutOfMemory {
                    error = error.about(format_args!("{device} has no room for even one clip"));
                }
                for request in batch.requests {
                    let _ = request.reply.send(Err(error.clone()));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use futures::future::{join_all, try_join_all};
    use itertools::Itertools;

    use super::*;
    use crate::error::Error;
    use crate::nn::ModelMemory;
    use crate::workers::Pool;

    /// Squares numbers, in batches that are all odd or all even. 13 is bad data.
    struct Square {
        size_that_fits: usize,
        batches: Mutex<Vec<Vec<u32>>>,
    }

    impl BatchModel for Square {
        type Input = u32;
        type Output = u32;

        fn can_share_batch(first: &u32, other: &u32) -> bool {
            first % 2 == other % 2
        }

        fn cost(&self, _: &u32) -> BatchCost {
            BatchCost { fixed_bytes: 100, bytes_per_input: 10, best_size: 8 }
        }

        fn run(&self, batch: &mut Batch<'_, Self>) -> Result<()> {
            batch.fill(usize::MAX);
            let inputs = (0..batch.len()).map(|index| *batch.input(index)).collect_vec();
            if inputs.len() > self.size_that_fits {
                return Err(Error::new(ErrorKind::OutOfMemory, "full"));
            } else if inputs.contains(&13) {
                return Err(Error::data("unlucky"));
            }
            self.batches.lock().push(inputs.clone());
            inputs.iter().enumerate().rev().for_each(|(index, n)| batch.answer(index, n * n));
            Ok(())
        }
    }

    fn batcher(pool: &Pool, bytes: usize, size_that_fits: usize) -> Arc<Batcher<Square>> {
        let device = ComputeDevice { gpu: None, workers: pool.workers().clone() };
        let memory = BatchMemory::at_most(&device, &Arc::new(ModelMemory::new(bytes, |_| {})));
        let model = Square { size_that_fits, batches: Mutex::default() };
        Arc::new(Batcher::new(vec![DeviceWorker::new(device, model, memory)], None))
    }

    /// The outputs, and the batches that succeeded, when all `inputs` wait before the first batch starts.
    fn run(
        inputs: &[u32],
        bytes: usize,
        size_that_fits: usize,
    ) -> (Vec<Option<u32>>, Vec<Vec<u32>>) {
        let pool = Pool::new(1).unwrap();
        let batcher = batcher(&pool, bytes, size_that_fits);
        let (open, gate) = std::sync::mpsc::channel::<()>();
        pool.workers().run_batch(move || gate.recv().unwrap_or_default());
        let outputs = join_all(inputs.iter().map(|&n| batcher.submit(n, None, Priority::Normal)));
        drop(open);
        let outputs = block_on(outputs).into_iter().map(Result::ok).collect();
        (outputs, batcher.workers[0].model.batches.lock().clone())
    }

    #[test]
    fn a_batch_holds_the_inputs_that_may_share_it_and_fit() {
        let (outputs, batches) = run(&[1, 2, 3, 4, 5, 7], 139, 8);
        assert_eq!(outputs, [1, 4, 9, 16, 25, 49].map(Some));
        assert_eq!(batches, [vec![1, 3, 5], vec![2, 4], vec![7]]);
    }

    #[test]
    fn batches_are_halved_until_they_fit() {
        let (outputs, batches) = run(&[2, 4, 6, 8, 10], 1000, 3);
        assert_eq!(outputs, [4, 16, 36, 64, 100].map(Some));
        assert_eq!(batches.iter().map(Vec::len).collect_vec(), [2, 2, 1]);
        assert_eq!(run(&[2, 4], 1000, 0).0, [None, None]);
    }

    #[test]
    fn bad_data_fails_only_its_own_input() {
        assert_eq!(run(&[11, 13, 15], 1000, 8).0, [Some(121), None, Some(225)]);
    }

    #[test]
    fn workers_that_all_wait_for_outputs_get_them_with_memory_for_one() {
        let pool = Pool::new(4).unwrap();
        let batcher = batcher(&pool, 110, 8);
        let sums = (0..16).map(|_| {
            let batcher = Arc::clone(&batcher);
            pool.workers()
                .run(move || (0..200).map(|n| batcher.run_blocking(n % 10)).sum::<Result<u32>>())
        });
        assert_eq!(block_on(try_join_all(sums)).unwrap(), [20 * 285; 16]);
    }

    #[test]
    fn a_worker_that_waits_for_memory_gets_its_output_after_the_pool_has_closed() {
        let pool = Pool::new(2).unwrap();
        let batcher = batcher(&pool, 110, 8);
        let worker = &batcher.workers[0];
        let both_started = Arc::new(std::sync::Barrier::new(2));
        let square = |n| {
            let (batcher, both_started) = (Arc::clone(&batcher), Arc::clone(&both_started));
            pool.workers().run(move || {
                both_started.wait();
                batcher.run_blocking(n)
            })
        };
        // The first batch cannot end while its log is held, so the second finds no memory.
        let log = worker.model.batches.lock();
        let squares = try_join_all([square(2), square(3)]);
        while worker.usage.lock().deferred == 0 || batcher.queue.lock().is_empty() {
            std::thread::yield_now();
        }
        std::thread::scope(|scope| {
            scope.spawn(|| pool.close());
            // Work that is given to a closed pool is dropped, which fails it at once.
            while pool.workers().run(|| Ok(())).now_or_never().is_none() {}
            drop(log);
        });
        assert_eq!(block_on(squares).unwrap(), [4, 9]);
    }
}
