//! `read_dataset` and `read_status`: exactly the committed rows of a job, whatever else is in its folder.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::files::Table;
use super::log::Log;
use super::marker::PartFile;
use super::publish::Survey;
use crate::error::{Error, Result};
use crate::query::{Engine, Page, TableFunction};
use crate::sources::store::Location;

pub const ALL: [&TableFunction; 3] = [&READ_DATASET, &READ_STATUS, &super::mix::MIX_DATASETS];

const READ_DATASET: TableFunction = TableFunction {
    page: Page {
        syntax: "read_dataset(folder)",
        description: "The committed [rows of a job](jobs.md#output).",
        options: &[],
        example: "SELECT language, sum(tend - tstart) / 3600 AS hours FROM read_dataset('out') GROUP BY language",
    },
    open: |arguments, _| dataset(arguments.text(0)?),
};

const READ_STATUS: TableFunction = TableFunction {
    page: Page {
        syntax: "read_status(folder)",
        description: "A job's account of its recordings: `shard`, `key`, `position`, `status`, `error`, \
            `seconds`, `rows`.",
        options: &[],
        example: "SELECT key, error FROM read_status('out') WHERE status != 'ok'",
    },
    open: |arguments, _| status(arguments.text(0)?),
};

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    ALL.iter().for_each(|function| function.register(context, engine));
}

/// The committed rows of the job in `folder`.
pub fn dataset(folder: &str) -> Result<Arc<dyn TableProvider>> {
    let (log, job) = Log::open_job(folder)?;
    let table = Table::data(&job.schema.0, &job.partition_by)?;
    Committed::open(&log, table, log.parts.values().flat_map(|part| &part.data))
}

/// Its account of the recordings.
pub fn status(folder: &str) -> Result<Arc<dyn TableProvider>> {
    let (log, _) = Log::open_job(folder)?;
    Committed::open(&log, Table::status(), log.parts.values().map(|part| &part.status))
}

#[derive(Debug)]
struct Committed {
    table: Table,
    folder: Location,
    files: Vec<PartitionedFile>,
}

impl Committed {
    fn open<'a>(
        log: &Log,
        table: Table,
        files: impl Iterator<Item = &'a PartFile>,
    ) -> Result<Arc<dyn TableProvider>> {
        let survey = Survey::take(&log.folder)?;
        let describe = |file: &PartFile| {
            let found = survey.locate(&log.folder, file)?;
            let meta = object_store::ObjectMeta {
                location: found.location.canonical()?.in_object_store()?.2,
                last_modified: Default::default(),
                size: file.bytes,
                e_tag: None,
                version: None,
            };
            Ok::<_, Error>(
                PartitionedFile::new_from_meta(meta)
                    .with_partition_values(table.partition_values(file)?),
            )
        };
        let files = files.map(describe).try_collect()?;
        Ok(Arc::new(Self { files, folder: log.folder.canonical()?, table }))
    }
}

#[async_trait]
impl TableProvider for Committed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.table.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters reach the scan in the physical plan, where they prune partitions and row groups.
    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let Table { schema, in_files, in_folders, .. } = &self.table;
        let columns = columns.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        if self.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(Arc::new(schema.project(&columns)?))));
        }
        // A file scan has the partition columns last, and the recipe had them anywhere.
        let positions = columns
            .iter()
            .filter_map(|column| in_files.iter().chain(in_folders).position(|at| at == column))
            .collect();
        let partition_columns = schema.project(in_folders)?.fields().clone();
        let stored = TableSchema::builder(Arc::new(schema.project(in_files)?))
            .with_table_partition_cols(partition_columns)
            .build();
        let groups =
            self.files.chunks(self.files.len().div_ceil(session.config().target_partitions()));
        let (url, store, _) = self.folder.in_object_store()?;
        session.runtime_env().register_object_store(&url, store);
        let scan = FileScanConfigBuilder::new(
            ObjectStoreUrl::parse(url)?,
            Arc::new(ParquetSource::new(stored)),
        )
        .with_file_groups(groups.map(|files| FileGroup::new(files.to_vec())).collect())
        .with_projection_indices(Some(positions))?
        .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
