//! Entries from the rows of an Arrow table, such as a Parquet file or the output of a job.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use itertools::Itertools;

use super::manifest::{AudioPaths, PATH_COLUMNS, Search};
use crate::error::{Error, Result};
use crate::sources::columns::Columns;
use crate::sources::record::{
    AUDIO, Cell, Entry, KEY, Part, STANDARD_FIELDS, Value, Wanted, best_name, column_name,
    standard_value,
};
use crate::sources::reference::{AudioRef, Kind, Place, TableFormat};
use crate::sources::resolve::arrays::{RATE_COLUMNS, is_samples};
use crate::sources::resolve::{Resolver, audio_in};
use crate::storage::TreePath;

/// What a column of plain arrays of samples may be called.
const ARRAY_COLUMNS: [&str; 8] =
    [AUDIO, "array", "audio_array", "samples", "speech", "waveform", "wav", "signal"];

/// Which columns of an Arrow table are its audio and its key.
#[derive(Clone)]
pub struct ColumnRoles {
    /// The column of audio, or of paths to it.
    pub audio: Option<String>,
    key: Option<String>,
    /// Each standard field that the table has only under another name, with that name.
    aliases: Vec<(&'static str, String)>,
    format: TableFormat,
}

impl ColumnRoles {
    /// Finds the roles in `schema`. The key is the first of the columns `keys` that is there.
    pub fn new(schema: &Schema, keys: &[&str], format: TableFormat) -> Self {
        let has_rate =
            |fields: &Fields| RATE_COLUMNS.iter().any(|name| fields.find(name).is_some());
        let is_audio = |field: &Field| match field.data_type() {
            DataType::Struct(parts) => {
                AudioRef::is_type(field.data_type())
                    || (parts.find("bytes").is_some() && parts.find("path").is_some())
                    || (parts.find("array").is_some_and(|(_, array)| is_samples(array.data_type()))
                        && has_rate(parts))
            }
            other => other.is_binary() && PATH_COLUMNS.contains(&field.name().as_str()),
        };
        let named = |name: &&str| schema.field_with_name(name).ok();
        let audio = (named(&AUDIO).filter(|field| is_audio(field)))
            .or_else(|| schema.fields().iter().map(AsRef::as_ref).find(|field| is_audio(field)))
            // Beside samples, a path only says where they once came from.
            .or_else(|| {
                let mut arrays = ARRAY_COLUMNS.iter().filter_map(named);
                arrays.find(|field| is_samples(field.data_type()) && has_rate(schema.fields()))
            })
            .or_else(|| {
                let any_case = |name: &&str| {
                    schema.fields().iter().find(|field| field.name().eq_ignore_ascii_case(name))
                };
                PATH_COLUMNS
                    .iter()
                    .filter_map(any_case)
                    .map(AsRef::as_ref)
                    .find(|field| field.data_type().is_string())
            });
        let key = keys
            .iter()
            .filter_map(named)
            .find(|field| field.data_type().is_string() || field.data_type().is_integer());
        Self {
            audio: audio.map(|field| field.name().clone()),
            key: key.map(|field| field.name().clone()),
            aliases: Vec::new(),
            format,
        }
    }

    /// These roles, with the standard fields that `schema` has only under other names.
    pub fn with_standard_fields(self, schema: &Schema) -> Self {
        let is_plain = |data_type: &DataType| {
            data_type.is_string()
                || data_type.is_integer()
                || matches!(data_type, DataType::Dictionary(..))
        };
        let names = schema
            .fields()
            .iter()
            .filter(|field| is_plain(field.data_type()))
            .map(|field| field.name().as_str());
        let lacking =
            STANDARD_FIELDS.into_iter().filter(|(name, _)| schema.index_of(name).is_err());
        let aliases = lacking
            .filter_map(|(name, called)| Some((name, best_name(called, names.clone())?.into())));
        Self { aliases: aliases.collect(), ..self }
    }

    /// The name of `field` as a side field, or `None` if it serves only as the key or the audio.
    fn side_name(&self, field: &Field) -> Option<Arc<str>> {
        let is = |role: &Option<String>| role.as_ref() == Some(field.name());
        let is_taken = (is(&self.audio) && !field.data_type().is_string())
            || (is(&self.key) && field.name() == KEY);
        (!is_taken).then(|| column_name(field.name()))
    }

    /// The side fields of a table with this `schema`.
    pub fn columns(&self, schema: &Schema) -> Columns {
        let mut columns = Columns::default();
        for (name, field) in
            schema.fields().iter().filter_map(|field| Some((self.side_name(field)?, field)))
        {
            columns.add(
                &name,
                if field.data_type().is_string() {
                    DataType::Utf8
                } else {
                    field.data_type().clone()
                },
            );
        }
        self.aliases.iter().for_each(|(name, _)| columns.add(&(*name).into(), DataType::Utf8));
        columns
    }

    /// Whether the leaf column at `path` must be read. A file's name is wanted for the key, and its
    /// bytes are not.
    pub fn needs(&self, path: &[String], schema: &Schema, wanted: &Wanted) -> bool {
        let is = |role: &Option<String>| role.as_ref() == path.first();
        match path {
            _ if self.is_path(path, schema) => true,
            [_, _, ..] if is(&self.audio) => wanted.has(AUDIO),
            [name, ..] => {
                is(&self.key)
                    || (is(&self.audio) && (wanted.has(AUDIO) || name != AUDIO))
                    || wanted.has(&column_name(name))
                    || (wanted.has(AUDIO) && RATE_COLUMNS.contains(&name.as_str()))
                    || self
                        .aliases
                        .iter()
                        .any(|(standard, own)| own == name && wanted.has(standard))
            }
            [] => false,
        }
    }

    /// Whether the `leaf` column of a table with this `schema` holds the paths of the audio.
    pub fn is_path(&self, leaf: &[String], schema: &Schema) -> bool {
        match leaf {
            _ if leaf.first() != self.audio.as_ref() => false,
            [name] => schema.field_with_name(name).is_ok_and(|field| field.data_type().is_string()),
            _ => leaf.get(1).is_some_and(|part| part == "path"),
        }
    }

    /// The entries of `batch`, whose first row is `first_row` of `file`.
    pub fn entries(
        &self,
        batch: &RecordBatch,
        first_row: u64,
        file: &TreePath,
        wanted: &Wanted,
        resolver: &Resolver,
    ) -> Result<Vec<Entry>> {
        let column = |role: &Option<String>| batch.column_by_name(role.as_deref()?);
        let audio = column(&self.audio);
        let path_column = audio.and_then(|audio| {
            audio.as_struct_opt().map_or(Some(audio), |parts| parts.column_by_name("path"))
        });
        let (keys, paths) = (
            texts(column(&self.key))?,
            texts(path_column.filter(|paths| paths.data_type().is_string()))?,
        );
        let audio = audio.filter(|_| wanted.has(AUDIO));
        let references = audio
            .filter(|audio| AudioRef::is_type(audio.data_type()))
            .map(|audio| AudioRef::from_array(audio))
            .transpose()?;
        let holds_files = audio.is_some_and(|audio| !audio.data_type().is_string());
        let cells = self
            .audio
            .as_ref()
            .filter(|_| holds_files)
            .map(|name| audio_in(batch, name))
            .transpose()?
            .flatten();
        let aliases = self.aliases.iter().filter(|(standard, _)| wanted.has(standard));
        let aliases =
            aliases.map(|(standard, own)| Ok((*standard, own, texts(batch.column_by_name(own))?)));
        let aliases: Vec<_> = aliases.collect::<Result<_>>()?;
        let fields = batch.schema_ref().fields().iter().zip(batch.columns());
        let sides = fields
            .filter_map(|(field, column)| {
                Some((self.side_name(field).filter(|name| wanted.has(name))?, column))
            })
            .collect_vec();

        let (uri, finder): (Arc<str>, _) =
            (file.uri().into(), AudioPaths::new(file, Search::default()));
        let entry = |row: usize| {
            let number = first_row + row as u64;
            let text = |texts: &Option<StringArray>| {
                texts
                    .as_ref()
                    .filter(|texts| texts.is_valid(row))
                    .map(|texts| texts.value(row).to_owned())
            };
            let (key, path) = (
                text(&keys).filter(|key| !key.is_empty()),
                text(&paths).filter(|path| !path.is_empty()),
            );
            let key = key
                .or_else(|| Some(finder.key(path.as_ref()?)))
                .unwrap_or_else(|| format!("{number:08}"));
            let cell = match (&references, cells.as_ref().filter(|cells| cells.is_valid(row))) {
                _ if audio.is_none_or(|audio| audio.is_null(row)) => None,
                (Some(references), _) => {
                    references[row].clone().map(|audio| Cell::Ready(Value::Audio(audio)))
                }
                (_, Some(cells)) => {
                    let bytes = cells.value(row);
                    let place = Place {
                        uri: Arc::clone(&uri),
                        kind: Kind::Cell(self.format),
                        member: self.audio.clone(),
                        offset: number,
                        size: bytes.len() as u64,
                    };
                    Some(Cell::Ready(Value::Audio(resolver.refer_to_cell(place, bytes)?)))
                }
                _ => path.map(|path| Cell::Path(path, Part::WHOLE)),
            };
            let sides = sides.iter().filter(|(_, column)| column.is_valid(row));
            let sides = sides.map(|(name, column)| {
                let value = Value::Arrow(column.slice(row, 1));
                let is_path = column.data_type().is_string()
                    && self.audio.as_deref().map(column_name).as_ref() == Some(name);
                let value =
                    if is_path { Value::Text(value.to_text()).without_secrets() } else { value };
                (Arc::clone(name), Cell::Ready(value))
            });
            let aliases = aliases.iter().filter_map(|(standard, own, texts)| {
                Some((
                    (*standard).into(),
                    Cell::Ready(Value::Text(standard_value(own, text(texts)?))),
                ))
            });
            Ok(Entry {
                key,
                cells: cell
                    .map(|cell| (AUDIO.into(), cell))
                    .into_iter()
                    .chain(sides)
                    .chain(aliases)
                    .collect(),
                ..Entry::default()
            })
        };
        (0..batch.num_rows()).map(entry).collect()
    }
}

fn texts(column: Option<&ArrayRef>) -> Result<Option<StringArray>> {
    column
        .map(|column| Ok(cast(column, &DataType::Utf8).map_err(Error::data)?.as_string().clone()))
        .transpose()
}
