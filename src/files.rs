//! Local files that are whole: writing them so, and telling whether they still are.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use itertools::Itertools;
use sha2::Digest;
use tempfile::NamedTempFile;

/// Writes the file at `path`, in place of any other. It appears whole or not at all.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A device or a pipe, such as /dev/stdout, must stay what it is.
    if path.exists() && !path.is_file() {
        return fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    draft(folder, ".tmp", bytes)?.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// A synced file of `bytes` in `folder`, whose name starts with `prefix`. It goes unless it is persisted.
pub fn draft(folder: &Path, prefix: &str, bytes: &[u8]) -> io::Result<NamedTempFile> {
    // Opened by hand, it gets the usual permissions; a temporary file's would shut other users out.
    let mut draft =
        tempfile::Builder::new().prefix(prefix).make_in(folder, |path| File::create_new(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// The length and CRC-32 of all that `source` has.
pub fn checksum(source: impl Read) -> io::Result<(u64, u32)> {
    let mut sink = flate2::CrcWriter::new(io::sink());
    let len = io::copy(&mut BufReader::with_capacity(1 << 16, source), &mut sink)?;
    Ok((len, sink.crc().sum()))
}

/// The hash, in hexadecimal, of `header` and then the file at `path`.
pub fn hash<D: Digest>(header: &str, path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut hasher = D::new_with_prefix(header);
    while let len @ 1.. = file.fill_buf()?.len() {
        hasher.update(file.buffer());
        file.consume(len);
    }
    Ok(format!("{:02x}", hasher.finalize().iter().format("")))
}
