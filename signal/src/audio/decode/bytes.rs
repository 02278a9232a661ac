//! Reading the bytes of an audio file.

use std::io::{self, Read, Seek};

/// The bytes of one audio file.
pub trait Encoded: Read + Seek + Send + Sync + 'static {}

impl<T: Read + Seek + Send + Sync + 'static> Encoded for T {}

/// Up to `len` bytes from `position`; fewer only at the end of the file.
pub fn read_at(bytes: &mut impl Encoded, position: u64, len: u64) -> io::Result<Vec<u8>> {
    bytes.seek(io::SeekFrom::Start(position))?;
    let mut found = Vec::with_capacity(len.min(1 << 16) as usize);
    bytes.take(len).read_to_end(&mut found)?;
    Ok(found)
}
