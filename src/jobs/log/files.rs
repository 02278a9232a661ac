//! A part's Parquet files: writing them Hive-partitioned, and reading them back whole.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchReader, UInt32Array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::hash::Hash;
use super::marker::PartFile;
use super::paths::staged;
use crate::error::{About, Error, Result};
use crate::jobs::scratch::{scratch_file, unwritable};
use crate::sources::Resolver;
use crate::sources::columns::SHARD;
use crate::sources::resolve::ParquetFile;
use crate::storage::Location;

/// The column of a recipe's rows that holds their recording's key.
pub const SRC_KEY: &str = "src_key";
const MAX_PARTITIONS: usize = 500;
const MAX_FOLDER_NAME: usize = 255;
/// Hive's name for the partition of NULL, which pyarrow, DuckDB and Polars know.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// One of a job's tables, and how its columns divide between folder names and files.
#[derive(Clone, Debug)]
pub struct Table {
    name: &'static str,
    pub schema: SchemaRef,
    /// The positions in `schema` of the columns that are stored in the files.
    pub in_files: Vec<usize>,
    /// The positions in `schema` of the partition columns.
    pub in_folders: Vec<usize>,
}

impl Table {
    pub fn data(schema: &SchemaRef, partition_by: &[String]) -> Result<Self> {
        let position = |name: &String| match schema.column_with_name(name) {
            Some((at, field)) if can_name_a_folder(field) => Ok(at),
            Some((_, field)) => Err(Error::invalid(format!(
                "cannot partition by {name}, which is {}; use text, integers, booleans or dates",
                field.data_type()
            ))),
            None => {
                let known = schema.fields().iter().map(|field| field.name()).join(", ");
                Err(Error::invalid(format!(
                    "cannot partition by '{name}'; the columns are {known}"
                )))
            }
        };
        let in_folders: Vec<usize> = partition_by.iter().unique().map(position).try_collect()?;
        let in_files: Vec<usize> =
            (0..schema.fields().len()).filter(|at| !in_folders.contains(at)).collect();
        if in_files.is_empty() {
            return Err(Error::invalid("cannot partition by every column"));
        }
        Ok(Self { name: "data", schema: Arc::clone(schema), in_files, in_folders })
    }

    pub fn status() -> Self {
        Self::unpartitioned("status", Arc::clone(&super::status::SCHEMA))
    }

    pub fn originals(schema: SchemaRef) -> Self {
        Self::unpartitioned("originals", schema)
    }

    fn unpartitioned(name: &'static str, schema: SchemaRef) -> Self {
        Self {
            name,
            in_files: (0..schema.fields().len()).collect(),
            in_folders: Vec::new(),
            schema,
        }
    }

    pub fn partition_values(&self, file: &PartFile) -> Result<Vec<ScalarValue>> {
        let typed = |(&at, text): (&usize, &Option<String>)| {
            ScalarValue::Utf8(text.clone()).cast_to(self.schema.field(at).data_type())
        };
        Ok(self.in_folders.iter().zip(&file.partition).map(typed).try_collect()?)
    }

    /// The rows of `file`, which is at `location`, with all columns.
    pub fn read(
        &self,
        file: &PartFile,
        location: &Location,
        resolver: &Resolver,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let batches = ParquetFile::open(resolver.open_file(location, None)?, resolver.budget())
            .and_then(|file| file.read(|_| true))
            .about(location)?;
        let (table, values) = (self.clone(), self.partition_values(file)?);
        Ok(batches.map(move |batch| {
            let batch = batch?;
            let mut columns: Vec<_> =
                table.in_files.iter().zip(batch.columns().iter().cloned()).collect();
            for (at, value) in table.in_folders.iter().zip(&values) {
                columns.push((at, value.to_array_of_size(batch.num_rows())?));
            }
            columns.sort_by_key(|(at, _)| **at);
            Ok(RecordBatch::try_new(
                Arc::clone(&table.schema),
                columns.into_iter().map(|(_, column)| column).collect(),
            )?)
        }))
    }

    /// The rows of `batch` that have a value which cannot name a folder, each with the reason.
    pub fn unfit_partitions(&self, batch: &RecordBatch) -> Vec<(usize, Error)> {
        let mut unfit_partitions = Vec::new();
        for &at in &self.in_folders {
            let values = batch.column(at).as_string_opt::<i32>().into_iter().flatten().enumerate();
            unfit_partitions.extend(
                values.filter_map(|(row, value)| Some((row, self.folder_name(at, value).err()?))),
            );
        }
        unfit_partitions
    }

    fn folder(&self, values: &[Option<String>]) -> Result<String> {
        let mut names = self
            .in_folders
            .iter()
            .zip(values)
            .map(|(&at, value)| self.folder_name(at, value.as_deref()));
        names.fold_ok(self.name.to_owned(), |path, name| format!("{path}/{name}"))
    }

    fn folder_name(&self, at: usize, value: Option<&str>) -> Result<String> {
        let (column, value) = (self.schema.field(at).name(), value.unwrap_or(NULL_PARTITION));
        let name = format!(
            "{}={}",
            utf8_percent_encode(column, ESCAPED),
            utf8_percent_encode(value, ESCAPED)
        );
        match name.len() <= MAX_FOLDER_NAME {
            true => Ok(name),
            false => Err(Error::invalid(format!(
                "a value of {column} is too long to name a folder: {value:.60}…; partition by another column"
            ))),
        }
    }
}

/// How all of a job's Parquet is written.
fn properties() -> WriterProperties {
    WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build()
}

/// A Parquet file of `rows`, which must be few enough to be held twice.
pub fn to_parquet(rows: &RecordBatch) -> parquet::errors::Result<Vec<u8>> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties()))?;
    writer.write(rows).and_then(|()| writer.into_inner())
}

/// The columns that are `wanted` of the Parquet file at `location`, which has changed rows alone and so is small.
pub fn read_whole(location: &Location, wanted: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let damaged = |error| Error::data(error).about(location);
    let file = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(location.read()?))
        .map_err(damaged)?;
    let columns = file.schema().fields().iter().positions(|field| wanted(field.name()));
    let columns = ProjectionMask::roots(file.parquet_schema(), columns);
    let batches = file.with_projection(columns).build().map_err(damaged)?;
    let schema = batches.schema();
    Ok(concat_batches(&schema, &batches.collect::<Result<Vec<_>, _>>().about(location)?)?)
}

/// The positions of the text columns that name a row's recording.
#[derive(Clone, Copy)]
pub struct Origin {
    pub shard: usize,
    pub key: usize,
}

impl Origin {
    /// The columns `shard` and `src_key` of `schema`, if it has them as text.
    pub fn in_schema(schema: &Schema) -> Option<Self> {
        let text_column = |name| {
            let (at, field) = schema.column_with_name(name)?;
            (*field.data_type() == DataType::Utf8).then_some(at)
        };
        Some(Self { shard: text_column(SHARD)?, key: text_column(SRC_KEY)? })
    }

    /// The shard and key of each row.
    pub fn of<'a>(
        &self,
        columns: &'a [ArrayRef],
    ) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let texts =
            |at: usize| columns[at].as_string::<i32>().iter().map(Option::unwrap_or_default);
        texts(self.shard).zip(texts(self.key))
    }
}

/// `field` as it is stored: nullable, and in the plain types that every Parquet reader knows.
pub fn storable(field: &FieldRef) -> Field {
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) => {
            return storable(&Arc::new(Field::new(field.name(), *values.clone(), true)));
        }
        DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        DataType::List(item) | DataType::LargeList(item) => {
            DataType::List(Arc::new(storable(item)))
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(storable).collect()),
        other => other.clone(),
    };
    Field::new(field.name(), data_type, true)
}

fn can_name_a_folder(field: &Field) -> bool {
    field.data_type().is_integer()
        || matches!(field.data_type(), DataType::Utf8 | DataType::Boolean | DataType::Date32)
}

/// Writes one part of a table to temporary files, and then stages them.
pub struct PartWriter<'a> {
    table: &'a Table,
    /// The bytes of rows, over all partitions, at which they are written out as row groups.
    buffer: usize,
    partitions: BTreeMap<Vec<Option<String>>, ArrowWriter<File>>,
}

impl<'a> PartWriter<'a> {
    pub fn new(table: &'a Table, buffer: usize) -> Self {
        Self { table, buffer, partitions: BTreeMap::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let texts: Vec<_> = self
            .table
            .in_folders
            .iter()
            .map(|&at| cast(batch.column(at), &DataType::Utf8))
            .try_collect()?;
        let mut columns: Vec<_> =
            texts.iter().map(|texts| texts.as_string::<i32>().iter()).collect();
        let values_of_next_row =
            |_: &u32| columns.iter_mut().map(|column| column.next().flatten()).collect_vec();
        let stored = batch.project(&self.table.in_files)?;
        for (values, rows) in (0..batch.num_rows() as u32).into_group_map_by(values_of_next_row) {
            let rows = take_record_batch(&stored, &UInt32Array::from(rows))?;
            self.partition(values.into_iter().map(|value| value.map(String::from)).collect())?
                .write(&rows)
                .map_err(unwritable)?;
        }
        if self.partitions.values().map(ArrowWriter::memory_size).sum::<usize>() > self.buffer {
            self.partitions.values_mut().try_for_each(ArrowWriter::flush).map_err(unwritable)?;
        }
        Ok(())
    }

    /// Uploads the files to `folder`'s staging area, where they are durable when this returns.
    pub fn stage(self, folder: &Location, part: &str) -> Result<Vec<PartFile>> {
        let mut files = Vec::new();
        for (number, (partition, mut writer)) in self.partitions.into_iter().enumerate() {
            let suffix = match self.table.name {
                "data" => format!("-{number}.parquet"),
                "status" => ".parquet".into(),
                // A reader of `**/*.parquet` must not find labels that have been replaced.
                other => format!(".{other}"),
            };
            let path = format!("{}/part-{part}{suffix}", self.table.folder(&partition)?);
            let rows = writer.finish().map_err(unwritable)?.file_metadata().num_rows() as u64;
            let mut file: &File = writer.inner();
            let bytes = file.stream_position()?;
            file.rewind()?;
            let (target, mut content) = (staged(folder, &path)?, flate2::CrcReader::new(file));
            target.upload(&mut content)?;
            let written = target.as_local().map(|_| target.stat()).transpose()?.flatten();
            let (crc32, stamp) = (Some(content.crc().sum()), written.map(|meta| Hash(meta.stamp)));
            files.push(PartFile { path, bytes, rows, partition, crc32, stamp });
        }
        Ok(files)
    }

    fn partition(&mut self, values: Vec<Option<String>>) -> Result<&mut ArrowWriter<File>> {
        let is_full = self.partitions.len() == MAX_PARTITIONS;
        match self.partitions.entry(values) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            _ if is_full => Err(Error::invalid(format!(
                "a part has more than the limit of {MAX_PARTITIONS} partitions; partition by another column"
            ))),
            Entry::Vacant(slot) => {
                let schema = Arc::new(self.table.schema.project(&self.table.in_files)?);

                Ok(slot.insert(
                    ArrowWriter::try_new(scratch_file()?, schema, Some(properties()))
                        .map_err(unwritable)?,
                ))
            }
        }
    }
}
