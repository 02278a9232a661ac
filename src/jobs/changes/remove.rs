//! Taking recordings out of a job.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::logical_expr::ident;
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use indicatif::HumanCount;
use itertools::{Itertools, izip};

use super::editor::{Editor, for_each_match, listed};
use crate::error::{About, Error, ErrorKind, Result};
use crate::jobs::log::{Action, Change, RecordingId, SRC_KEY, Tombstone, Tombstones};
use crate::jobs::run::{SavedResults, list_present};
use crate::jobs::tables::{OUTPUT, STATUS};
use crate::secrets::redact;
use crate::sources::record::{AUDIO, KEY, SHARD};
use crate::sources::reference::{AudioRef, Source};
use crate::storage::names::split_suffix;
use crate::storage::{Location, display_uri};

/// Which recordings to remove.
#[derive(Clone, Debug)]
pub enum Which {
    /// Those with a row for which this SQL condition holds.
    Where(String),
    /// Those whose files are gone.
    Missing,
}

/// The recordings that a removal takes out. It displays as a sentence for whoever is asked to agree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Removal {
    /// The shard and the key of each.
    pub recordings: Vec<(String, String)>,
    /// All their rows, whether or not they meet the condition.
    pub rows: u64,
    /// Their length.
    pub seconds: f64,
    /// How many of them have an identical copy that stays.
    pub copied: usize,
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self
            .recordings
            .iter()
            .map(|(shard, key)| if key.is_empty() { display_uri(shard) } else { key.clone() });
        let (count, rows) = (HumanCount(self.recordings.len() as u64), HumanCount(self.rows));
        write!(
            f,
            "{count} recordings ({:.2} h) and all their {rows} rows: {}",
            self.seconds / 3600.0,
            listed(&keys.collect_vec())
        )?;
        match self.copied {
            0 => Ok(()),
            count => write!(f, "; {count} of them have a copy with the same audio, which stays"),
        }
    }
}

impl Editor {
    /// Finds the recordings to remove, and changes nothing.
    pub async fn plan_removal(&self, which: &Which) -> Result<Removal> {
        let recordings = match which {
            Which::Where(condition) => self.meeting(condition).await.about("--where")?,
            Which::Missing => self.missing().await?,
        };
        let mut removal = Removal { recordings: Vec::new(), rows: 0, seconds: 0.0, copied: 0 };
        let status =
            self.context.table(STATUS).await?.select([SHARD, KEY, "rows", "seconds"].map(ident))?;
        for_each_batch(status, |batch| {
            let (rows, seconds) = (
                batch.column(2).as_primitive::<Int64Type>(),
                batch.column(3).as_primitive::<Float64Type>(),
            );
            for (_, rows, seconds) in
                izip!(ids(batch), rows, seconds).filter(|(id, ..)| recordings.contains(id))
            {
                removal.rows += rows.unwrap_or(0) as u64;
                removal.seconds += seconds.unwrap_or(0.0);
            }
            Ok(())
        })
        .await?;
        let recordings = Vec::from_iter(recordings);
        let tombstones = self.tombstones(&recordings, matches!(which, Which::Missing));
        let copied =
            tombstones.values().flat_map(BTreeMap::values).filter(|gone| gone.has_copies).count();
        Ok(Removal { recordings, copied, ..removal })
    }

    /// The recordings with a row that meets `condition`. One without rows counts as a row of NULLs, and each row
    /// has its recording's status.
    async fn meeting(&self, condition: &str) -> Result<BTreeSet<RecordingId>> {
        let own = self.context.table(OUTPUT).await?.schema().clone();
        let of_status = ["status", "error", "seconds"]
            .into_iter()
            .filter(|name| !own.has_column_with_unqualified_name(name));
        let query = format!(
            "SELECT s.shard, s.key AS src_key, o.* EXCEPT (shard, src_key){} FROM {STATUS} AS s \
             LEFT JOIN {OUTPUT} AS o ON s.shard = o.shard AND s.key = o.src_key",
            of_status.map(|name| format!(", s.{name}")).join("")
        );
        let rows = self.context.sql(&query).await?;
        let rows = rows
            .clone()
            .filter(rows.parse_sql_expr(condition)?)?
            .select([SHARD, SRC_KEY].map(ident))?;
        let mut recordings = BTreeSet::new();
        for_each_batch(rows, |batch| {
            recordings.extend(ids(batch));
            Ok(())
        })
        .await?;
        Ok(recordings)
    }

    /// The recordings whose audio is gone. Refuses if that is all of an input, which more likely cannot be reached.
    async fn missing(&self) -> Result<BTreeSet<RecordingId>> {
        let (resolver, mut sources) =
            (&self.engine.resolver, HashMap::<RecordingId, std::sync::Arc<Source>>::new());
        if self.id_columns().contains(&AUDIO) {
            for_each_batch(
                self.context.table(OUTPUT).await?.select([SHARD, SRC_KEY, AUDIO].map(ident))?,
                |batch| {
                    let audio = izip!(ids(batch), AudioRef::from_array(batch.column(2))?);
                    sources.extend(audio.filter_map(|(id, audio)| Some((id, audio?.source))));
                    Ok(())
                },
            )
            .await?;
        }
        let is_missing = |found: Result<()>| match found {
            Err(error) if error.kind() == ErrorKind::Missing => Ok(true),
            found => found.map(|()| false),
        };

        let (mut missing, mut emptied, mut reached) = (BTreeSet::new(), Vec::new(), HashSet::new());
        for (shard, covered) in self.log.covered.iter().filter(|(_, covered)| !covered.is_empty()) {
            let mut present = HashSet::new();
            let is_listed = list_present(&self.engine, shard, None, |key, _| {
                _ = present.insert(key.to_owned())
            })
            .is_some();
            let before = missing.len();
            for key in covered.keys() {
                let id = (shard.clone(), key.clone());
                // A file that a manifest no longer lists is still there, and one that has changed is too.
                let is_gone = match (sources.get(&id), is_listed && !present.contains(key)) {
                    (None, is_unlisted) => is_unlisted,
                    (Some(source), true) => is_missing(resolver.open(source).map(drop))?,
                    (Some(source), false) => is_missing(resolver.stamp(&source.place).map(drop))?,
                };
                missing.extend(is_gone.then_some(id));
            }
            let place = Location::parse(shard)?;
            match missing.len() - before == covered.len() {
                true => emptied.push(place),
                false => reached.extend([place.parent().uri(), place.uri()]),
            }
        }
        for place in emptied {
            // One archive may be deleted from among others, or from among loose files.
            let was_archive = !split_suffix(&place.name()).1.is_empty() && place.stat()?.is_none();
            if !(was_archive
                && reached.contains(&place.parent().uri())
                && place.as_local().is_none_or(|path| !path.exists()))
            {
                return Err(Error::new(
                    ErrorKind::Missing,
                    format!(
                        "none of the audio of {place} can be reached, so nothing is removed; if it is gone for good, use --where \"shard = '{}'\"",
                        place.uri().replace('\'', "''")
                    ),
                ));
            }
        }
        Ok(missing)
    }

    /// Takes out the recordings of `removal`, which was planned for `which`.
    pub async fn remove(self, which: &Which, removal: &Removal) -> Result<()> {
        if removal.recordings.is_empty() {
            return self.leave().await;
        }
        let names = || removal.recordings.iter().map(|(shard, key)| (&**shard, &**key));
        let tombstones = self.tombstones(&removal.recordings, matches!(which, Which::Missing));
        let recordings = tombstones.clone();
        let is_kept = move |(shard, key): (&str, &str)| {
            recordings.get(shard).is_none_or(|keys| !keys.contains_key(key))
        };

        // What was said in them must not stay behind in a correction.
        let (overlay, mut under_new_names, mut scrubbed) =
            (self.overlay()?, HashSet::new(), BTreeMap::new());
        for_each_match(&self.log, &overlay, |_, row, found| {
            under_new_names.extend(
                (!is_kept((&row.shard, &row.src_key))).then_some((found.layer, found.anchor)),
            );
        })?;
        for (at, layer) in overlay.layers.iter().enumerate() {
            let anchors = layer.anchors.iter().map(|anchor| &anchor.row).enumerate();
            let kept = anchors
                .map(|(n, row)| {
                    is_kept((&row.shard, &row.src_key)) && !under_new_names.contains(&(at, n))
                })
                .collect_vec();
            if kept.contains(&false) {
                let id = self.log.history.changes[layer.number - 1].0.id.clone();
                scrubbed.insert(id, layer.write_some(&self.log.folder, kept)?);
            }
        }
        SavedResults::open(&self.log.folder, &self.job.id)?
            .delete(names().chain([super::relabel::SAVED_AS]))?;

        let description = match which {
            Which::Where(condition) => {
                format!("{} recordings where {condition}", removal.recordings.len())
            }
            Which::Missing => format!("{} recordings that were missing", removal.recordings.len()),
        };
        let change = Change::new(
            Action::Remove { recordings: tombstones, scrubbed },
            &description,
            removal.rows,
        );
        let parts = self.log.parts_of(names());
        self.commit(change, parts, overlay, is_kept).await
    }

    fn tombstones(&self, recordings: &[RecordingId], missing: bool) -> Tombstones {
        let coverage = |(shard, key): &RecordingId| self.log.coverage(shard, key);
        let (all, removed) =
            (self.sound_counts(), recordings.iter().filter_map(|id| coverage(id)?.sound).counts());
        let mut tombstones = Tombstones::new();
        for id in recordings {
            let known = coverage(id).filter(|_| !missing);
            let (sound, crc32) = known.map_or((None, None), |known| (known.sound, known.crc32));
            let has_copies = sound.is_some_and(|sound| all[&sound] > removed[&sound]);
            let tombstone = Tombstone { missing, sound, crc32, has_copies };
            tombstones.entry(id.0.clone()).or_default().insert(id.1.clone(), tombstone);
        }
        tombstones
    }
}

/// The recordings that the first two columns of `batch` name.
fn ids(batch: &RecordBatch) -> Vec<RecordingId> {
    let texts =
        |at: usize| arrow::compute::cast(batch.column(at), &DataType::Utf8).expect("both are text");
    let (shards, keys) = (texts(0), texts(1));
    let names = izip!(shards.as_string::<i32>(), keys.as_string::<i32>());
    names
        .map(|(shard, key)| {
            (redact(shard.unwrap_or_default()).into(), key.unwrap_or_default().into())
        })
        .collect()
}

async fn for_each_batch(
    rows: DataFrame,
    mut take: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut batches = rows.execute_stream().await?;
    while let Some(batch) = batches.try_next().await? {
        take(&batch)?;
    }
    Ok(())
}
