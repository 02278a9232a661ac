//! Making a part's files: of new rows, or of what stays of other parts.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;

use super::edits::Edits;
use super::files::{Origin, PartWriter, Table, read_whole};
use super::hash::unique_id;
use super::marker::{Definition, PartFile, PartFiles};
use super::marks::widened;
use super::overlay::{FindCoverage, Originals, Overlay};
use super::publish::discard;
use super::replay::Log;
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::secrets::redact;
use crate::sources::Resolver;
use crate::storage::Location;

/// Says whether the rows of a recording are wanted, given its shard and key.
pub type IsKept<'a> = &'a dyn Fn((&str, &str)) -> bool;

/// The tables of one job, and the means to read their files.
pub struct Tables {
    pub data: Table,
    status: Table,
    originals: Table,
    /// Where a row names its recording. Only a recipe that combines recordings may lack this.
    pub origin: Option<Origin>,
    pub resolver: Arc<Resolver>,
}

impl Tables {
    pub fn of(job: &Definition, resolver: &Arc<Resolver>) -> Result<Self> {
        Ok(Self {
            data: Table::data(&job.schema.0, &job.partition_by)?,
            status: Table::status(),
            originals: Table::originals(widened(&job.schema.0)),
            origin: Origin::in_schema(&job.schema.0),
            resolver: Arc::clone(resolver),
        })
    }

    /// Begins a part, over whose rows `overlay` is laid.
    pub fn new_part<'a>(&'a self, overlay: &'a Overlay) -> NewPart<'a> {
        let writer = |table| PartWriter::new(table, self.resolver.budget().buffer());
        let [data, status, originals] = [&self.data, &self.status, &self.originals].map(writer);
        NewPart { tables: self, overlay, data, status, originals }
    }
}

/// A part that is being written.
pub struct NewPart<'a> {
    tables: &'a Tables,
    overlay: &'a Overlay,
    data: PartWriter<'a>,
    pub status: PartWriter<'a>,
    originals: PartWriter<'a>,
}

impl NewPart<'_> {
    /// Adds `rows` as the recipe gave them.
    pub fn write(&mut self, rows: &RecordBatch, coverage: FindCoverage<'_>) -> Result<()> {
        let (rows, originals) = self.overlay.apply(rows, coverage)?;
        originals.iter().try_for_each(|originals| self.originals.write(originals))?;
        self.data.write(&rows)
    }

    /// Adds the recordings of the live part `id` that are kept, with any `edits` made to the recipe's rows.
    pub fn copy(
        &mut self,
        log: &Log,
        survey: &Survey,
        id: &str,
        is_kept: IsKept<'_>,
        edits: Option<&Edits>,
    ) -> Result<()> {
        let (tables, files) = (self.tables, &log.parts[id].files);
        let locate =
            |file: &PartFile| survey.locate(&log.folder, file).map(|found| &found.location);
        let read = |table: &Table, file| table.read(file, locate(file)?, &tables.resolver);
        // Format 1 stored a shard's URL with its credentials.
        let is_kept = |(shard, key): (&str, &str)| is_kept((&redact(shard), key));
        let originals = files
            .originals
            .as_ref()
            .map(|file| Originals::new(read_whole(locate(file)?, |_| true)?));
        let originals = originals.transpose()?;

        for file in &files.data {
            for rows in read(&tables.data, file)? {
                let rows = keep(&rows?, tables.origin, &is_kept)?;
                let rows = originals
                    .as_ref()
                    .map_or(Ok(rows.clone()), |originals| originals.restore(&rows))?;
                let rows = edits.map_or(Ok(rows.clone()), |edits| edits.apply(&rows))?;
                self.write(&rows, &|shard, key| log.coverage(shard, key))?;
            }
        }
        let origin = Some(Origin { shard: 0, key: 1 });
        read(&tables.status, &files.status)?
            .try_for_each(|rows| self.status.write(&keep(&rows?, origin, &is_kept)?))
    }

    /// Stages the files under a new id. Gives `None` if the part has no recording.
    pub fn stage(self, folder: &Location) -> Result<Option<PartFiles>> {
        let id = unique_id();
        let stage = || {
            let Some(status) = self.status.stage(folder, &id)?.pop() else { return Ok(None) };
            let (data, originals) =
                (self.data.stage(folder, &id)?, self.originals.stage(folder, &id)?.pop());
            Ok::<_, Error>(Some(PartFiles { data, status, originals }))
        };
        // On a full disk, what is left of it would be in the way of the rerun.
        stage().inspect_err(|_| drop(discard(folder, &id)))
    }
}

/// The rows of `batch` whose recordings are kept, or all rows if there is no `origin`.
pub fn keep(
    batch: &RecordBatch,
    origin: Option<Origin>,
    is_kept: IsKept<'_>,
) -> Result<RecordBatch> {
    let Some(origin) = origin else { return Ok(batch.clone()) };
    let mask: BooleanArray = origin.of(batch.columns()).map(|row| Some(is_kept(row))).collect();
    Ok(filter_record_batch(batch, &mask)?)
}
