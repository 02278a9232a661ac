//! A field of a recording before it is read.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::fields::{best_name, standard_value};
use super::part::Part;
use super::side_file;
use super::value::Value;
use crate::error::{About, Error, Result};
use crate::sources::reference::AudioRef;
use crate::sources::resolve::Resolver;
use crate::sources::subtitles::spoken_text;
use crate::sources::text_file::decode_text;
use crate::storage::{Meta, TreePath};

/// A field, before it is read. Nothing is read that a query does not use.
#[derive(Clone)]
pub enum Cell {
    Null,
    /// A value that needs no reading.
    Ready(Value),
    /// A part of an audio file. `meta` is known if a listing or a search has found the file.
    Audio {
        path: TreePath,
        meta: Option<Meta>,
        part: Part,
    },
    /// A part of the recording at `offset` of a Kaldi archive.
    InArk {
        path: TreePath,
        offset: u64,
        part: Part,
    },
    /// Audio by the path that a manifest gives, until the folder that the path starts at is known.
    Path(String, Part),
    /// A side file. The end of `name`, which is in lower case, gives the type of its value.
    Side {
        path: TreePath,
        meta: Meta,
        name: Arc<str>,
    },
    /// A piece of the text of another field.
    Within(Box<Cell>, Pick),
    /// What is said in a side file of subtitles.
    Subtitles(Box<Cell>),
    /// A field that gives this error when it is read.
    Broken(Error),
}

/// Which piece of a text is meant.
#[derive(Clone, Copy)]
pub enum Pick {
    /// The field of a JSON object that has the best of these names.
    Json(&'static [&'static str]),
    /// What follows the first and the last sample's numbers, with which TIMIT starts a transcript.
    AfterTimes,
}

impl Pick {
    fn apply(self, text: &str) -> Option<String> {
        match self {
            Self::Json(called) => {
                let object: Map<String, Json> = serde_json::from_str(text).ok()?;
                let name = best_name(called, object.keys().map(String::as_str))?;
                match &object[name] {
                    Json::String(text) => Some(standard_value(name, text.clone())),
                    Json::Number(number) => Some(number.to_string()),
                    _ => None,
                }
            }
            Self::AfterTimes => match text.splitn(3, ' ').collect::<Vec<_>>()[..] {
                [first, last, rest] if first.parse::<u64>().and(last.parse::<u64>()).is_ok() => {
                    Some(rest.into())
                }
                _ => Some(text.into()),
            },
        }
    }
}

impl Cell {
    /// The value of the field, or `None` for NULL.
    pub fn read(&self, resolver: &Resolver) -> Result<Option<Value>> {
        let audio = |whole: AudioRef, part: &Part| {
            Ok(Some(Value::Audio(AudioRef { stretch: part.of(&whole.source, resolver)?, ..whole })))
        };
        match self {
            Self::Null => Ok(None),
            Self::Ready(value) => Ok(Some(value.clone())),
            Self::Broken(error) => Err(error.clone()),
            Self::Path(path, _) => Err(Error::internal(format!("{path} was never looked for"))),
            Self::Audio { path, meta, part } => audio(resolver.refer_to(path, *meta)?, part),
            Self::InArk { path, offset, part } => {
                audio(resolver.refer_to_ark(path, *offset)?, part)
            }
            Self::Within(cell, pick) => Ok(cell
                .read(resolver)?
                .and_then(|value| pick.apply(&value.to_text()))
                .map(Value::Text)),
            Self::Subtitles(file) => {
                let (Some(Value::Bytes(bytes)), Some(path)) = (file.read(resolver)?, file.file())
                else {
                    return Ok(None);
                };
                decode_text(bytes)
                    .and_then(spoken_text)
                    .map(|text| Some(Value::Text(text)))
                    .about(path)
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
            Self::Audio { path, .. } | Self::InArk { path, .. } | Self::Side { path, .. } => {
                Some(path)
            }
            Self::Within(cell, _) | Self::Subtitles(cell) => cell.file(),
            _ => None,
        }
    }
}
