//! Reading a Parquet file that may be damaged, or have pages that do not fit in memory.

use std::io::{self, BufRead, BufReader, Read};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use indicatif::HumanBytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use crate::budget::Budget;
use crate::error::{About, Error, ErrorKind, Result, catch_panic};
use crate::storage::extent::Extent;

/// About this many bytes of a file are decoded at a time, however large its cells are.
const BATCH_BYTES: usize = 16 << 20;
/// Marks a fault of the disk or store, because the Arrow reader keeps only the text of an error.
const READ_FAULT: &str = "cannot read the file";

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct ParquetFile {
    bytes: Extent,
    metadata: ArrowReaderMetadata,
    budget: Budget,
}

impl ParquetFile {
    pub fn open(bytes: Extent, budget: Budget) -> Result<Self> {
        let footer = Chunks { bytes: bytes.clone(), limits: None };
        let metadata = guarded(|| ArrowReaderMetadata::load(&footer, Default::default()))?;
        Ok(Self { bytes, metadata, budget })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// The size of its largest column chunk, which no page can exceed.
    pub fn largest_chunk(&self) -> u64 {
        let chunks = self.groups().iter().flat_map(RowGroupMetaData::columns);
        chunks.map(|chunk| chunk.uncompressed_size().max(0) as u64).max().unwrap_or(0)
    }

    /// The row group that has `row`, and that group's first row.
    pub fn group_of(&self, row: u64) -> Option<(usize, u64)> {
        let mut end = 0_u64;
        self.groups().iter().enumerate().find_map(|(number, group)| {
            let start = end;
            end = start.saturating_add(group.num_rows() as u64);
            (row < end).then_some((number, start))
        })
    }

    /// All rows, with the leaf columns whose paths `wanted` accepts.
    pub fn read(&self, wanted: impl Fn(&[String]) -> bool) -> Result<Batches> {
        self.read_groups((0..self.groups().len()).collect(), wanted)
    }

    pub fn read_groups(
        &self,
        groups: Vec<usize>,
        wanted: impl Fn(&[String]) -> bool,
    ) -> Result<Batches> {
        let schema = self.metadata.parquet_schema();
        let leaves: Vec<usize> = (0..schema.num_columns())
            .filter(|&leaf| wanted(schema.column(leaf).path().parts()))
            .collect();
        // A dictionary's values take more once each row has its own copy.
        let decoded = |chunk: &ColumnChunkMetaData| {
            chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
                as f64
        };
        let row_bytes = self.groups().iter().map(|group| {
            let chunks = leaves.iter().filter_map(|&leaf| group.columns().get(leaf));
            (chunks.map(decoded).sum::<f64>() / group.num_rows().max(1) as f64) as usize
        });
        let batch_bytes = BATCH_BYTES.min(self.budget.buffer());
        let batch_size = (batch_bytes / row_bytes.max().unwrap_or(1).max(1)).clamp(1, 1024);
        let limits =
            PageLimits { declared: self.largest_chunk(), memory: self.budget.page() as u64 };
        let chunks = Chunks { bytes: self.bytes.clone(), limits: Some(limits) };
        let mut reader = Some(guarded(|| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.metadata.clone())
                .with_projection(ProjectionMask::leaves(schema, leaves))
                .with_row_groups(groups)
                .with_batch_size(batch_size)
                .build()
        })?);
        Ok(Box::new(std::iter::from_fn(move || {
            let open = reader.as_mut()?;
            guarded(|| open.next().transpose()).inspect_err(|_| reader = None).transpose()
        })))
    }
}

/// Any error or panic of the Parquet reader is the file's fault, unless its bytes could not be had.
fn guarded<T, E: ToString>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let result =
        catch_panic(read).map_err(|panic| Error::data(format!("damaged Parquet ({panic})")))?;
    result.map_err(|error| match error.to_string() {
        text if text.contains(READ_FAULT) => Error::new(ErrorKind::Io, text),
        text => Error::data(text),
    })
}

/// The reader allocates whatever a page's header asks for, so headers are checked first.
#[derive(Clone, Copy)]
struct PageLimits {
    /// By the file's footer.
    declared: u64,
    memory: u64,
}

impl PageLimits {
    /// In Thrift's compact protocol, `header` starts with 32-bit fields: the page's type, its size,
    /// its compressed size and perhaps a checksum. Then a struct opens with the number of values.
    fn check(self, header: &[u8]) -> Result<()> {
        const NEXT_I32: u8 = 0x15;
        const DICTIONARY_PAGE: u64 = 2;
        let integer = |bytes: &mut &[u8]| {
            *bytes = bytes.strip_prefix(&[NEXT_I32])?;
            prost::encoding::decode_varint(bytes).ok().map(|zigzag| zigzag >> 1)
        };
        let mut rest = header;
        let fields: Vec<u64> = std::iter::from_fn(|| integer(&mut rest)).collect();
        let [kind, size, ..] = fields[..] else { return Ok(()) };
        let values = integer(&mut rest.get(1..).unwrap_or_default()).unwrap_or(0);
        if size > self.declared || (kind == DICTIONARY_PAGE && values > size) {
            return Err(Error::data("a page's header is damaged"));
        }
        if size > self.memory {
            let [size, limit] = [size, self.memory].map(HumanBytes);
            return Err(Error::data(format!(
                "a page takes {size}, over the limit of {limit}; write smaller row groups, or raise --memory and pass --retry-failed"
            )));
        }
        Ok(())
    }
}

struct Chunks {
    bytes: Extent,
    /// `None` while the footer is read.
    limits: Option<PageLimits>,
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.bytes.len()
    }
}

impl ChunkReader for Chunks {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header, ParquetError> {
        Ok(Header {
            bytes: BufReader::new(self.bytes.slice(start, u64::MAX)),
            unchecked: self.limits,
        })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<bytes::Bytes, ParquetError> {
        match self.bytes.slice(start, len as u64).to_vec() {
            Ok(bytes) if bytes.len() == len => Ok(bytes.into()),
            Ok(_) => Err(ParquetError::EOF("the file is cut off".into())),
            Err(error) => Err(ParquetError::External(error.about(READ_FAULT).into())),
        }
    }
}

/// The bytes of a page's header. The reader also opens one where there is none, and reads nothing.
struct Header {
    bytes: BufReader<Extent>,
    unchecked: Option<PageLimits>,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.bytes.fill_buf().about(READ_FAULT)?;
        self.unchecked.take().map_or(Ok(()), |limits| limits.check(start))?;
        self.bytes.read(buffer)
    }
}
