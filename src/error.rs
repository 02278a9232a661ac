//! The one error type. Its kind decides what a query or a job does about it.

use std::fmt::Display;
use std::io;

/// The result of anything in earrow that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong: bad SQL, an unknown option, a pattern that matches nothing.
    Invalid,
    /// One recording or file is corrupt or unsupported. Trying again gives the same answer.
    Data,
    /// A file is no longer where, or what, it was.
    Missing,
    /// A disk, a store or the network failed. Trying again may work.
    Io,
    /// A model or ONNX Runtime could not be fetched, built or run.
    Model,
    /// A model needs more memory than its device has free.
    OutOfMemory,
    /// The work was stopped before it was done.
    Interrupted,
    /// A bug in earrow.
    Internal,
}

/// A failure, with a message that names the thing, the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    is_denied: bool,
}

impl Error {
    /// Whose fault this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = crate::secrets::redact(&message.to_string()).into();
        Self { kind, message, is_denied: false }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn model(message: impl Display) -> Self {
        Self::new(ErrorKind::Model, message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format_args!("internal error: {message}"))
    }

    /// An I/O error in which a file system or a store refuses access.
    pub(crate) fn denied(message: impl Display) -> Self {
        Self { is_denied: true, ..Self::new(ErrorKind::Io, message) }
    }

    /// Whether a file system or a store refused access.
    pub(crate) fn is_denied(&self) -> bool {
        self.is_denied
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Whether one file cannot be read, and everything else may be fine.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self.kind, ErrorKind::Data | ErrorKind::Missing)
    }

    /// This error with another kind, and the same message.
    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Puts the name of the thing that failed in front.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        let message = format_args!("{subject}: {}", self.message);
        Self { is_denied: self.is_denied, ..Self::new(self.kind, message) }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // An `Error` keeps its kind on the way through a `Read` implementation.
        if let Some(inner) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return inner.clone();
        }
        match error.kind() {
            io::ErrorKind::NotFound => Self::new(ErrorKind::Missing, "no such file or folder"),
            io::ErrorKind::PermissionDenied => Self::denied(error),
            _ => Self::new(ErrorKind::Io, error),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Names the subject of a failed operation.
pub(crate) trait About<T> {
    fn about(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> About<T> for Result<T, E> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| error.into().about(subject))
    }
}

/// The error at the end of the chain of sources that starts with `error`.
pub(crate) fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}

/// Runs `work`, and gives the message of its panic if it has one.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("panic").to_owned()
    })
}
