//! A field of a recording before it is read.

use std::sync::Arc;

use super::side_file;
use super::value::Value;
use crate::error::{About, Error, Result};
use crate::sources::reference::{AudioRef, Stretch};
use crate::sources::resolve::Resolver;
use crate::storage::{Meta, TreePath};

/// A field, before it is read. Nothing is read that a query does not use.
#[derive(Clone)]
pub enum Cell {
    Null,
    /// A value that needs no reading.
    Ready(Value),
    /// A stretch of an audio file. `meta` is known if a listing or a search has found the file.
    Audio {
        path: TreePath,
        meta: Option<Meta>,
        stretch: Stretch,
    },
    /// Audio by the path that a manifest gives, until the folder that the path starts at is known.
    Path(String, Stretch),
    /// A side file. The end of `name`, which is in lower case, gives the type of its value.
    Side {
        path: TreePath,
        meta: Meta,
        name: Arc<str>,
    },
    /// A field that gives this error when it is read.
    Broken(Error),
}

impl Cell {
    /// The value of the field, or `None` for NULL.
    pub fn read(&self, resolver: &Resolver) -> Result<Option<Value>> {
        match self {
            Self::Null => Ok(None),
            Self::Ready(value) => Ok(Some(value.clone())),
            Self::Broken(error) => Err(error.clone()),
            Self::Path(path, _) => Err(Error::internal(format!("{path} was never looked for"))),
            Self::Audio { path, meta, stretch } => {
                let whole = resolver.refer_to(path, *meta)?;
                Ok(Some(Value::Audio(AudioRef { stretch: *stretch, ..whole })))
            }
            Self::Side { path, meta, name } => {
                let bytes = resolver.files.open(path, Some(*meta))?;
                side_file::read(name, &bytes, resolver.budget().field()).map(Some).about(path)
            }
        }
    }

    /// The file that reading this field opens, if it opens one.
    pub fn file(&self) -> Option<&TreePath> {
        match self {
            Self::Audio { path, .. } | Self::Side { path, .. } => Some(path),
            _ => None,
        }
    }
}
