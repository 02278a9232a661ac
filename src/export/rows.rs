//! The rows of an export, kept on disk, with just enough in memory to put them in any order.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::faults::Faults;
use super::missing;
use super::names::UniqueNames;
use super::paths::{MovedRoots, safe_name, suggest_map};
use super::private::clean;
use super::selection::{ControlColumn, SPLIT, SelectedRows};
use super::spill::{SpillFile, SpillWriter};
use super::splits::{Assignment, Member, SplitPlan};
use super::times::from_clip_start;
use crate::error::{About, Error, Result};
use crate::jobs::storable;
use crate::query::{Engine, probe_all};
use crate::secrets::redact;
use crate::segments::Draws;
use crate::sources::record::KEY;
use crate::sources::reference::{AudioRef, Kind, Source};
use crate::sources::resolve::CACHE_BYTES;
use crate::sources::texts::map_texts;

struct IndexEntry {
    bytes: Range<u64>,
    split: u32,
    /// The number of its audio file. Files count in the order in which they first appear, but those in a
    /// compressed tar in the order in which they lie there.
    source: u32,
    name_hash: u64,
    has_text: bool,
    /// What its split goes by, if a [`SplitPlan`] is to choose that.
    member: Option<Member>,
}

/// A column with more values than this is not one of splits.
const MAX_SPLITS: usize = 100;

pub struct SpilledRows {
    pub splits: Vec<String>,
    /// The columns other than the audio.
    pub schema: SchemaRef,
    /// The audio column's name, and how many of the others come before it.
    pub audio: Option<(String, usize)>,
    /// A hash of the rows and of how they are to be written.
    pub digest: u64,
    /// Whether the audio must be read in the order of [`Self::source`].
    pub needs_stored_order: bool,
    /// What is wrong with each source that is gone or has changed, unless its rows are left out.
    pub missing: Vec<Error>,
    /// The plan that has chosen the splits, and its choice.
    pub planned: Option<(SplitPlan, Assignment)>,
    index: Vec<IndexEntry>,
    /// Encodes a row as bytes: its name, its audio reference, and its other columns.
    converter: RowConverter,
    spilled: SpillFile,
}

pub struct ExportRow {
    pub name: String,
    pub audio: Option<AudioRef>,
    pub fields: RecordBatch,
}

/// What, beside their query, decides an export's rows.
pub struct ReadOptions<'a> {
    pub roots: &'a MovedRoots,
    /// Describes the export's options, and goes into the digest.
    pub how: &'a str,
    /// The seconds of silence before each clip.
    pub pad: f64,
    pub skip_missing: bool,
}

impl SpilledRows {
    /// Runs the query, and spills its rows.
    pub async fn read(
        selected: SelectedRows,
        options: &ReadOptions<'_>,
        engine: &Engine,
    ) -> Result<Self> {
        let ReadOptions { roots, how, pad, skip_missing } = *options;
        let SelectedRows {
            rows,
            mut splits,
            audio,
            sanitize,
            needs_text,
            split_plan,
            has_row_keys,
            ..
        } = selected;
        let (first, are_splits_given) = (ControlColumn::Count as usize, !splits.is_empty());
        // A column without an alias is named after its expression, with any paths in that.
        let public = |field: &FieldRef| storable(field).with_name(clean("", field.name()));
        let schema =
            Arc::new(Schema::new(rows.schema().fields()[first..].iter().map(public).collect_vec()));
        let audio = audio.map(|(name, at)| (clean("", &name).into_owned(), at));
        if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
            return Err(Error::invalid(format!(
                "two columns would be called {name}; name them with AS"
            )));
        }
        let types = [DataType::Utf8, AudioRef::data_type()]
            .into_iter()
            .chain(schema.fields().iter().map(|field| field.data_type().clone()));
        let converter = RowConverter::new(types.map(SortField::new).collect())
            .map_err(|error| Error::invalid(format!("a column has a type that cannot be exported; leave it out with --columns ({error})")))?;

        let mut digest = XxHash3_64::new();
        digest.write(format!("{how} {audio:?} {schema}").as_bytes());
        let (mut spill, mut index) = (SpillWriter::new()?, Vec::new());
        let (mut names, mut faults) = (UniqueNames::default(), Faults::default());
        let mut sources: HashMap<Option<Arc<Source>>, u32> = HashMap::new();
        let mut open_ended = Vec::new();
        let mut keys_given = UniqueNames::minding_case();
        let mut batches = rows.execute_stream().await?;
        while let Some(batch) =
            batches.try_next().await.map_err(|error| suggest_map(error.into()))?
        {
            let control = |which: ControlColumn| batch.column(which as usize);
            let sounds = if audio.is_some() {
                AudioRef::from_array(control(ControlColumn::Audio))?
            } else {
                vec![None; batch.num_rows()]
            };
            let sounds: Vec<_> = sounds
                .into_iter()
                .map(|sound| sound.map(|sound| roots.apply(sound)).transpose())
                .try_collect()?;
            let keys = control(ControlColumn::Key).as_string::<i32>().iter().zip(&sounds);
            let unique = keys
                .map(|(key, sound)| {
                    let key = key
                        .map(|key| redact(key).into_owned())
                        .or_else(|| sound.as_ref().map(AudioRef::name));
                    names.unique(
                        key.filter(|key| !key.is_empty())
                            .map_or_else(|| safe_name(""), |key| sanitize(&key)),
                    )
                })
                .collect_vec();

            let mut columns: Vec<ArrayRef> = vec![
                Arc::new(StringArray::from_iter_values(&unique)),
                AudioRef::to_array(sounds.iter().map(Option::as_ref)),
            ];
            for (column, field) in batch.columns()[first..].iter().zip(schema.fields()) {
                let mut column = map_texts(field.name(), &cast(column, field.data_type())?, clean)?;
                if let Some(keys) =
                    column.as_string_opt::<i32>().filter(|_| has_row_keys && field.name() == KEY)
                {
                    column = Arc::new(
                        keys.iter()
                            .map(|key| key.map(|key| keys_given.unique(key.into())))
                            .collect::<StringArray>(),
                    );
                }
                let row_times = [ControlColumn::Start, ControlColumn::End]
                    .map(|time| control(time).as_primitive());
                columns.push(from_clip_start(field.name(), &column, &sounds, row_times, pad)?);
            }
            let (converted, split_names) = (
                converter.convert_columns(&columns)?,
                control(ControlColumn::Split).as_string::<i32>(),
            );
            for (row, sound) in sounds.into_iter().enumerate() {
                if faults.leaves_out(&batch, row, audio.as_ref().map(|_| sound.as_ref())) {
                    continue;
                }
                let has_text = control(ControlColumn::Text).is_valid(row);
                let name = Some(split_names.value(row))
                    .filter(|name| split_names.is_valid(row) && !name.trim().is_empty());
                faults.without_split += usize::from(name.is_none() && split_plan.is_none());
                let name = name.unwrap_or("train");
                let split = match are_splits_given {
                    true => splits.iter().position(|given| given == name).unwrap_or(0),
                    false => own_split(name, &mut splits).about(&unique[row])?,
                } as u32;
                let member = split_plan.as_ref().zip(sound.as_ref()).map(|(plan, sound)| {
                    let (strata, seconds) = (
                        control(ControlColumn::Stratum).as_string::<i32>(),
                        control(ControlColumn::Seconds).as_primitive::<Float64Type>(),
                    );
                    let hash =
                        |text: &str| XxHash3_64::oneshot_with_seed(plan.seed, text.as_bytes());
                    Member {
                        group: hash(split_names.value(row)),
                        stratum: if strata.is_valid(row) { hash(strata.value(row)) } else { 0 },
                        sound: hash(&format!("{} {:?}", sound.source.content(), sound.stretch)),
                        // Without an end, that of the source is added once it is known to be there.
                        seconds: if seconds.is_valid(row) {
                            seconds.value(row)
                        } else {
                            -sound.stretch.start
                        },
                    }
                });
                open_ended.extend(
                    sound
                        .as_ref()
                        .filter(|sound| member.is_some() && sound.stretch.end.is_none())
                        .map(|sound| (index.len(), sound.clone())),
                );
                let next = sources.len() as u32;
                let source = *sources.entry(sound.map(|sound| sound.source)).or_insert(next);
                digest.write_u32(split);
                digest.write(converted.row(row).data());
                index.push(IndexEntry {
                    bytes: spill.put(converted.row(row).data())?,
                    split,
                    source,
                    name_hash: XxHash3_64::oneshot(unique[row].as_bytes()),
                    has_text,
                    member,
                });
            }
        }
        let all = sources
            .iter()
            .filter_map(|(source, &number)| Some((number, source.clone()?)))
            .sorted_by_key(|(number, _)| *number);
        let (gone, mut missing): (HashSet<u32>, Vec<Error>) =
            missing::find(all.collect(), &engine.resolver, engine.workers())
                .await?
                .into_iter()
                .unzip();
        open_ended.retain(|(row, _)| !gone.contains(&index[*row].source));
        let (rows, sounds): (Vec<_>, Vec<_>) = open_ended.into_iter().unzip();
        for (row, (info, _)) in rows.into_iter().zip(probe_all(engine, &sounds).await?) {
            index[row].member.iter_mut().for_each(|member| member.seconds += info.seconds());
        }
        if skip_missing && !missing.is_empty() {
            missing::name_all(&std::mem::take(&mut missing));
            let count = index.extract_if(.., |row| gone.contains(&row.source)).count();
            tracing::warn!("{count} rows are left out, because their audio is missing");
            gone.iter().sorted().for_each(|&number| digest.write_u32(number));
        } else if split_plan.is_some() {
            missing::refuse(&missing)?;
        }
        let (numbers, needs_stored_order) = in_stored_order(sources);
        index.iter_mut().for_each(|row| row.source = numbers[row.source as usize]);
        if needs_text && index.iter().any(|row| row.has_text) {
            faults.empty += index.extract_if(.., |row| !row.has_text).count();
        }
        faults.warn();
        digest.write(format!("{splits:?} {}", index.len()).as_bytes());
        if index.is_empty() {
            return Err(Error::invalid("there are no rows to export"));
        }
        let mut planned = None;
        if let Some(plan) = split_plan {
            let assignment =
                plan.assign(&index.iter().filter_map(|row| row.member).collect_vec())?;
            for (row, &split) in index.iter_mut().zip(&assignment.splits) {
                row.split = split;
                digest.write_u32(split);
            }
            planned = Some((plan, assignment));
        }
        Ok(Self {
            missing,
            planned,
            splits,
            schema,
            audio,
            digest: digest.finish(),
            needs_stored_order,
            index,
            converter,
            spilled: spill.finish()?,
        })
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// The position of a row's split in `splits`.
    pub fn split(&self, row: usize) -> usize {
        self.index[row].split as usize
    }

    /// A number that is equal for rows whose audio is in the same file.
    pub fn source(&self, row: usize) -> u32 {
        self.index[row].source
    }

    /// The rows as the query gave them, or shuffled by a seed and their names.
    pub fn order(&self, seed: Option<u64>) -> Vec<usize> {
        let mut order = (0..self.len()).collect_vec();
        if let Some(seed) = seed {
            order.sort_by_cached_key(|&row| {
                Draws::new(seed, &self.index[row].name_hash.to_le_bytes()).uniform().to_bits()
            });
        }
        order
    }

    pub fn get(&self, row: usize) -> Result<ExportRow> {
        let (bytes, parser) = (self.spilled.get(&self.index[row].bytes)?, self.converter.parser());
        let mut columns = self.converter.convert_rows([parser.parse(&bytes)])?;
        if let Some(at) = self.schema.index_of(SPLIT).ok().filter(|_| self.planned.is_some()) {
            columns[2 + at] =
                Arc::new(StringArray::from(vec![self.splits[self.split(row)].as_str()]));
        }
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        Ok(ExportRow {
            name: columns[0].as_string::<i32>().value(0).into(),
            audio: AudioRef::from_array(&columns[1])?.pop().flatten(),
            fields: RecordBatch::try_new_with_options(
                Arc::clone(&self.schema),
                columns[2..].to_vec(),
                &one_row,
            )?,
        })
    }
}

/// New numbers for `sources`, with which the members of each compressed tar are in their stored order. Also gives
/// whether any such tar is too large to be read in another order, which would decompress it again and again.
fn in_stored_order(sources: HashMap<Option<Arc<Source>>, u32>) -> (Vec<u32>, bool) {
    let sources = sources
        .into_iter()
        .sorted_by_key(|(_, number)| *number)
        .map(|(source, _)| source)
        .collect_vec();
    let mut first_of_tar = HashMap::new();
    let places = sources.iter().enumerate().map(|(number, source)| {
        let place = source
            .as_ref()
            .map(|source| &source.place)
            .filter(|place| matches!(place.kind, Kind::Compressed(_)));
        place.map_or((number, 0), |place| {
            (*first_of_tar.entry(&place.uri).or_insert(number), place.offset)
        })
    });
    let places = places.collect_vec();
    let mut numbers = vec![0; places.len()];
    (0..places.len())
        .sorted_by_key(|&old| places[old])
        .zip(0..)
        .for_each(|(old, new)| numbers[old] = new);
    (numbers, places.iter().any(|&(_, offset)| offset > CACHE_BYTES / 2))
}

/// Hugging Face's rule for a split's name, which also keeps it safe as part of a file's.
pub fn is_split_name(name: &str) -> bool {
    !name.is_empty()
        && !name.eq_ignore_ascii_case("all")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The position in `splits` of the one that a row calls `value`, which is added if it is new.
fn own_split(value: &str, splits: &mut Vec<String>) -> Result<usize> {
    let name = value.trim().to_lowercase().replace(['-', '.', ' '], "_");
    let is_fit = name.len() <= 64 && is_split_name(&name);
    match splits.iter().position(|known| *known == name) {
        Some(known) => Ok(known),
        None if !is_fit => Err(Error::invalid(format!(
            "its split, '{value:.70}', cannot name one: that takes letters, digits and _, and is not 'all'; mend it, leave the row out with --where, or pass --split"
        ))),
        None if splits.len() == MAX_SPLITS => Err(Error::invalid(format!(
            "the column split has more than {MAX_SPLITS} values; pass --split"
        ))),
        None => {
            splits.push(name);
            Ok(splits.len() - 1)
        }
    }
}
