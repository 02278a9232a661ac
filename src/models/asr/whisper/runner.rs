//! Running batches of windows on one device, and what such a batch costs.

use itertools::Itertools;
use parking_lot::Mutex;

use super::decode::decode;
use super::decoded::Decoded;
use super::graphs::GraphConfig;
use super::kv_cache::{CacheSize, KvCache};
use super::network::Network;
use super::settings::{DecoderSettings, Window};
use crate::error::Result;
use crate::nn::graph::Arithmetic;
use crate::nn::{Batch, BatchCost, BatchModel};

/// The best batch for a thread. Beyond it, reading each window's cache dwarfs reading the shared weights.
const CPU_BATCH: usize = 8;
/// The best batch for a GPU. It has to fill many short kernels, but each waiting window takes 3 MB of the host's.
const GPU_BATCH: usize = 64;
/// The encoder holds about 12 vectors for each position, and its arena up to twice what it holds.
const ENCODER_VECTORS: usize = 24;
/// The vectors as long as the vocabulary that choosing one row's next token takes.
const CHOICE_VECTORS: usize = 12;

/// Encodes and decodes batches of windows on one device.
pub struct WindowRunner {
    network: Network,
    is_gpu: bool,
    /// The caches of batches that have ended.
    spare_caches: Mutex<Vec<KvCache>>,
}

impl WindowRunner {
    pub fn new(network: Network, is_gpu: bool) -> Self {
        Self { network, is_gpu, spare_caches: Mutex::default() }
    }
}

impl BatchModel for WindowRunner {
    type Input = Window;
    type Output = Decoded;

    fn can_share_batch(first: &Window, other: &Window) -> bool {
        first.settings == other.settings
    }

    fn cost(&self, first: &Window) -> BatchCost {
        cost(&self.network.config, self.is_gpu, &first.settings)
    }

    /// Adds waiting windows as it encodes them, and then decodes them all. Taking few at a time
    /// shares the last windows of a job evenly between the threads.
    fn run(&self, batch: &mut Batch<'_, Self>) -> Result<()> {
        let network = &self.network;
        let size = CacheSize::new(&network.config, &batch.input(0).settings, batch.capacity());
        let spare = self.spare_caches.lock().pop().and_then(|cache| cache.reuse(size));
        let cache = spare.map_or_else(|| network.new_cache(size), Ok)?;
        let mut encoded = 0;
        loop {
            batch.fill(encoded + encoded_together(&network.config, self.is_gpu));
            let new @ 1.. = batch.len() - encoded else { break };
            let windows = (encoded..batch.len()).map(|n| batch.input(n)).collect_vec();
            let positions = windows[0].positions.count();
            network.encode(&windows, &cache.audio(encoded..batch.len(), Some(positions))?)?;
            encoded += new;
            batch.prepare_more();
        }
        decode(network, &cache, batch)?;
        self.spare_caches.lock().push(cache);
        Ok(())
    }

    fn release_buffers(&self) {
        self.spare_caches.lock().clear();
    }
}

/// The windows in one run of the encoder. One already keeps a core busy, but a GPU needs several.
/// In f16 the CPU does as a GPU would, so that it can stand in for one in tests.
fn encoded_together(config: &GraphConfig, is_gpu: bool) -> usize {
    if is_gpu || config.arithmetic == Arithmetic::F16 { 8 } else { 1 }
}

/// The cost of a batch of windows with these `settings`.
pub fn cost(config: &GraphConfig, is_gpu: bool, settings: &DecoderSettings) -> BatchCost {
    let (dims, float) = (&config.dims, config.float().size());
    // The CPU computes f16 in f32.
    let activation = if is_gpu { float } else { size_of::<f32>() };
    let vectors = encoded_together(config, is_gpu) * dims.max_source_positions * ENCODER_VECTORS;
    let logits = settings.strategy.width() * CHOICE_VECTORS * dims.vocab_size * size_of::<f32>();
    BatchCost {
        fixed_bytes: vectors * dims.d_model * activation,
        bytes_per_input: CacheSize::new(config, settings, 1).elements() * float + logits,
        best_size: if is_gpu { GPU_BATCH } else { CPU_BATCH },
    }
}

#[cfg(test)]
mod tests {
    use std::any::Any;
    use std::io::Read;
    use std::sync::atomic::Ordering;

    use futures::executor::block_on;
    use futures::future::join_all;

    use super::*;
    use crate::models::Models;
    use crate::models::asr::DecodeOptions;
    use crate::models::asr::whisper::model::Whisper;
    use crate::nn::{Device, ModelMemory, Precision, Priority};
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

    /// Six stretches of the sample's long recording, in the graphs and the grouping that a GPU gets.
    #[test]
    fn running_out_of_memory_shrinks_the_batch_and_loses_no_window() {
        let pool = Pool::new(1).unwrap();
        let models =
            Models::new(Device::Cpu, pool.workers().clone(), ModelMemory::unlimited()).unwrap();
        let recognizer = models.recognizer("tiny", Some(Precision::F16), &[]).unwrap();
        let whisper: &Whisper = (&*recognizer as &dyn Any).downcast_ref().unwrap();
        let batcher = whisper.batcher().unwrap();
        let worker = &batcher.workers[0];
        let samples = sample();
        let settings = whisper.settings(&DecodeOptions::default()).unwrap();
        let run = || {
            // The worker is held until all are queued, so that they make one batch.
            let (open, gate) = std::sync::mpsc::channel::<()>();
            pool.workers().run_batch(move || gate.recv().unwrap_or_default());
            let windows = [1, 9, 2, 10, 11, 12].map(|seconds| {
                let window = whisper.window(&samples[..seconds * 16_000], None, settings.clone());
                batcher.submit(window, Some(8), Priority::Normal)
            });
            drop(open);
            block_on(join_all(windows)).into_iter().map(|result| result.map(|decoded| decoded.text))
        };

        let undisturbed: Vec<String> = run().try_collect().unwrap();
        assert!(undisturbed.iter().all_unique() && undisturbed[5].contains("lighthouse"));
        worker.model.network.rows_that_fit.store(2, Ordering::Relaxed);
        assert_eq!(run().collect::<Result<Vec<_>>>().unwrap(), undisturbed);
        assert_eq!(worker.size_limit.load(Ordering::Relaxed), 2);

        worker.model.network.rows_that_fit.store(0, Ordering::Relaxed);
        let error = run().next_back().unwrap().unwrap_err().to_string();
        assert!(error.starts_with("1 CPU thread has no room for even one clip"), "{error}");
    }
}
