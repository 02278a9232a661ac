//! Recordings that a job has done under another name: moved, renamed, or reached through another folder.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use super::changes::sound;
use super::log::{Covered, Log};
use super::marker::Hash;
use super::status::Status;
use crate::error::{ErrorKind, Result};
use crate::query::Engine;
use crate::sources::layouts::Corpus;
use crate::sources::record::{Record, Wanted};
use crate::sources::store::display_uri;

/// A shard and a key.
pub type Name = (String, String);

/// How many recordings with one sound are considered, as a corpus may have any number of copies.
const CANDIDATES: usize = 16;

/// The shards of a job that are folders above or below one shard, and so may have its files.
pub struct Relatives(Vec<String>);

impl Relatives {
    pub fn of(shard: &str, log: &Log) -> Self {
        let is_related = |other: &&String| below(other, shard).or(below(shard, other)).is_some();
        Self(log.covered.keys().filter(is_related).cloned().collect())
    }

    /// The name under which the job has done `key` of `shard`, if it is a relative's.
    pub fn name_for(&self, shard: &str, key: &str, log: &Log) -> Option<Name> {
        let name_in = |other: &String| {
            let key = match below(other, shard) {
                Some(folder) => format!("{folder}/{key}"),
                None => key.strip_prefix(&below(shard, other)?)?.strip_prefix('/')?.to_owned(),
            };
            log.find(other, &key).map(|_| (other.clone(), key))
        };
        self.0.iter().find_map(name_in)
    }
}

/// The path from the folder `outer` to `inner`, as a key has it.
fn below(outer: &str, inner: &str) -> Option<String> {
    inner.strip_prefix(outer)?.strip_prefix('/')?;
    let (outer, inner) = (display_uri(outer), display_uri(inner));
    Some(inner.strip_prefix(&outer)?.trim_start_matches(['/', '\\']).replace('\\', "/"))
}

/// Finds the earlier results that a new recording takes the place of.
pub struct Moves {
    engine: Arc<Engine>,
    corpus: Corpus,
    /// The job's parts when the run began.
    earlier: HashSet<Arc<str>>,
    /// Their recordings by sound, or by a hash of the key if none was stored. Made when first needed.
    index: Option<HashMap<Hash, Vec<(Arc<str>, String)>>>,
    /// Hashes of the keys that shards have now.
    present: HashMap<Arc<str>, HashSet<Hash>>,
    has_warned: bool,
    has_told: bool,
}

fn hash(key: &str) -> Hash {
    Hash(XxHash3_64::oneshot(key.as_bytes()))
}

impl Moves {
    pub fn new(engine: &Arc<Engine>, corpus: &Corpus, log: &Log) -> Self {
        let (index, present, has_warned, has_told) = Default::default();
        let (engine, corpus, earlier) =
            (Arc::clone(engine), corpus.clone(), log.parts.keys().cloned().collect());
        Self { engine, corpus, earlier, index, present, has_warned, has_told }
    }

    /// The name that `record` had, if the job has done the same audio under one that is now gone.
    pub fn former_name(&mut self, record: &Record, log: &Mutex<Log>) -> Result<Option<Name>> {
        let candidates = self.candidates(record, &log.lock());
        for (by, shard, key) in &candidates {
            if !self.is_present(shard, key)? {
                let same = self.index.get_or_insert_default().entry(*by).or_default();
                same.retain(|name| (&name.0, &name.1) != (shard, key));
                if !std::mem::replace(&mut self.has_told, true) {
                    tracing::info!(
                        "{key} of {} is now {} of {}; recordings that have moved are done again, and lose their old rows",
                        display_uri(shard),
                        record.key,
                        display_uri(&record.shard)
                    );
                }
                return Ok(Some((shard.to_string(), key.clone())));
            }
        }
        let is_input = |name: &Arc<str>| self.corpus.shards().any(|shard| shard.name() == name);
        if let Some((_, shard, key)) =
            candidates.first().filter(|(_, shard, _)| !self.has_warned && !is_input(shard))
        {
            tracing::warn!(
                "{} has the same audio as {key} of {}, which this job has done and which is still there; both have rows",
                record.key,
                display_uri(shard)
            );
            self.has_warned = true;
        }
        Ok(None)
    }

    /// The recordings with the same audio, each with its place in the index. One with the same key comes first.
    fn candidates(&mut self, record: &Record, log: &Log) -> Vec<(Hash, Arc<str>, String)> {
        let Some(sound) = sound(record).filter(|_| !self.earlier.is_empty()) else {
            return Vec::new();
        };
        let index = self.index.get_or_insert_with(|| {
            let all = log.covered.iter().flat_map(|(shard, keys)| {
                keys.iter().zip(std::iter::repeat(Arc::<str>::from(&**shard)))
            });
            let earlier = all.filter(|((_, covered), _)| self.earlier.contains(&covered.part));
            let by = |key, covered: &Covered| covered.coverage.sound.unwrap_or_else(|| hash(key));
            earlier
                .map(|((key, covered), shard)| (by(key, covered), (shard, key.clone())))
                .into_group_map()
        });
        let is_same = |shard: &str, key: &str| {
            log.find(shard, key).map(|covered| covered.coverage).is_some_and(
                |earlier| match earlier.sound {
                    Some(then) => then == sound,
                    None => {
                        earlier.status != Status::Failed
                            && earlier.fingerprint == Hash(fingerprint_in(record, shard))
                    }
                },
            )
        };
        let listed = [hash(&record.key), sound].into_iter().flat_map(|by| {
            index.get(&by).into_iter().flatten().map(move |(shard, key)| (by, shard, key))
        });
        let (namesakes, others) = (listed.clone().filter(|(.., key)| **key == record.key), listed);
        let same =
            namesakes.chain(others).filter(|(_, shard, key)| is_same(shard, key)).take(CANDIDATES);
        same.map(|(by, shard, key)| (by, Arc::clone(shard), key.clone())).collect()
    }

    fn is_present(&mut self, shard: &Arc<str>, key: &str) -> Result<bool> {
        if !self.present.contains_key(shard) {
            self.present.insert(Arc::clone(shard), self.keys_of(shard)?);
        }
        Ok(self.present[shard].contains(&hash(key)))
    }

    /// An input may be only a selection of a folder's files, so the shard is looked up by its own name.
    fn keys_of(&self, name: &Arc<str>) -> Result<HashSet<Hash>> {
        let found = match self.engine.corpus(&[name.to_string()], None) {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            found => found.ok(),
        };
        let mut keys = HashSet::new();
        for shard in found
            .iter()
            .chain([&self.corpus])
            .filter_map(|corpus| corpus.shards().find(|shard| shard.name() == name))
        {
            for entry in shard.entries(&self.engine.resolver, &Wanted::default())? {
                keys.insert(hash(&entry?.key));
            }
        }
        Ok(keys)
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
