//! Audio files that are cells of a Parquet column.

use std::sync::Arc;

use arrow::array::{Array, AsArray, LargeBinaryArray};
use arrow::datatypes::DataType;

use super::parquet::ParquetFile;
use crate::budget::Budget;
use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::reference::Place;
use crate::storage::extent::Extent;
use crate::storage::pages::{Pager, Pages};
use crate::storage::{Cache, FileReader};

/// The encoded files in a column of bytes, or of Hugging Face's `{bytes, path}`.
pub fn audio_cells(column: &dyn Array) -> Result<Option<LargeBinaryArray>> {
    let bytes = match column.as_struct_opt() {
        Some(parts) => parts.column_by_name("bytes").map(AsRef::as_ref),
        None => Some(column),
    };
    let cast = |bytes| arrow::compute::cast(bytes, &DataType::LargeBinary).map_err(Error::data);
    bytes.map(|bytes| Ok(cast(bytes)?.as_binary().clone())).transpose()
}

/// The cells that have been read lately.
pub struct CellCache {
    pager: Arc<Pager>,
    cells: Cache<Place, Arc<Pages>>,
}

impl CellCache {
    pub fn new(pager: Arc<Pager>, capacity: u64) -> Self {
        Self { pager, cells: Cache::new(capacity, |cell| cell.weight()) }
    }

    /// Caches `bytes` as the cell at `place`, and gives the cached copy.
    pub fn insert(&self, place: &Place, bytes: &[u8]) -> Result<Extent> {
        let cell = self.pager.store(bytes)?;
        self.cells.insert(place, Arc::clone(&cell));
        Ok(cell.extent())
    }

    /// The bytes of the cell at `place`. A cell cannot be read alone, so the rest of its row group
    /// is cached with it.
    pub fn open(&self, place: &Place, files: &FileReader, budget: Budget) -> Result<Extent> {
        if let Some(cell) = self.cells.get(place) {
            return Ok(cell.extent());
        }
        let gone =
            || Error::new(ErrorKind::Missing, "the file no longer has this cell").about(place);
        let file = ParquetFile::open(files.open(&place.file()?, None)?, budget).about(place)?;
        let (group, mut row) = file.group_of(place.offset).ok_or_else(gone)?;
        let batches = file.read_groups(vec![group], |path| path.first() == place.member.as_ref());
        let mut found = None;
        for batch in batches.about(place)? {
            let batch = batch.about(place)?;
            let cells = audio_cells(batch.columns().first().ok_or_else(gone)?)?.ok_or_else(gone)?;
            for bytes in cells.iter().map(Option::unwrap_or_default) {
                let cell = self.insert(
                    &Place { offset: row, size: bytes.len() as u64, ..place.clone() },
                    bytes,
                )?;
                found = if row == place.offset { Some(cell) } else { found };
                row += 1;
            }
        }
        found.ok_or_else(gone)
    }
}
