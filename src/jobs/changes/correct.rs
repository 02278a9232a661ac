//! Correcting rows from a table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::{cast, filter, filter_record_batch, nullif, take_record_batch};
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::logical_expr::{JoinType, ident};
use itertools::{Itertools, chain, izip};

use super::editor::{Editor, fetch, listed};
use super::fixes::Fixes;
use crate::error::{About, Error, Result};
use crate::jobs::log::marks::{self, CORRECTED, MODEL_TEXT};
use crate::jobs::log::{Action, NAME, RowId};
use crate::models::asr::language_code;
use crate::sources::record::{KEY, LANGUAGE, SHARD};

const TIMES: [&str; 2] = ["tstart", "tend"];
/// Columns that come with a copy of the rows, and that say what a row is or what has happened to it.
const FIXED: [&str; 5] = ["i", "imax", "total_seconds", CORRECTED, MODEL_TEXT];
/// A spreadsheet may save a time as it shows it, to a hundredth of a second.
const SAME_TIME: f64 = 0.0051;

impl Editor {
    /// Applies all of `fixes`, or none. Gives the number of rows that have changed.
    pub async fn correct(self, fixes: Fixes) -> Result<u64> {
        let fields = self.fields_to_change(&fixes).about(&fixes.name)?;
        let rows = self.rows_of(&fixes, &fields).await?;

        let mut values = Vec::new();
        for field in &fields {
            let cells = fixes.column(field.name()).ok_or_else(|| Error::internal(field.name()))?;
            // A model's rows have a code, where a person may type `German` or `DE`.
            let is_code =
                field.name() == LANGUAGE && self.job.schema.0.index_of("language_prob").is_ok();
            let codes = is_code.then(|| cells.iter().map(|cell| cell.map(language_code)).collect());
            let new =
                fixes.typed(field.name(), codes.as_ref().unwrap_or(cells), field.data_type())?;
            let old = rows.column_by_name(field.name()).cloned();
            let old = old.unwrap_or_else(|| marks::unmarked(field, new.len()));
            values.push((field.name().clone(), nullif(&new, &are_same(&new, &old)?)?));
        }
        values.retain(|(_, new)| new.null_count() < new.len());
        let ids = RowId::of(&rows)?;
        self.refuse_outdated(&fixes, &ids, &values)?;
        let changes = changing_rows(&fixes, &ids, &values)?;
        if changes.true_count() == 0 {
            return self.leave().await.map(|()| 0);
        }

        let anchors = self.anchors(&filter_record_batch(&rows, &changes)?).await?;
        let (count, columns) =
            (anchors.len() as u64, values.iter().map(|(name, _)| name.clone()).collect_vec());
        let values =
            values.into_iter().map(|(name, new)| filter(&new, &changes).map(|new| (name, new)));
        let description = format!("{} from {}", columns.join(", "), fixes.name);
        let values = values.try_collect()?;
        self.add_layer(anchors, values, |file| Action::Correct { file, columns }, &description)
            .await?;
        Ok(count)
    }

    /// Refuses a table that was made for other chunks: it has no times, and one of its `values` is what an earlier
    /// correction gave to another stretch under the same key. `rows` are those that it would change now.
    fn refuse_outdated(
        &self,
        fixes: &Fixes,
        rows: &[RowId],
        values: &[(String, ArrayRef)],
    ) -> Result<()> {
        let has_time = |fix: usize| {
            TIMES.iter().filter_map(|name| fixes.column(name)).any(|times| times.is_valid(fix))
        };
        let untimed = rows.iter().enumerate().filter(|(fix, _)| !has_time(*fix));
        let untimed: HashMap<_, _> =
            untimed.map(|(fix, row)| ((&row.src_key, &row.key), fix)).collect();
        let stretch = |row: &RowId| row.audio.as_ref().map(|audio| audio.stretch);
        let mut outdated = Vec::new();
        for layer in self.overlay()?.layers.iter().filter(|layer| layer.is_correction) {
            for (at, then) in layer.anchors.iter().map(|anchor| &anchor.row).enumerate() {
                let Some(&fix) = untimed.get(&(&then.src_key, &then.key)) else { continue };
                let is_repeated = |(name, old): (&str, &ArrayRef)| {
                    values.iter().any(|(own, new)| {
                        own == name && new.is_valid(fix) && *new.slice(fix, 1) == *old.slice(at, 1)
                    })
                };
                if stretch(then) != stretch(&rows[fix]) && layer.values().any(is_repeated) {
                    outdated.push(&rows[fix].key);
                }
            }
        }
        match &outdated[..] {
            [] => Ok(()),
            keys => Err(Error::invalid(format!(
                "{}: {} got these values before, and is other audio now; if they are meant for that, add the column tstart. Nothing is applied",
                fixes.name,
                listed(keys)
            ))),
        }
    }

    /// The columns of the rows that `fixes` gives values for.
    fn fields_to_change(&self, fixes: &Fixes) -> Result<Vec<FieldRef>> {
        let all = marks::widened(&self.job.schema.0);
        let can_change = |field: &&FieldRef| {
            !(chain!(NAME, TIMES, FIXED).contains(field.name().as_str())
                || field.data_type().is_nested()
                || field.data_type().is_binary())
        };
        let known = || all.fields().iter().filter(can_change).map(|field| field.name()).join(", ");
        let mut fields = Vec::new();
        for (name, _) in fixes.columns.iter().filter(|(name, _)| !TIMES.contains(&name.as_str())) {
            let (_, field) = all.fields().find(name).ok_or_else(|| {
                Error::invalid(format!(
                    "the rows have no column {name}; those that can be corrected are {}",
                    known()
                ))
            })?;
            fields.extend(Some(field).filter(can_change).cloned());
        }
        match fields.is_empty() {
            true => {
                Err(Error::invalid(format!("it has no column to change; add one of {}", known())))
            }
            false => Ok(fields),
        }
    }

    /// For each of `fixes`, the row that it is for, with its present values of `fields`.
    async fn rows_of(&self, fixes: &Fixes, fields: &[FieldRef]) -> Result<RecordBatch> {
        let keys = fixes.column(KEY).ok_or_else(|| Error::internal(KEY))?;
        let wanted = RecordBatch::try_from_iter([("_wanted", Arc::new(keys.clone()) as ArrayRef)])?;
        let all = self.keyed_rows().await?;
        let columns =
            chain!(self.id_columns(), TIMES, fields.iter().map(|field| field.name().as_str()));
        let columns = columns
            .filter(|name| all.schema().has_column_with_unqualified_name(name))
            .map(ident)
            .collect_vec();
        let found = self.context.read_batch(wanted)?.join(
            all,
            JoinType::RightSemi,
            &["_wanted"],
            &[KEY],
            None,
        )?;
        let found = fetch(found.select(columns)?).await?;

        // The other columns that name a row, and its times, narrow the choice where the table has them.
        let (ids, mut times) = (RowId::of(&found)?, Vec::new());
        for name in TIMES {
            if let Some((cells, own)) = fixes.column(name).zip(found.column_by_name(name)) {
                times.push([
                    fixes.typed(name, cells, &DataType::Float64)?,
                    cast(own, &DataType::Float64)?,
                ]);
            }
        }
        let by_key =
            ids.iter().enumerate().map(|(row, id)| (id.key.as_str(), row)).into_group_map();
        let (mut rows, mut unknown, mut moved, mut ambiguous) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (fix, key) in keys.iter().flatten().enumerate() {
            let given = |name| {
                fixes.column(name).filter(|cells| cells.is_valid(fix)).map(|cells| cells.value(fix))
            };
            // An export has only the last part of a shard's name.
            let is_named = |row: &&usize| {
                given(SHARD).is_none_or(|shard| {
                    ids[**row].shard == shard || ids[**row].shard.ends_with(&format!("/{shard}"))
                }) && given(NAME[1]).is_none_or(|src_key| ids[**row].src_key == src_key)
            };
            let is_in_place = |row: &&usize| {
                let time = |times: &ArrayRef, at| {
                    times.is_valid(at).then(|| times.as_primitive::<Float64Type>().value(at))
                };
                times.iter().all(|[given, own]| {
                    time(given, fix)
                        .zip(time(own, **row))
                        .is_none_or(|(a, b)| (a - b).abs() <= SAME_TIME)
                })
            };
            let named = by_key.get(key).into_iter().flatten().filter(is_named).collect_vec();
            match named.iter().copied().filter(is_in_place).collect_vec()[..] {
                [&row] => rows.push(row as u32),
                [] if named.is_empty() => unknown.push(key),
                [] => moved.push(key),
                _ => ambiguous.push(key),
            }
        }
        let problems = [
            (unknown, "no row has the key", ""),
            (moved, "tstart and tend are no longer those of", ", which is now other audio"),
            (ambiguous, "several rows have the key", ", so add the column shard"),
        ];
        let problems = problems.iter().filter(|(keys, ..)| !keys.is_empty());
        match problems.map(|(keys, what, more)| format!("{what} {}{more}", listed(keys))).join("; ")
        {
            none if none.is_empty() => Ok(take_record_batch(&found, &UInt32Array::from(rows))?),
            problems => {
                Err(Error::invalid(format!("{}: {problems}; nothing is applied", fixes.name)))
            }
        }
    }
}

/// Where `new` is what `old` is. A spreadsheet saves only the first digits of a number, and trims a text.
fn are_same(new: &ArrayRef, old: &ArrayRef) -> Result<BooleanArray> {
    if let Some((new, old)) = new.as_string_opt::<i32>().zip(old.as_string_opt::<i32>()) {
        return Ok(izip!(new, old)
            .map(|(new, old)| Some(new.map(str::trim) == old.map(str::trim)))
            .collect());
    } else if !new.data_type().is_floating() {
        return Ok(not_distinct(new, old)?);
    }
    let (new, old) = (cast(new, &DataType::Float64)?, cast(old, &DataType::Float64)?);
    let pairs = izip!(new.as_primitive::<Float64Type>(), old.as_primitive::<Float64Type>());
    Ok(pairs
        .map(|(new, old)| {
            Some(new.zip(old).is_some_and(|(a, b)| (a - b).abs() <= 1e-6 * b.abs().max(1e-3)))
        })
        .collect())
}

/// Which of `fixes` have any of the new `values`. Two for the same one of `rows` must agree, and count once.
fn changing_rows(
    fixes: &Fixes,
    rows: &[RowId],
    values: &[(String, ArrayRef)],
) -> Result<BooleanArray> {
    let mut first_fixes = HashMap::new();
    let changes = rows.iter().enumerate().map(|(fix, row)| {
        let first = *first_fixes.entry(row).or_insert(fix);
        if first != fix && values.iter().any(|(_, new)| *new.slice(first, 1) != *new.slice(fix, 1))
        {
            let [first, second] = [first, fix].map(|fix| fixes.lines[fix]);
            return Err(Error::invalid(format!(
                "{}: lines {first} and {second} are both for {}, and differ",
                fixes.name, row.key
            )));
        }
        Ok(Some(first == fix && values.iter().any(|(_, new)| new.is_valid(fix))))
    });
    changes.collect()
}
