//! Audio files that are cells of a Parquet column.

use std::sync::Arc;

use arrow::array::{Array, AsArray, LargeBinaryArray};
use arrow::datatypes::DataType;

use super::{ParquetFile, Resolver, refer, whole};
use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::reference::{AudioRef, Place};
use crate::storage::Location;
use crate::storage::extent::Extent;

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
        let bytes = self.open_file(&Location::parse(&place.uri)?, None)?;
        let file = ParquetFile::open(bytes, self.budget).about(place)?;
        let (group, mut row) = file.group_of(place.offset).ok_or_else(gone)?;
        let mut found = None;
        for batch in file
            .read_groups(vec![group], |path| path.first() == place.member.as_ref())
            .about(place)?
        {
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
