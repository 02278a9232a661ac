//! Recordings that a job has done under another name, because they have been moved or renamed.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use super::changes::sound;
use super::presence::list_present;
use crate::error::Result;
use crate::jobs::log::{Coverage, Hash, Log, RecordingId, Status, Tombstone};
use crate::query::Engine;
use crate::sources::layouts::{Corpus, Shard};
use crate::sources::record::Record;
use crate::storage::{display_uri, unless_missing};

/// What a job has done of a recording that it does not know by its name.
pub enum PreviousResult {
    Nothing,
    /// The recording was done under this shard and key, and its new rows replace the old.
    Named(RecordingId),
    /// The recording is a file in a folder, and already has rows as a line of a manifest.
    Listed,
}

/// Evidence that two recordings are the same. The `sound` hash alone is not enough: it only samples the audio.
#[derive(Hash)]
enum Evidence<'a> {
    /// The sound, the checksum if there is one, and the key.
    SameKey(Hash, Option<u32>, &'a str),
    Content(Hash, u32),
    /// The sound and its file's stamp, which renaming keeps.
    File(Hash, Hash),
    /// The key alone. Format 1 has no `sound` hashes, so fingerprints are compared.
    Key(&'a str),
}

type SharedName = (Arc<str>, Arc<str>);

#[derive(Default)]
struct Index {
    sounds: HashSet<Hash>,
    /// Recordings, by a hash of their evidence. A name is taken out once it has been considered.
    names: HashMap<u64, Vec<SharedName>>,
}

/// The keys that a shard has now, each with its audio's file. Both are hashed. `None` is unknown.
type Keys = Option<HashMap<u64, u64>>;

/// Finds the earlier results of recordings that have been moved or renamed.
pub struct Moves {
    engine: Arc<Engine>,
    inputs: HashMap<Arc<str>, Arc<dyn Shard>>,
    /// Whether the recipe decodes audio, so that recordings have checksums.
    decodes: bool,
    hasher: RandomState,
    /// The job's recordings, indexed when a lookup first needs them.
    index: Option<Index>,
    present: HashMap<Arc<str>, Keys>,
    /// Hashes of the names whose results a moved recording has replaced.
    taken: HashSet<u64>,
    has_warned: bool,
}

impl Moves {
    pub fn new(engine: &Arc<Engine>, corpus: &Corpus, decodes: bool, log: &Log) -> Self {
        let (hasher, present, taken, has_warned) = Default::default();
        let inputs =
            corpus.shards().map(|shard| (Arc::clone(shard.name()), Arc::clone(shard))).collect();
        let index = log.parts.is_empty().then(Index::default);
        Self {
            engine: Arc::clone(engine),
            inputs,
            decodes,
            hasher,
            index,
            present,
            taken,
            has_warned,
        }
    }

    /// What the job has done of `record` under another name. `stamp` is that of the file with its audio.
    pub fn previous_result(
        &mut self,
        record: &Record,
        stamp: Option<Hash>,
        log: &Mutex<Log>,
    ) -> Result<PreviousResult> {
        let Some((audio, sound)) = record.audio().zip(sound(record)) else {
            return Ok(PreviousResult::Nothing);
        };
        if self.index.is_none() {
            self.index = Some(self.index_of(&log.lock()));
        }
        let mut all_evidence = vec![Evidence::Key(&record.key)];
        if self.index.as_ref().is_some_and(|index| index.sounds.contains(&sound)) {
            let crc32 =
                self.decodes.then(|| self.engine.resolver.checksum(&audio.source)).transpose();
            let crc32 = unless_missing(crc32)?.flatten();
            all_evidence
                .extend([crc32, None].map(|crc32| Evidence::SameKey(sound, crc32, &record.key)));
            all_evidence.extend(crc32.map(|crc32| Evidence::Content(sound, crc32)));
            all_evidence.extend(stamp.map(|stamp| Evidence::File(sound, stamp)));
        }
        let (file, mut original) = (&*audio.source.place.uri, None);
        for evidence in all_evidence {
            let is_same = |shard: &str, earlier: Coverage| match evidence {
                Evidence::Key(_) => {
                    earlier.status != Status::Failed
                        && earlier.fingerprint == Hash(fingerprint_in(record, shard))
                }
                _ => earlier.sound == Some(sound),
            };
            let is_candidate = |shard: &str, key: &str| {
                (shard, key) != (&record.shard, &record.key)
                    && log
                        .lock()
                        .find(shard, key)
                        .is_some_and(|covered| is_same(shard, covered.coverage))
            };
            while let Some((shard, key)) = self.take(&evidence, is_candidate) {
                let is_folder = |shard: &str| {
                    file.strip_prefix(shard).is_some_and(|rest| rest.starts_with('/'))
                };
                let own_file = self.hasher.hash_one(file);
                match self.file_of(&shard, &key) {
                    Some(found) if found == own_file && is_folder(&record.shard) => {
                        return Ok(PreviousResult::Listed);
                    }
                    Some(found) if found != own_file || !is_folder(&shard) => {
                        original = Some((shard, key))
                    }
                    _ if self.taken.insert(self.hasher.hash_one((&shard, &key))) => {
                        if self.taken.len() == 1 {
                            let (old, new) = (display_uri(&shard), display_uri(&record.shard));
                            tracing::info!(
                                "{key} of {old} is now {} of {new}; recordings that have moved are done again, and lose their old rows",
                                record.key
                            );
                        }
                        return Ok(PreviousResult::Named((shard.to_string(), key.to_string())));
                    }
                    _ => {}
                }
            }
        }
        if let Some((shard, key)) =
            original.filter(|(shard, _)| !self.has_warned && !self.inputs.contains_key(shard))
        {
            let shard = display_uri(&shard);
            tracing::warn!(
                "{} has the same audio as {key} of {shard}, which this job has done and which is not known to be gone; both have rows",
                record.key
            );
            self.has_warned = true;
        }
        Ok(PreviousResult::Nothing)
    }

    fn index_of(&self, log: &Log) -> Index {
        let mut index = Index::default();
        for (shard, keys) in &log.covered {
            let shard: Arc<str> = shard.as_str().into();
            for (key, covered) in keys {
                let Coverage { sound, crc32, file, stamp, .. } = covered.coverage;
                let all_evidence = match (sound, crc32) {
                    (None, _) => [Some(Evidence::Key(key)), None],
                    (Some(sound), Some(sum)) => [
                        Some(Evidence::SameKey(sound, crc32, key)),
                        Some(Evidence::Content(sound, sum)),
                    ],
                    (Some(sound), None) => [
                        Some(Evidence::SameKey(sound, None, key)),
                        file.or(stamp).map(|stamp| Evidence::File(sound, stamp)),
                    ],
                };
                let name = (Arc::clone(&shard), Arc::from(key.as_str()));
                for evidence in all_evidence.iter().flatten() {
                    index
                        .names
                        .entry(self.hasher.hash_one(evidence))
                        .or_default()
                        .push(name.clone());
                }
                index.sounds.extend(sound);
            }
        }
        index
    }

    /// The next name with this `evidence` that `is_wanted`.
    fn take(
        &mut self,
        evidence: &Evidence<'_>,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> Option<SharedName> {
        let names = self.index.as_mut()?.names.get_mut(&self.hasher.hash_one(evidence))?;
        names.iter().rposition(|(shard, key)| is_wanted(shard, key)).map(|at| names.swap_remove(at))
    }

    /// A hash of the file that has the audio of `key`, unless that is known to be gone.
    fn file_of(&mut self, shard: &Arc<str>, key: &str) -> Option<u64> {
        if !self.present.contains_key(shard) {
            self.present.insert(Arc::clone(shard), self.keys_of(shard));
        }
        self.present[shard]
            .as_ref()
            .map_or(Some(0), |keys| keys.get(&self.hasher.hash_one(key)).copied())
    }

    fn keys_of(&self, name: &Arc<str>) -> Keys {
        let mut keys = HashMap::new();
        let add = |key: &str, file: &str| {
            keys.insert(self.hasher.hash_one(key), self.hasher.hash_one(file));
        };
        list_present(&self.engine, name, self.inputs.get(name), add).map(|()| keys)
    }

    /// Whether the recording `key` is known to be gone from `shard`.
    pub fn is_gone(&mut self, shard: &Arc<str>, key: &str) -> bool {
        self.file_of(shard, key).is_none()
    }

    /// Whether `record` is a recording that was removed under another name, and not a copy of it.
    pub fn was_removed(&mut self, record: &Record, log: &Mutex<Log>) -> Result<bool> {
        let Some((audio, sound)) = record.audio().zip(sound(record)) else { return Ok(false) };
        let names = |key| log.lock().history.removed_sounds.get(&(sound, key)).cloned();
        for (shard, key) in [None, Some(record.key.clone())].into_iter().filter_map(names).flatten()
        {
            let Tombstone { crc32, .. } =
                log.lock().history.tombstone(&shard, &key).unwrap_or_default();
            let own_file = self.hasher.hash_one(&*audio.source.place.uri);
            if self.file_of(&shard.into(), &key).is_none_or(|file| file == own_file)
                && (crc32.is_none()
                    || crc32 == unless_missing(self.engine.resolver.checksum(&audio.source))?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The fingerprint that `record` had if its shard was `former`, and its audio has moved along.
fn fingerprint_in(record: &Record, former: &str) -> u64 {
    let shared =
        record.shard.rsplit('/').zip(former.rsplit('/')).take_while(|(new, old)| new == old);
    let shared: usize = shared.map(|(part, _)| part.len() + 1).sum();
    let [new, old] =
        [&*record.shard, former].map(|name| &name[..name.len().saturating_sub(shared)]);
    record.fingerprint_at(|uri| {
        uri.strip_prefix(new).map_or(uri.into(), |rest| format!("{old}{rest}"))
    })
}
