//! The corrections and relabellings that are in force, laid over the recipe's rows.
//!
//! Data files hold the result, so that no reader sees an old label. What the recipe gave for the changed rows is
//! kept beside them, in `originals/`. Whenever a part is written again, its rows are first restored from there.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{interleave, take_record_batch};
use itertools::{Itertools, chain};

use super::anchor::{NAME, RowId};
use super::history::History;
use super::layer::Layer;
use super::marker::Coverage;
use super::marks::{unmarked, widened};
use crate::error::Result;
use crate::sources::Resolver;
use crate::storage::Location;

pub struct Overlay {
    /// The relabellings and then the corrections, each from the oldest on.
    pub layers: Vec<Layer>,
    /// The position of a layer and of one of its anchors, by the anchor's [`RowId::bucket`].
    anchors: HashMap<u64, Vec<(usize, usize)>>,
    job_id: String,
    resolver: Arc<Resolver>,
}

/// An anchor of a layer that holds for a row. All are positions.
pub struct Match {
    pub row: usize,
    pub layer: usize,
    pub anchor: usize,
}

/// Gives the coverage of a recording, by its shard and key.
pub type FindCoverage<'a> = &'a dyn Fn(&str, &str) -> Option<Coverage>;

impl Overlay {
    /// Reads the layers of the `history` of the job `job_id`, which is in `folder`.
    pub fn read(
        folder: &Location,
        history: &History,
        job_id: &str,
        resolver: &Arc<Resolver>,
    ) -> Result<Self> {
        let layers = history
            .in_force()
            .map(|(number, change, file)| Layer::read(folder, number, change, file));
        Ok(Self::of(layers.try_collect()?, job_id.into(), Arc::clone(resolver)))
    }

    fn of(mut layers: Vec<Layer>, job_id: String, resolver: Arc<Resolver>) -> Self {
        layers.sort_by_key(|layer| (layer.is_correction, layer.number));
        let anchors = layers.iter().enumerate().flat_map(|(at, layer)| {
            layer
                .anchors
                .iter()
                .enumerate()
                .map(move |(n, anchor)| (anchor.row.bucket(anchor.has_copies), (at, n)))
        });
        Self { anchors: anchors.into_group_map(), layers, job_id, resolver }
    }

    /// This overlay after a `change` to its list of layers.
    pub fn changed(mut self, change: impl FnOnce(&mut Vec<Layer>)) -> Self {
        change(&mut self.layers);
        Self::of(self.layers, self.job_id, self.resolver)
    }

    /// Every anchor that holds for one of `rows`, in the order of the rows.
    pub fn matches(&self, rows: &RecordBatch, coverage: FindCoverage<'_>) -> Result<Vec<Match>> {
        if self.layers.is_empty() || NAME.iter().any(|name| rows.column_by_name(name).is_none()) {
            return Ok(Vec::new());
        }
        let mut matches = Vec::new();
        for (row, id) in RowId::of(rows)?.iter().enumerate() {
            let candidates =
                [false, true].map(|has_copies| self.anchors.get(&id.bucket(has_copies)));
            if candidates == [None, None] {
                continue;
            }
            let version = id.version(&self.job_id, coverage(&id.shard, &id.src_key));
            let holding = candidates.into_iter().flatten().flatten().filter(|&&(layer, anchor)| {
                self.layers[layer].anchors[anchor].holds_for(id, version.as_deref(), &self.resolver)
            });
            matches.extend(holding.map(|&(layer, anchor)| Match { row, layer, anchor }));
        }
        Ok(matches)
    }

    /// The recipe's `rows` with all changes made, and the rows for `originals/` if any has changed.
    pub fn apply(
        &self,
        rows: &RecordBatch,
        coverage: FindCoverage<'_>,
    ) -> Result<(RecordBatch, Option<RecordBatch>)> {
        let matches = self.matches(rows, coverage)?;
        if matches.is_empty() {
            return Ok((rows.clone(), None));
        }
        let touched = matches.iter().map(|found| found.row).dedup().collect_vec();
        let originals = take_record_batch(
            rows,
            &touched.iter().map(|&row| row as u32).collect::<UInt32Array>(),
        )?;
        let (schema, own) = (widened(rows.schema_ref()), rows.num_columns());
        let marks = schema.fields()[own..].iter().map(|field| unmarked(field, touched.len()));
        let columns = chain!(originals.columns().iter().cloned(), marks).collect();
        let mut changed = RecordBatch::try_new(Arc::clone(&schema), columns)?;

        for (layer, matches) in matches
            .iter()
            .into_group_map_by(|found| found.layer)
            .into_iter()
            .sorted_by_key(|(layer, _)| *layer)
        {
            let mut picks = vec![None; touched.len()];
            for found in matches {
                picks[touched.partition_point(|&row| row < found.row)] = Some(found.anchor as u32);
            }
            changed = self.layers[layer].apply(changed, &picks.into())?;
        }
        let originals = [originals.columns(), &changed.columns()[own..]].concat();
        let replacements = (0..rows.num_rows()).map(|row| touched.binary_search(&row).ok());
        Ok((replace(rows, &changed, replacements)?, Some(RecordBatch::try_new(schema, originals)?)))
    }
}

/// What the recipe gave for those rows of one part that have been changed.
pub struct Originals {
    rows: RecordBatch,
    positions: HashMap<RowId, usize>,
}

impl Originals {
    pub fn new(rows: RecordBatch) -> Result<Self> {
        Ok(Self { positions: RowId::of(&rows)?.into_iter().zip(0..).collect(), rows })
    }

    /// Some stored `rows` of the part, as the recipe gave them.
    pub fn restore(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        replace(rows, &self.rows, RowId::of(rows)?.iter().map(|id| self.positions.get(id).copied()))
    }
}

/// `rows`, each replaced by the first columns of one of `others` if `replacements` has a position for it.
fn replace(
    rows: &RecordBatch,
    others: &RecordBatch,
    replacements: impl Iterator<Item = Option<usize>>,
) -> Result<RecordBatch> {
    let sources = replacements
        .enumerate()
        .map(|(row, other)| other.map_or((0, row), |other| (1, other)))
        .collect_vec();
    let columns = rows.columns().iter().zip(others.columns());
    let columns = columns.map(|(own, other)| interleave(&[own, other], &sources)).try_collect()?;
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}
