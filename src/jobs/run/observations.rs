//! What a query's functions report about each recording, which its rows cannot carry.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use itertools::Itertools;
use parking_lot::Mutex;

use super::progress::ProgressTracker;
use super::saved::{LONG_SECONDS, SavedResult};
use super::work::Pending;
use crate::error::Error;
use crate::jobs::log::Hash;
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
    /// The stamp of each recording's file. A saved result holds only for as long as that is the same.
    stamps: Vec<Option<Hash>>,
    /// What earlier runs saved, by its name.
    saved: HashMap<String, ArrayRef>,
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
    /// Its models' results that have not been saved yet, if it is long.
    unsaved: Vec<SavedResult>,
}

impl Observations {
    pub fn new(
        recordings: &[Pending],
        saved: Vec<SavedResult>,
        is_whole: bool,
        progress: &Arc<ProgressTracker>,
    ) -> Self {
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
            stamps: recordings.iter().map(|pending| pending.file_stamp).collect(),
            saved: saved.into_iter().collect(),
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

    /// Takes the results that are still to be saved, each with its recording's position.
    pub fn take_unsaved(&self) -> Vec<(usize, Vec<SavedResult>)> {
        let mut all = self.observations.lock();
        let unsaved = all.iter_mut().map(|seen| std::mem::take(&mut seen.unsaved)).enumerate();
        unsaved.filter(|(_, results)| !results.is_empty()).collect()
    }

    /// The positions and stretches of the recordings that `audio` is part of.
    fn owners(&self, audio: &AudioRef) -> impl Iterator<Item = (usize, Stretch)> {
        let sharers = self.by_source.get(&audio.source).into_iter().flatten().copied();
        sharers.filter(|(_, stretch)| stretch.contains(&audio.stretch))
    }

    /// The name under which the result of a `call` is saved for the recording `at`.
    fn name(&self, at: usize, call: u128) -> Option<String> {
        self.stamps[at].map(|Hash(stamp)| format!("{stamp:016x}{call:032x}"))
    }

    pub fn take(&self, at: usize) -> Observation {
        std::mem::take(&mut self.observations.lock()[at])
    }
}

impl Observer for Observations {
    fn observe(&self, audio: &AudioRef, event: Event<'_>) -> bool {
        let (owners, stretches): (Vec<_>, Vec<_>) = self.owners(audio).unzip();
        match (event, &owners[..]) {
            (_, []) => return false,
            // One recording lies inside another, and the error may be of either.
            (Event::Failed(_), [_, _, ..]) if !self.is_whole => return false,
            (Event::Failed(error), all) => all.iter().for_each(|&at| self.fail_at(at, error)),
            (Event::NoSpeech, all) => {
                all.iter().for_each(|&at| self.observations.lock()[at].is_silent = true)
            }
            (Event::Computed { call, result, source_seconds }, &[first, ..]) => {
                if stretches[0].seconds(source_seconds) >= LONG_SECONDS {
                    let named = self.name(first, call).map(|name| (name, Arc::clone(result)));
                    self.observations.lock()[first].unsaved.extend(named);
                }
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

    fn recall(&self, audio: &AudioRef, call: u128) -> Option<ArrayRef> {
        let saved = Some(&self.saved).filter(|saved| !saved.is_empty())?;
        saved.get(&self.name(self.owners(audio).next()?.0, call)?).cloned()
    }

    fn fail(&self, shard: &str, key: &str, error: &Error) -> bool {
        self.position(shard, key).inspect(|&at| self.fail_at(at, error)).is_some()
    }
}
