//! The values that a function takes where it expects audio.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::reference::AudioRef;
use crate::sources::resolve::BlobGuard;
use crate::sources::resolve::arrays::{RATE_COLUMNS, as_wav};
use crate::storage::Location;

/// An argument where audio is expected.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum AudioArg {
    Reference(AudioRef),
    Path(String),
    Blob(Vec<u8>),
}

impl AudioArg {
    pub fn accepts(data_type: &DataType) -> bool {
        match data_type {
            DataType::Struct(fields) => {
                AudioRef::is_type(data_type)
                    || fields.find("bytes").or(fields.find("path")).is_some()
                    || (fields.find("array").is_some()
                        && RATE_COLUMNS.iter().any(|name| fields.find(name).is_some()))
            }
            DataType::Dictionary(_, values) => Self::accepts(values),
            other => other.is_null() || other.is_string() || other.is_binary(),
        }
    }

    pub fn from_array(array: &dyn Array) -> Result<Vec<Option<Self>>> {
        match array.data_type() {
            DataType::Dictionary(_, values) => Self::from_array(&cast(array, values)?),
            data_type if AudioRef::is_type(data_type) => Ok(AudioRef::from_array(array)?
                .into_iter()
                .map(|audio| audio.map(Self::Reference))
                .collect()),
            // Hugging Face's `{bytes, path}`: the path is only used where there are no bytes.
            DataType::Struct(_) => {
                let part = |name| {
                    array
                        .as_struct()
                        .column_by_name(name)
                        .map_or(Ok(vec![None; array.len()]), |part| Self::from_array(part))
                };
                // Its `{array, sampling_rate}` stands for a file too.
                let parts = array.as_struct();
                let rates = RATE_COLUMNS.iter().find_map(|name| parts.column_by_name(name));
                let files = match parts.column_by_name("array").zip(rates) {
                    Some((samples, rates)) => Self::from_array(&as_wav(samples, rates)?)?,
                    None => part("bytes")?,
                };
                let rows = files.into_iter().zip(part("path")?).enumerate();
                Ok(rows
                    .map(|(row, (bytes, path))| bytes.or(path).filter(|_| array.is_valid(row)))
                    .collect())
            }
            data_type if data_type.is_binary() => Ok(cast(array, &DataType::LargeBinary)?
                .as_binary::<i64>()
                .iter()
                .map(|bytes| Some(Self::Blob(bytes?.into())))
                .collect()),
            _ => Ok(cast(array, &DataType::Utf8)?
                .as_string::<i32>()
                .iter()
                .map(|path| Some(Self::Path(path?.into())))
                .collect()),
        }
    }

    /// Like [`Self::resolve`], but bytes are only kept for as long as the guard is held.
    pub fn borrow(self, resolver: &Resolver) -> Result<(AudioRef, Option<BlobGuard>)> {
        match self {
            Self::Blob(bytes) => {
                resolver.lend_blob(&bytes).map(|(audio, guard)| (audio, Some(guard)))
            }
            other => Ok((other.resolve(resolver)?, None)),
        }
    }

    /// The reference that this means. For a path, that reads the file's size and time.
    pub fn resolve(self, resolver: &Resolver) -> Result<AudioRef> {
        match self {
            Self::Reference(audio) => Ok(audio),
            Self::Blob(bytes) => resolver.refer_to_blob(&bytes),
            Self::Path(path) => {
                resolver.check_path(&path)?;
                let location = Location::parse(&path).map_err(Error::data)?;
                resolver.refer_to_file(&location.canonical_if_there()?, None)
            }
        }
    }
}
