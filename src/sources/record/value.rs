//! The value of one field of a recording.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::sources::reference::AudioRef;
use crate::storage::{is_url, keyring};

/// The value of one field.
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Int(i64),
    Float(f64),
    Bool(bool),
    Bytes(Vec<u8>),
    Audio(AudioRef),
    /// An array of one row.
    Arrow(ArrayRef),
}

impl Value {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Text(_) => DataType::Utf8,
            Self::Int(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Bool(_) => DataType::Boolean,
            Self::Bytes(_) => DataType::Binary,
            Self::Audio(_) => AudioRef::data_type(),
            Self::Arrow(array) => array.data_type().clone(),
        }
    }

    /// Takes the credentials out of a text that is a URL. The keyring keeps them for fetching it.
    pub fn without_secrets(self) -> Self {
        match self {
            Self::Text(text) if is_url(&text) => Self::Text(keyring::remember(&text)),
            other => other,
        }
    }

    /// The value as text, with bytes in Base64.
    pub fn to_text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Bool(flag) => flag.to_string(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Self::Audio(audio) => audio.source.place.to_string(),
            Self::Arrow(array) => {
                arrow::util::display::array_value_to_string(array, 0).unwrap_or_default()
            }
        }
    }
}
