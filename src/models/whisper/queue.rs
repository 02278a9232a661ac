//! Where windows from all recordings and queries wait to be taken in batches.

use std::collections::VecDeque;
use std::future::Future;
use std::sync::Arc;

use parking_lot::Mutex;

use super::greedy::{self, Decoded, Row};
use super::network::{Memory, Network};
use super::vocabulary::{Language, Vocabulary};
use crate::error::Result;
use crate::workers::{Reply, Workers, reply_channel};

struct Request {
    features: Vec<f32>,
    language: Option<Language>,
    reply: Option<Reply<Decoded>>,
}

impl Request {
    fn answer(&mut self, result: Result<Decoded>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(result);
        }
    }
}

impl Row for Request {
    fn language(&self) -> Option<&Language> {
        self.language.as_ref()
    }

    fn is_cancelled(&self) -> bool {
        self.reply.as_ref().is_none_or(Reply::is_canceled)
    }

    fn finish(&mut self, decoded: Decoded) {
        self.answer(Ok(decoded));
    }
}

pub struct Queue {
    network: Network,
    vocabulary: Arc<Vocabulary>,
    max_tokens: usize,
    waiting: Mutex<VecDeque<Request>>,
    spare: Mutex<Vec<Memory>>,
}

impl Queue {
    pub fn new(network: Network, vocabulary: Arc<Vocabulary>, max_tokens: usize) -> Self {
        Self { network, vocabulary, max_tokens, waiting: Mutex::default(), spare: Mutex::default() }
    }

    /// Queues one window's `features`, to be decoded with up to `batch_size - 1` others.
    pub fn submit(
        self: &Arc<Self>,
        features: Vec<f32>,
        language: Option<Language>,
        workers: &Workers,
        batch_size: usize,
    ) -> impl Future<Output = Result<Decoded>> + use<> {
        let (reply, result) = reply_channel();
        self.waiting.lock().push_back(Request { features, language, reply: Some(reply) });
        // One task per window, so none is left behind. Most find that theirs has been taken.
        let (queue, handle) = (Arc::clone(self), workers.clone());
        workers.run_batch(move || queue.run_batch(&handle, batch_size));
        result
    }

    fn run_batch(&self, workers: &Workers, batch_size: usize) {
        let mut memory = self.spare.lock().pop().unwrap_or_default();
        let mut rows = Vec::new();
        let done = self.fill(workers, batch_size, &mut memory, &mut rows).and_then(|()| match rows
            .is_empty()
        {
            true => Ok(()),
            false => greedy::decode(
                &self.network,
                &self.vocabulary,
                self.max_tokens,
                &mut memory,
                &mut rows,
            ),
        });
        if let Err(error) = done {
            rows.iter_mut().for_each(|row| row.answer(Err(error.clone())));
        }
        memory.clear();
        self.spare.lock().push(memory);
    }

    /// Encodes waiting windows until the batch is full or none is left. Taking them one at a time
    /// shares the last few evenly between the workers.
    fn fill(
        &self,
        workers: &Workers,
        batch_size: usize,
        memory: &mut Memory,
        rows: &mut Vec<Request>,
    ) -> Result<()> {
        while rows.len() < batch_size {
            let Some(mut request) = self.waiting.lock().pop_front() else { break };
            if !request.is_cancelled() {
                let features = std::mem::take(&mut request.features);
                rows.push(request);
                self.network.encode(&features, memory, batch_size)?;
                workers.feed();
            }
        }
        Ok(())
    }
}
