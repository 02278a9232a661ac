//! Unnamed temporary files, with errors that say where they are.

use std::fs::File;

use crate::error::{About, Error, ErrorKind, Result};

pub fn scratch_file() -> Result<File> {
    tempfile::tempfile()
        .map_err(|error| Error::new(ErrorKind::Io, error))
        .about(std::env::temp_dir().display())
}

pub fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Io,
        format!(
            "cannot write a temporary file in {} (TMPDIR moves it): {error}",
            std::env::temp_dir().display()
        ),
    )
}
