//! Where windows from all recordings and queries wait to be taken in batches.

use std::collections::VecDeque;
use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};

use super::batch::{self, Request, Window};
use super::decoded::Decoded;
use super::memory::{Capacity, Memory};
use super::network::Network;
use super::options::Style;
use super::sizing::Sizing;
use crate::error::{ErrorKind, Result, catch_panic};
use crate::models::device::Lane;
use crate::models::room::Lease;
use crate::workers::reply_channel;

/// A lane, with the model loaded on it.
pub struct Station {
    lane: Lane,
    network: Network,
    sizing: Sizing,
    /// Batches larger than this have run out of memory.
    limit: AtomicUsize,
    spare: Mutex<Vec<Memory>>,
    load: Mutex<Load>,
}

/// The batches under way on a station.
#[derive(Default)]
struct Load {
    bytes: usize,
    /// Threads that found no room for another, and went away.
    turned_away: usize,
}

impl Station {
    pub fn new(lane: Lane, network: Network, sizing: Sizing) -> Self {
        Self {
            lane,
            network,
            sizing,
            limit: usize::MAX.into(),
            spare: Mutex::default(),
            load: Mutex::default(),
        }
    }
}

/// Where in the queue a window goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    First,
    /// Its clip has had a turn, and holds up the results behind it.
    Again,
}

pub struct Queue {
    stations: Vec<Station>,
    waiting: Mutex<VecDeque<Request>>,
    _lease: Option<Lease>,
}

impl Queue {
    pub fn new(stations: Vec<Station>, lease: Option<Lease>) -> Self {
        Self { stations, waiting: Mutex::default(), _lease: lease }
    }

    pub fn submit(
        self: &Arc<Self>,
        window: Window,
        turn: Turn,
    ) -> impl Future<Output = Result<Decoded>> + use<> {
        let (reply, result) = reply_channel();
        // A small batch takes a card nearly as long as a full one, so there second turns wait for company.
        let is_urgent = turn == Turn::Again && self.stations[0].lane.card.is_none();
        self.push(Request { window, reply }, is_urgent);
        result
    }

    fn push(self: &Arc<Self>, request: Request, is_urgent: bool) {
        match is_urgent {
            true => self.waiting.lock().push_front(request),
            false => self.waiting.lock().push_back(request),
        }
        // One task per window and station, so none is left behind. Most find that theirs has been taken.
        (0..self.stations.len()).for_each(|station| self.call(station));
    }

    fn call(self: &Arc<Self>, station: usize) {
        let queue = Arc::clone(self);
        self.stations[station].lane.workers.run_batch(move || queue.serve(station));
    }

    /// Runs a batch, if a window waits and there is room. There always is for one.
    fn serve(self: &Arc<Self>, number: usize) {
        let station = &self.stations[number];
        let (sizing, blueprint) = (&station.sizing, &station.network.blueprint);
        let mut load = station.load.lock();
        let Some(request) = self.take(None, 1).pop() else { return };
        let style = &request.window.style;
        let size = sizing.batch_size(blueprint, style).min(station.limit.load(Ordering::Relaxed));
        let bytes = sizing.bytes(blueprint, style, size);
        if load.bytes > 0 && load.bytes + bytes > sizing.room() {
            load.turned_away += 1;
            return self.waiting.lock().push_front(request);
        }
        load.bytes += bytes;
        // A panic drops the replies, which tells those who wait for them.
        MutexGuard::unlocked(&mut load, || {
            drop(catch_panic(|| self.run_batch(station, request, size)))
        });
        load.bytes -= bytes;
        (0..std::mem::take(&mut load.turned_away)).for_each(|_| self.call(number));
        // An idle model leaves the host's memory to others.
        if load.bytes == 0 && station.lane.card.is_none() && self.waiting.lock().is_empty() {
            station.spare.lock().clear();
        }
    }

    fn run_batch(self: &Arc<Self>, station: &Station, first: Request, size: usize) {
        let (style, mut requests) = (first.window.style.clone(), vec![first]);
        match self.decode(station, &style, size, &mut requests) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::OutOfMemory && size > 1 => {
                station.limit.fetch_min(size / 2, Ordering::Relaxed);
                tracing::warn!(
                    "{} ran out of memory; going on with batches of {}",
                    station.lane,
                    size / 2
                );
                requests.into_iter().for_each(|request| self.push(request, true));
            }
            // One window is at fault, and it is not known which.
            Err(error) if error.kind() == ErrorKind::Data && requests.len() > 1 => {
                for mut request in requests {
                    request.window.style.batch_size = Some(1);
                    self.push(request, true);
                }
            }
            Err(mut error) => {
                if error.kind() == ErrorKind::OutOfMemory {
                    error =
                        error.about(format_args!("{} has no room for even one clip", station.lane));
                }
                requests
                    .into_iter()
                    .for_each(|request| drop(request.reply.send(Err(error.clone()))));
            }
        }
    }

    /// Adds waiting windows to `requests` as it encodes them, until there are `size` or none is left,
    /// and decodes them. Taking few at a time shares the last ones evenly between the workers.
    fn decode(
        &self,
        station: &Station,
        style: &Style,
        size: usize,
        requests: &mut Vec<Request>,
    ) -> Result<()> {
        let capacity = Capacity::new(&station.network.blueprint, style, size);
        let spare = station.spare.lock().pop().and_then(|memory| memory.reuse(capacity));
        let memory = spare.map_or_else(|| station.network.memory(capacity), Ok)?;
        let mut encoded = 0;
        loop {
            let wanted = size.min(encoded + station.sizing.encoded_together);
            requests.extend(self.take(Some(style), wanted - requests.len()));
            if requests.len() == encoded {
                break;
            }
            let features = requests[encoded..].iter().map(|request| &*request.window.features);
            station
                .network
                .encode(&features.collect_vec(), &memory.audio(encoded..requests.len())?)?;
            encoded = requests.len();
            station.lane.workers.feed();
        }
        batch::decode(&station.network, &memory, requests)?;
        station.spare.lock().push(memory);
        Ok(())
    }

    /// Up to `count` of the windows that someone still waits for, of this `style` if one is given.
    fn take(&self, style: Option<&Style>, count: usize) -> Vec<Request> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|request| !request.reply.is_canceled());
        let fits = |request: &Request| style.is_none_or(|style| *style == request.window.style);
        let next = || waiting.iter().position(fits).and_then(|at| waiting.remove(at));
        std::iter::from_fn(next).take(count).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use futures::executor::block_on;
    use futures::future::join_all;

    use super::*;
    use crate::models::{Device, Models, Precision, Recognizer, Room};
    use crate::workers::Pool;

    /// The sample shard's longest recording.
    fn sample() -> Vec<f32> {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sample-flac-000.tar");
        let mut archive = tar::Archive::new(std::fs::File::open(path).unwrap());
        let mut members = archive.entries().unwrap().map(Result::unwrap);
        let mut bytes = Vec::new();
        let member = members.find(|member| *member.path_bytes() == *b"lighthouse.flac");
        member.unwrap().read_to_end(&mut bytes).unwrap();
        let resolver = crate::sources::Resolver::new(crate::budget::Budget(1 << 30));
        resolver.samples(&resolver.refer_to_blob(&bytes).unwrap(), 16_000).unwrap()
    }

    /// Six stretches of the sample's long recording, in the graphs and the grouping that a card gets.
    #[test]
    fn running_out_of_memory_shrinks_the_batch_and_loses_no_window() {
        let pool = Pool::new(1).unwrap();
        let models = Models::new(Device::Cpu, pool.workers().clone(), Room::unlimited()).unwrap();
        let recognizer = models.recognizer("tiny", Some(Precision::F16), &[]).unwrap();
        let Recognizer::Whisper(whisper) = &*recognizer else { panic!("tiny is Whisper") };
        let queue = whisper.queue().unwrap();
        let station = &queue.stations[0];
        let samples = sample();
        let style = Style { batch_size: Some(8), ..Style::plain() };
        let run = || {
            // The worker is held until all are queued, so that they make one batch.
            let (open, gate) = std::sync::mpsc::channel::<()>();
            pool.workers().run_batch(move || gate.recv().unwrap_or_default());
            let windows = [1, 9, 2, 10, 11, 12].map(|seconds| {
                let window = whisper.window(&samples[..seconds * 16_000], None, &style);
                queue.submit(window, Turn::First)
            });
            drop(open);
            block_on(join_all(windows)).into_iter().map(|result| result.map(|decoded| decoded.text))
        };

        let undisturbed: Vec<String> = run().try_collect().unwrap();
        assert!(undisturbed.iter().all_unique() && undisturbed[5].contains("lighthouse"));
        station.network.rows_that_fit.store(2, Ordering::Relaxed);
        assert_eq!(run().collect::<Result<Vec<_>>>().unwrap(), undisturbed);
        assert_eq!(station.limit.load(Ordering::Relaxed), 2);

        station.network.rows_that_fit.store(0, Ordering::Relaxed);
        let error = run().next_back().unwrap().unwrap_err().to_string();
        assert!(error.starts_with("1 CPU thread has no room for even one clip"), "{error}");
    }
}
