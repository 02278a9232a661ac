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

use crate::error::{Error, Result};
use crate::jobs::log::{LivePart, Log, PartFile, Survey, Table};
use crate::jobs::task::blocking;
use crate::query::{Page, TableFunction};
use crate::storage::Location;

/// The name under which a recipe's later queries find the job's rows.
pub const OUTPUT: &str = "output";

pub const READ_DATASET: TableFunction = TableFunction {
    page: Page {
        syntax: "read_dataset(folder)",
        description: "The committed [rows of a job](jobs.md#output).",
        options: &[],
        example: "SELECT language, sum(tend - tstart) / 3600 AS hours FROM read_dataset('out') GROUP BY language",
    },
    open: |arguments, _| dataset(arguments.text(0)?),
};

pub const READ_STATUS: TableFunction = TableFunction {
    page: Page {
        syntax: "read_status(folder)",
        description: "A job's account of its recordings: `shard`, `key`, `position`, `status`, `error`, \
            `seconds`, `rows`.",
        options: &[],
        example: "SELECT key, error FROM read_status('out') WHERE status != 'ok'",
    },
    open: |arguments, _| status(arguments.text(0)?),
};

/// Makes the job in `folder` the tables `output` and `status`.
pub fn register_output(context: &SessionContext, folder: &str) -> Result<()> {
    context.register_table(OUTPUT, dataset(folder)?)?;
    context.register_table("status", status(folder)?)?;
    Ok(())
}

/// The committed rows of the job in `folder`.
pub fn dataset(folder: &str) -> Result<Arc<dyn TableProvider>> {
    let (log, job) = Log::open_job(folder)?;
    Committed::open(log, Table::data(&job.schema.0, &job.partition_by)?, |part| &part.data)
}

/// The status table of the job in `folder`.
fn status(folder: &str) -> Result<Arc<dyn TableProvider>> {
    Committed::open(Log::open_job(folder)?.0, Table::status(), |part| {
        std::slice::from_ref(&part.status)
    })
}

/// The rows that were committed when the table was opened, for as long as their files exist.
#[derive(Clone, Debug)]
struct Committed {
    table: Table,
    folder: Location,
    files_of: fn(&LivePart) -> &[PartFile],
    job: Option<String>,
    files: Arc<[PartFile]>,
}

impl Committed {
    fn open(
        mut log: Log,
        table: Table,
        files_of: fn(&LivePart) -> &[PartFile],
    ) -> Result<Arc<dyn TableProvider>> {
        Survey::of(&mut log)?;
        let (folder, job) = (log.folder.canonical()?, log.job.as_ref().map(|job| job.id.clone()));
        let files = log.parts.values().flat_map(files_of).cloned().collect();
        Ok(Arc::new(Self { table, folder, files_of, job, files }))
    }

    /// Where the files are now. Under a view, a run may have published or superseded them since.
    fn locate(&self) -> Result<Vec<PartitionedFile>> {
        let (mut survey, mut files) = (Survey::take(&self.folder)?, Arc::clone(&self.files));
        if !survey.has_all(&*files) {
            let log = Log::open(self.folder.clone())?;
            if log.job.as_ref().map(|job| &job.id) != self.job.as_ref() {
                return Err(Error::invalid(format!(
                    "{} holds another job than when it was opened; read it again",
                    self.folder
                )));
            }
            files = log.parts.values().flat_map(self.files_of).cloned().collect();
            survey = Survey::take(&self.folder)?;
        }
        let describe = |file: &PartFile| {
            let location = survey.locate(&self.folder, file)?.location.canonical()?;
            let meta = object_store::ObjectMeta {
                location: location.in_object_store()?.2,
                last_modified: Default::default(),
                size: file.bytes,
                e_tag: None,
                version: None,
            };
            Ok(PartitionedFile::new_from_meta(meta)
                .with_partition_values(self.table.partition_values(file)?))
        };
        files.iter().map(describe).collect()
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
        let committed = self.clone();
        let files = blocking(move || committed.locate()).await?;
        if files.is_empty() {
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
        let groups = files.chunks(files.len().div_ceil(session.config().target_partitions()));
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
