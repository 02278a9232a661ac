//! `read_dataset` and `read_status`: exactly the committed rows of a job, whatever else is in its folder.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{ColumnarValue, Expr, TableType, Volatility, create_udf, ident};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::jobs::log::marks::{self, Marks};
use crate::jobs::log::{Definition, Log, NAME, PartFile, PartFiles, Survey, Table};
use crate::jobs::task::blocking;
use crate::query::{Page, TableFunction};
use crate::storage::Location;

/// The name under which a recipe's later queries find the job's rows.
pub const OUTPUT: &str = "output";

/// The name under which they find its status.
pub const STATUS: &str = "status";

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
    open: |arguments, _| Committed::status(&mut Log::open_job(arguments.text(0)?)?.0),
};

/// Makes the job in `folder` the tables `output` and `status`.
pub fn register_output(context: &SessionContext, folder: &str) -> Result<()> {
    let (mut log, job) = Log::open_job(folder)?;
    register_log(context, &mut log, &job)
}

/// Like [`register_output`], for a `job` whose `log` has been read.
pub fn register_log(context: &SessionContext, log: &mut Log, job: &Definition) -> Result<()> {
    context.register_table(OUTPUT, Committed::data(log, job)?)?;
    context.register_table(STATUS, Committed::status(log)?)?;
    Ok(())
}

/// The committed rows of the job in `folder`.
pub fn dataset(folder: &str) -> Result<Arc<dyn TableProvider>> {
    let (mut log, job) = Log::open_job(folder)?;
    Committed::data(&mut log, &job)
}

/// Whether `table` is a job's rows, all of whose columns are in its data files.
#[cfg(feature = "cluster")]
pub fn is_plain_parquet(table: &dyn TableProvider) -> bool {
    table.downcast_ref::<Committed>().is_some_and(|committed| committed.marks.is_empty())
}

/// The rows that were committed when the table was opened, for as long as their files exist.
#[derive(Clone, Debug)]
struct Committed {
    table: Table,
    /// The columns that corrections have added, which come after those of `table`.
    marks: Vec<FieldRef>,
    folder: Location,
    files_of: fn(&PartFiles) -> &[PartFile],
    job: Option<String>,
    parts: Arc<[PartFiles]>,
}

impl Committed {
    fn data(log: &mut Log, job: &Definition) -> Result<Arc<dyn TableProvider>> {
        let table =
            Self::open(log, Table::data(&job.schema.0, &job.partition_by)?, |part| &part.data)?;
        Ok(Arc::new(Self { marks: marks::shown(&job.schema.0, &log.history), ..table }))
    }

    fn status(log: &mut Log) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(Self::open(log, Table::status(), |part| std::slice::from_ref(&part.status))?))
    }

    fn open(log: &mut Log, table: Table, files_of: fn(&PartFiles) -> &[PartFile]) -> Result<Self> {
        Survey::of(log)?;
        let (folder, job) = (log.folder.canonical()?, log.job.as_ref().map(|job| job.id.clone()));
        let parts = log.parts.values().map(|part| part.files.clone()).collect();
        Ok(Self { table, marks: Vec::new(), folder, files_of, job, parts })
    }

    /// Where the files are now, and the values of these `marks`. Under a view, a run may have published or
    /// superseded the files since.
    fn locate(&self, marks: &[FieldRef]) -> Result<(Vec<PartitionedFile>, Marks)> {
        let (mut survey, mut parts) = (Survey::take(&self.folder)?, Arc::clone(&self.parts));
        if !survey.has_all(parts.iter().flat_map(self.files_of)) {
            let log = Log::open(self.folder.clone())?;
            if log.job.as_ref().map(|job| &job.id) != self.job.as_ref() {
                return Err(Error::invalid(format!(
                    "{} holds another job than when it was opened; read it again",
                    self.folder
                )));
            }
            parts = log.parts.values().map(|part| part.files.clone()).collect();
            survey = Survey::take(&self.folder)?;
        }
        let locate = |file: &PartFile| survey.locate(&self.folder, file)?.location.canonical();
        let describe = |file: &PartFile| {
            let meta = object_store::ObjectMeta {
                location: locate(file)?.in_object_store()?.2,
                last_modified: Default::default(),
                size: file.bytes,
                e_tag: None,
                version: None,
            };
            Ok::<_, Error>(
                PartitionedFile::new_from_meta(meta)
                    .with_partition_values(self.table.partition_values(file)?),
            )
        };
        let originals = parts.iter().flat_map(|part| &part.originals).filter(|_| !marks.is_empty());
        let marks = Marks::read(marks, &originals.map(locate).collect::<Result<Vec<_>>>()?)?;
        Ok((parts.iter().flat_map(self.files_of).map(describe).try_collect()?, marks))
    }

    /// A scan of these stored `columns` of `files`.
    fn scan_files(
        &self,
        session: &dyn Session,
        files: Vec<PartitionedFile>,
        columns: &[usize],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Table { schema, in_files, in_folders, .. } = &self.table;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(Arc::new(schema.project(columns)?))));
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

#[async_trait]
impl TableProvider for Committed {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new([&self.table.schema.fields()[..], &self.marks].concat()))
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
        let own = self.table.schema.fields().len();
        let columns = columns.cloned().unwrap_or_else(|| (0..own + self.marks.len()).collect());
        let has_marks = columns.iter().any(|&at| at >= own);
        let committed = self.clone();
        let (files, marks) =
            blocking(move || committed.locate(if has_marks { &committed.marks } else { &[] }))
                .await?;
        if !has_marks {
            return Ok(self.scan_files(session, files, &columns, limit)?);
        }
        let names = NAME.iter().filter_map(|name| self.table.schema.index_of(name).ok());
        let stored =
            columns.iter().copied().filter(|&at| at < own).chain(names).unique().collect_vec();
        let scan = self.scan_files(session, files, &stored, limit)?;
        Ok(with_marks(scan, &self.schema().project(&columns)?, &self.marks, marks, session)?)
    }
}

/// The columns `wanted`, each from `scan` or else one of the `fields` that are looked up in `marks`.
fn with_marks(
    scan: Arc<dyn ExecutionPlan>,
    wanted: &Schema,
    fields: &[FieldRef],
    marks: Marks,
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (stored, marks) = (DFSchema::try_from(scan.schema())?, Arc::new(marks));
    let column = |field: &FieldRef| {
        let (name, marks) = (field.name(), Arc::clone(&marks));
        let expr = fields.iter().position(|mark| mark == field).map_or(ident(name), |at| {
            let look_up = move |names: &[ColumnarValue]| {
                let names = ColumnarValue::values_to_arrays(names)?;
                let names = [0, 1, 2].map(|n| names[n].as_string().clone());
                Ok(ColumnarValue::Array(marks.look_up(at, &names)?))
            };
            let (texts, returns) = (vec![DataType::Utf8; NAME.len()], field.data_type().clone());
            let function = create_udf(name, texts, returns, Volatility::Stable, Arc::new(look_up));
            function.call(NAME.map(ident).into())
        });
        session.create_physical_expr(expr, &stored).map(|expr| (expr, name.clone()))
    };
    let columns: Vec<_> = wanted.fields().iter().map(column).try_collect()?;
    Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
}
