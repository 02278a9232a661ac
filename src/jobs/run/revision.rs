//! A recipe's second query, which revises the rows once all recordings are done.
//!
//! It sees the whole corpus, as finding copies and matching speakers must, while the costly first
//! query still runs part by part. Only the parts with a row that changes are written again.

use std::fs::File;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;

use super::definition;
use super::plan::{BoundRecipe, context};
use crate::error::{About, Error, Result};
use crate::jobs::log::{Edits, Log, Marker, Overlay, Rewrite, Tables, read_spools};
use crate::jobs::scratch::{scratch_file, unwritable};
use crate::jobs::tables::{OUTPUT, dataset};
use crate::jobs::task::blocking;
use crate::query::{Engine, Settings};

impl BoundRecipe {
    /// The changes that the second query makes to `rows`, if the recipe has one.
    async fn changes(&self, rows: Arc<dyn TableProvider>) -> Result<Option<DataFrame>> {
        let Some(query) = self.recipe.bind_revision(&self.values, &rows.schema())? else {
            return Ok(None);
        };
        let context = context(&self.engine, self.settings.clone())?;
        context.register_table(OUTPUT, rows)?;
        let plan = context.state().statement_to_plan(Statement::Statement(Box::new(query))).await?;
        Ok(Some(context.execute_logical_plan(plan).await?))
    }

    /// `rows` as the second query leaves them. They have that `schema`.
    pub(super) async fn revised(
        &self,
        schema: &SchemaRef,
        rows: Vec<RecordBatch>,
    ) -> Result<Vec<RecordBatch>> {
        let table = MemTable::try_new(Arc::clone(schema), vec![rows.clone()])?;
        let Some(changes) = self.changes(Arc::new(table)).await? else { return Ok(rows) };
        let changes = changes.execute_stream().await?;
        let (columns, changes) = (changes.schema(), changes.try_collect::<Vec<_>>().await?);
        let edits = Edits::new(&concat_batches(&columns, &changes)?, schema)?;
        rows.iter().map(|batch| edits.apply(batch)).collect()
    }
}

/// Runs the second query of the job in `folder`, unless it has none or has seen all the rows.
///
/// If another writer changes the rows meanwhile, this leaves the revision to that one.
pub async fn revise(folder: &str, engine: &Arc<Engine>, settings: &Settings) -> Result<()> {
    let (mut log, job) = Log::open_job(folder)?;
    if !log.awaits_revision() {
        return Ok(());
    }
    tracing::info!("revising the rows across recordings");
    let mut seen = log.changes;
    let query = definition::resume(&job, "its recipe", engine, settings)?;
    let changes = match spool_changes(&query, folder).await {
        Err(_) if log.refresh()? && log.changes != seen => {
            leave_to_rival();
            return Ok(());
        }
        changes => changes.about("all recordings are committed, but revising their rows failed")?,
    };
    let tables = Tables::of(&job, &engine.resolver)?;
    blocking(move || {
        let overlay = &Overlay::read(&log.folder, &log.history, &job.id, &tables.resolver)?;
        in_slices(changes, tables.resolver.budget().buffer(), |changes| {
            let edits = Edits::new(&changes, &tables.data.schema)?;
            let parts = log.parts_of(edits.recordings());
            let rewrite = Rewrite {
                tables: &tables,
                parts,
                overlay,
                edits: Some(&edits),
                is_kept: &|_| true,
            };
            if !rewrite.parts.is_empty() && log.changes == seen {
                seen += u64::from(
                    rewrite.commit(&mut log, Marker::default(), |log| log.changes == seen)?,
                );
            }
            Ok(())
        })?;
        while log.changes == seen && log.awaits_revision() {
            log.append(&Marker { revised: true, ..Marker::default() })?;
        }
        if log.awaits_revision() {
            leave_to_rival();
        }
        Ok(())
    })
    .await
}

fn leave_to_rival() {
    tracing::info!("another run is writing to the folder, and revises the rows when it ends");
}

/// The changes to the rows in `folder`, as an Arrow stream. They wait in a file, since applying them
/// deletes files that the query reads.
async fn spool_changes(query: &BoundRecipe, folder: &str) -> Result<File> {
    let changes = query.changes(dataset(folder)?).await?;
    let changes = changes.ok_or_else(|| Error::internal("the recipe has no second query"))?;
    let mut changes = changes.execute_stream().await?;
    let mut spool = StreamWriter::try_new_buffered(scratch_file()?, &changes.schema())?;
    while let Some(batch) = changes.try_next().await? {
        spool.write(&batch).map_err(unwritable)?;
    }
    spool.into_inner().map_err(unwritable)?.into_inner().map_err(unwritable)
}

/// Passes the rows in `spool` to `take`, about so many `bytes` at a time.
fn in_slices(
    spool: File,
    bytes: usize,
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let (mut batches, mut held) = (Vec::new(), 0);
    let mut flush = |batches: Vec<RecordBatch>| match batches.first() {
        Some(first) => take(concat_batches(first.schema_ref(), &batches)?),
        None => Ok(()),
    };
    read_spools(&[Arc::new(spool)], |batch| {
        for column in batch.columns() {
            held += column.to_data().get_slice_memory_size()?;
        }
        batches.push(batch);
        if held < bytes {
            return Ok(());
        }
        held = 0;
        flush(std::mem::take(&mut batches))
    })?;
    flush(batches)
}
