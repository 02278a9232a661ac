//! Errors on their way through Ballista, which passes them on only as text. They are given their
//! types again here, and nowhere else.

use std::sync::LazyLock;

use ballista_core::error::BallistaError;
use datafusion::error::DataFusionError;
use regex::Regex;

use crate::error::{Error, ErrorKind};

/// How a scheduler of the client's version refuses the client's greeting.
pub const VERSIONS_AGREE: &str = "the versions agree";

/// Why a scheduler did not accept a plan.
pub enum Rejection {
    /// The plan was a greeting, and the scheduler has the same version.
    VersionsAgree,
    Other(String),
}

impl Rejection {
    /// Reads the scheduler's `report`.
    pub fn parse(report: &str) -> Self {
        match report.rsplit("External error: ").next().unwrap_or_default() {
            why if why.contains(VERSIONS_AGREE) => Self::VersionsAgree,
            why => Self::Other(why.into()),
        }
    }
}

/// Ballista tries a task again only if its error is rooted in an `IoError`. An error that is not
/// earrow's own may be a lost shuffle file, which Ballista must be able to recognise.
pub fn to_ballista(error: DataFusionError) -> DataFusionError {
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        Some(ours) if matches!(ours.kind(), ErrorKind::Io | ErrorKind::Missing) => {
            DataFusionError::IoError(ours.clone().into())
        }
        _ => error,
    }
}

/// The error in a scheduler's `report`, which has it in the form of `{:?}`.
pub fn from_ballista(report: &str) -> Error {
    static OURS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"Error \{ kind: (\w+), message: ("(?:[^"\\]|\\.)*")"#)
            .expect("it is a constant")
    });
    static OF_SQL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\((?:ArrowError|Execution)\((?:\w+\()?("(?:[^"\\]|\\.)*"|\w+)"#)
            .expect("it is a constant")
    });
    let unquote = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.to_owned());
    let Some(found) = OURS.captures(report) else {
        return match OF_SQL.captures(report) {
            Some(found) => Error::data(unquote(&found[1])),
            None => Error::new(ErrorKind::Io, report.trim()).about("the cluster"),
        };
    };
    use ErrorKind::{Data, Internal, Invalid, Io, Missing, Model, OutOfMemory};
    let kinds = [Invalid, Data, Missing, Io, Model, OutOfMemory].into_iter();
    let kind = { kinds }.find(|kind| format!("{kind:?}") == found[1]).unwrap_or(Internal);
    Error::new(kind, unquote(&found[2]))
}

impl From<BallistaError> for Error {
    fn from(error: BallistaError) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}
