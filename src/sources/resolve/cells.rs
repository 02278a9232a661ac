//! Audio files that are cells of a Parquet column.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::array::{Array, AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{Resolver, refer, whole};
use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::extent::Extent;
use crate::sources::reference::{AudioRef, Place};
use crate::sources::store::Location;

/// About this many bytes of a file are decoded at a time, however large its cells are.
const BATCH_BYTES: u64 = 16 << 20;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct ParquetFile {
    bytes: Extent,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(bytes: Extent) -> Result<Self> {
        Ok(Self { metadata: ArrowReaderMetadata::load(&bytes, Default::default())?, bytes })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// All rows, with the leaf columns whose paths `wanted` accepts.
    pub fn read(&self, wanted: impl Fn(&[String]) -> bool) -> Result<Batches> {
        self.read_groups((0..self.metadata.metadata().num_row_groups()).collect(), &wanted)
    }

    fn read_groups(
        &self,
        groups: Vec<usize>,
        wanted: &dyn Fn(&[String]) -> bool,
    ) -> Result<Batches> {
        let schema = self.metadata.parquet_schema();
        let leaves: Vec<usize> = (0..schema.num_columns())
            .filter(|&leaf| wanted(schema.column(leaf).path().parts()))
            .collect();
        let row_bytes = self.metadata.metadata().row_groups().iter().map(|group| {
            leaves.iter().map(|&leaf| group.column(leaf).uncompressed_size()).sum::<i64>()
                / group.num_rows().max(1)
        });
        let batch_size = (BATCH_BYTES / row_bytes.max().unwrap_or(1).max(1) as u64).clamp(1, 1024);
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.bytes.clone(),
            self.metadata.clone(),
        )
        .with_projection(ProjectionMask::leaves(schema, leaves))
        .with_row_groups(groups)
        .with_batch_size(batch_size as usize)
        .build()?;
        Ok(Box::new(reader.map(|batch| {
            batch.map_err(|error| match error.to_string() {
                // The Arrow reader keeps only the text of an error.
                text if text.contains(READ_FAULT) => Error::new(ErrorKind::Io, text),
                text => Error::data(text),
            })
        })))
    }
}

/// The encoded files in a column of bytes, or of Hugging Face's `{bytes, path}`.
pub fn audio_cells(column: &dyn Array) -> Result<Option<LargeBinaryArray>> {
    let bytes = match column.as_struct_opt() {
        Some(parts) => parts.column_by_name("bytes").map(AsRef::as_ref),
        None => Some(column),
    };
    let cast = |bytes| arrow::compute::cast(bytes, &DataType::LargeBinary).map_err(Error::data);
    bytes.map(|bytes| Ok(cast(bytes)?.as_binary().clone())).transpose()
}

impl Resolver {
    /// A reference to the cell at `place`, whose `bytes` have just been read and are kept for a while.
    pub fn refer_to_cell(&self, place: Place, bytes: &[u8]) -> Result<AudioRef> {
        let cell = Arc::new(self.pager.store(bytes)?);
        self.cells.insert(&place, Arc::clone(&cell));
        refer(place, &whole(&cell))
    }

    /// A cell cannot be read alone, so the rest of its row group is cached with it.
    pub(super) fn open_cell(&self, place: &Place) -> Result<Extent> {
        if let Some(cell) = self.cells.get(place) {
            return Ok(whole(&cell));
        }
        let gone =
            || Error::new(ErrorKind::Missing, "the file no longer has this cell").about(place);
        let file =
            ParquetFile::open(self.open_file(&Location::parse(&place.uri)?, None)?).about(place)?;
        let mut row = 0;
        let group = file.metadata.metadata().row_groups().iter().position(|group| {
            let holds = place.offset < row + group.num_rows() as u64;
            row += if holds { 0 } else { group.num_rows() as u64 };
            holds
        });
        let mut found = None;
        for batch in file.read_groups(vec![group.ok_or_else(gone)?], &|path| {
            path.first() == place.member.as_ref()
        })? {
            let batch = batch.about(place)?;
            for bytes in
                &audio_cells(batch.columns().first().ok_or_else(gone)?)?.ok_or_else(gone)?
            {
                let cell = Arc::new(self.pager.store(bytes.unwrap_or_default())?);
                self.cells.insert(
                    &Place { offset: row, size: cell.len(), ..place.clone() },
                    Arc::clone(&cell),
                );
                found = if row == place.offset { Some(cell) } else { found };
                row += 1;
            }
        }
        found.as_ref().map(whole).ok_or_else(gone)
    }
}

const READ_FAULT: &str = "cannot read the file";

/// Its errors say [`READ_FAULT`].
pub struct Tagged(Extent);

impl Read for Tagged {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        Ok(self.0.read(buffer).about(READ_FAULT)?)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => Self::new(ErrorKind::Io, cause),
            other if other.to_string().contains(READ_FAULT) => Self::new(ErrorKind::Io, other),
            other => Self::data(other),
        }
    }
}

impl Length for Extent {
    fn len(&self) -> u64 {
        self.len()
    }
}

impl ChunkReader for Extent {
    type T = BufReader<Tagged>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Tagged(self.slice(start, u64::MAX))))
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<bytes::Bytes, ParquetError> {
        match self.slice(start, len as u64).to_vec() {
            Ok(bytes) if bytes.len() == len => Ok(bytes.into()),
            Ok(_) => Err(ParquetError::EOF("the file is cut off".into())),
            Err(error) => Err(ParquetError::External(error.about(READ_FAULT).into())),
        }
    }
}
