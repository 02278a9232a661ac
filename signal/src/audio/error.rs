//! The errors of decoding and encoding.

use std::io;

use symphonia::core::errors::Error as SymphoniaError;

/// Why audio could not be decoded or encoded.
#[derive(Debug, thiserror::Error)]
pub enum AudioError {
    /// The file is damaged, or is not audio.
    #[error("{0}")]
    Corrupt(String),
    /// The file may be audio, in a format or codec that is not built in. The text completes "the file is …".
    #[error("is {0}")]
    Unsupported(String),
    /// The audio exceeds a limit of earrow or of the output format, which the text names.
    #[error("{0}")]
    OverLimit(String),
    /// The reader or the sink failed; the audio itself may be fine.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The result of decoding or encoding.
pub type Result<T> = std::result::Result<T, AudioError>;

impl From<SymphoniaError> for AudioError {
    fn from(error: SymphoniaError) -> Self {
        match error {
            SymphoniaError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Corrupt("cut off inside its header".into())
            }
            SymphoniaError::IoError(error) => Self::Io(error),
            SymphoniaError::Unsupported(what) => {
                Self::Unsupported(format!("not supported ({what})"))
            }
            SymphoniaError::LimitError(limit) => Self::OverLimit(limit.into()),
            other => Self::Corrupt(other.to_string()),
        }
    }
}
