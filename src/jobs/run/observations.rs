//! What a query's functions report about each recording, which its rows cannot carry.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::Mutex;

use super::progress::ProgressTracker;
use super::work::Pending;
use crate::error::Error;
use crate::query::{Event, Observer};
use crate::sources::record::Value;
use crate::sources::reference::{AudioRef, Source, Stretch};

/// Collects the events of one part's query. Recordings are identified by their positions in the part.
#[derive(Debug)]
pub struct Observations {
    /// The recordings that have audio in each source.
    by_source: HashMap<Arc<Source>, Vec<(usize, Stretch)>>,
    by_key: HashMap<Arc<str>, HashMap<String, usize>>,
    observations: Mutex<Vec<Observation>>,
    /// The first model to transcribe anything. Another one hears the same audio again, which is no progress.
    first_model: OnceLock<String>,
    /// Whether the query must have all recordings at once, so that an error cannot be traced by halving.
    is_whole: bool,
    progress: Arc<ProgressTracker>,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// The recording's first error, which is the cause of any others.
    pub error: Option<Error>,
    pub is_silent: bool,
    /// The seconds of its audio that progress has counted ahead of the commit.
    pub seconds_heard: f64,
}

impl Observations {
    pub fn new(recordings: &[Pending], is_whole: bool, progress: &Arc<ProgressTracker>) -> Self {
        let records = || recordings.iter().map(|pending| &pending.record).enumerate();
        let audios = records().flat_map(|(at, record)| {
            record.values.iter().filter_map(move |(_, value)| match value {
                Value::Audio(audio) => Some((Arc::clone(&audio.source), (at, audio.stretch))),
                _ => None,
            })
        });
        let mut by_key: HashMap<_, HashMap<_, _>> = HashMap::new();
        for (at, record) in records() {
            by_key.entry(Arc::clone(&record.shard)).or_default().insert(record.key.clone(), at);
        }
        Self {
            by_source: audios.into_group_map(),
            by_key,
            is_whole,
            first_model: OnceLock::new(),
            observations: Mutex::new(vec![Observation::default(); recordings.len()]),
            progress: Arc::clone(progress),
        }
    }

    pub fn position(&self, shard: &str, key: &str) -> Option<usize> {
        self.by_key.get(shard)?.get(key).copied()
    }

    pub fn fail_at(&self, at: usize, error: &Error) {
        self.observations.lock()[at].error.get_or_insert_with(|| error.clone());
    }

    pub fn take(&self, at: usize) -> Observation {
        std::mem::take(&mut self.observations.lock()[at])
    }
}

impl Observer for Observations {
    fn observe(&self, audio: &AudioRef, event: Event<'_>) -> bool {
        let sharers = self.by_source.get(&audio.source).into_iter().flatten();
        let owners = sharers.filter(|(_, stretch)| stretch.contains(&audio.stretch));
        let owners = owners.map(|&(at, _)| at).collect_vec();
        match (event, &owners[..]) {
            (_, []) => return false,
            // One recording lies inside another, and the error may be of either.
            (Event::Failed(_), [_, _, ..]) if !self.is_whole => return false,
            (Event::Failed(error), all) => all.iter().for_each(|&at| self.fail_at(at, error)),
            (Event::NoSpeech, all) => {
                all.iter().for_each(|&at| self.observations.lock()[at].is_silent = true)
            }
            (Event::Transcribed { model, .. }, _)
                if self.first_model.get_or_init(|| model.into()) != model => {}
            (Event::Transcribed { seconds, .. }, [.., last]) => {
                self.observations.lock()[*last].seconds_heard += seconds;
                self.progress.update().seconds_heard += seconds;
            }
        }
        true
    }

    fn fail(&self, shard: &str, key: &str, error: &Error) -> bool {
        self.position(shard, key).inspect(|&at| self.fail_at(at, error)).is_some()
    }
}
