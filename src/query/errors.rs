//! Errors on their way into and out of DataFusion.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use crate::error::{Error, ErrorKind};

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let root = error.find_root();
        // A function's own complaint about its arguments is followed by a list that adds nothing to it.
        // DataFusion joins the two into one text, so the message is cut; its kind does not depend on this.
        let message = root.message();
        let message = message
            .split(" No function matches")
            .next()
            .filter(|_| message.contains("UserDefined"))
            .unwrap_or(&message)
            .trim()
            .to_owned();
        match root {
            DataFusionError::SQL(cause, _) => Self::invalid(cause),
            DataFusionError::ArrowError(cause, _) => match **cause {
                ArrowError::IoError(..)
                | ArrowError::ExternalError(_)
                | ArrowError::MemoryError(_) => Self::new(ErrorKind::Io, message),
                // A failed cast or a division by zero: some row is to blame.
                _ => Self::data(message),
            },
            DataFusionError::Execution(_) => Self::data(message),
            DataFusionError::ResourcesExhausted(_) => {
                Self::new(ErrorKind::Io, format!("out of memory; raise --memory. {message}"))
            }
            DataFusionError::IoError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::ParquetError(_)
            | DataFusionError::External(_) => Self::new(ErrorKind::Io, message),
            DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_) => {
                Self::new(ErrorKind::Internal, message)
            }
            _ => Self::invalid(message),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}
