//! Parquet with a column of audio: Hugging Face's `{bytes, path}`, bytes, paths, or earrow's references.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;

use super::paths::Paths;
use super::samples::has_suffix;
use super::table::PATH_COLUMNS;
use super::{Choice, Entries, Layout, Shard, stamp_of, unique_keys};
use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::{Columns, KEY, column_name};
use crate::sources::pattern::Listing;
use crate::sources::record::{AUDIO, Cell, Entry, Value, Wanted};
use crate::sources::reference::{AudioRef, Kind, Place, Stretch};
use crate::sources::resolve::{ParquetFile, audio_cells};
use crate::sources::store::{File, Location};

pub struct Parquet;

impl Layout for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        _: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let is_named = |file: &File| listing.named.contains(&file.name);
        let claimed = listing.files.extract_if(.., |file| {
            has_suffix(&file.name, &[".parquet", ".parq"])
                || (how == Choice::Forced && is_named(file))
        });
        let shard = |file: File| {
            let location = file.location.clone().canonical_if_there()?;
            let (must_have_audio, name) = (is_named(&file), location.uri().into());
            Ok(Arc::new(ParquetShard {
                name,
                must_have_audio,
                file: File { name: location.name(), location, ..file },
            }) as _)
        };
        claimed.map(shard).collect()
    }
}

/// Makes entries of the rows of a table that has audio.
#[derive(Clone)]
pub struct Roles {
    audio: Option<String>,
    key: Option<String>,
}

impl Roles {
    /// The key is the first of the columns `keys` that is there.
    pub fn new(schema: &Schema, keys: &[&str]) -> Self {
        let is_audio = |field: &Field| match field.data_type() {
            DataType::Struct(parts) => {
                AudioRef::is_type(field.data_type())
                    || (parts.find("bytes").is_some() && parts.find("path").is_some())
            }
            other => other.is_binary() && PATH_COLUMNS.contains(&field.name().as_str()),
        };
        let named = |name: &&str| schema.field_with_name(name).ok();
        let audio = (named(&AUDIO).filter(|field| is_audio(field)))
            .or_else(|| schema.fields().iter().map(AsRef::as_ref).find(|field| is_audio(field)))
            .or_else(|| {
                PATH_COLUMNS.iter().filter_map(named).find(|field| field.data_type().is_string())
            });
        let key = keys
            .iter()
            .filter_map(named)
            .find(|field| field.data_type().is_string() || field.data_type().is_integer());
        Self {
            audio: audio.map(|field| field.name().clone()),
            key: key.map(|field| field.name().clone()),
        }
    }

    /// The name that `field` has beside `shard`, `key` and `audio`, unless it is one of the last two.
    fn side_name(&self, field: &Field) -> Option<Arc<str>> {
        let is = |role: &Option<String>| role.as_ref() == Some(field.name());
        let is_taken = (is(&self.audio) && !field.data_type().is_string())
            || (is(&self.key) && field.name() == KEY);
        (!is_taken).then(|| column_name(field.name()))
    }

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
        columns
    }

    /// Whether the leaf column at `path` must be read. A file's name is wanted for the key, and its bytes are not.
    fn needs(&self, path: &[String], wanted: &Wanted) -> bool {
        let is = |role: &Option<String>| role.as_ref() == path.first();
        match path {
            [_, part, ..] if is(&self.audio) => wanted.has(AUDIO) || part == "path",
            [name, ..] => {
                is(&self.key)
                    || (is(&self.audio) && (wanted.has(AUDIO) || name != AUDIO))
                    || wanted.has(&column_name(name))
            }
            [] => false,
        }
    }

    /// The entries of `batch`, whose first row is `first_row` of the file at `location`.
    pub fn entries(
        &self,
        batch: &RecordBatch,
        first_row: u64,
        location: &Location,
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
        let cells = audio
            .filter(|audio| !audio.data_type().is_string())
            .map(|audio| audio_cells(audio))
            .transpose()?
            .flatten();
        let fields = batch.schema_ref().fields().iter().zip(batch.columns());
        let sides = fields
            .filter_map(|(field, column)| {
                Some((self.side_name(field).filter(|name| wanted.has(name))?, column))
            })
            .collect_vec();

        let (uri, mut finder): (Arc<str>, _) = (location.uri().into(), Paths::new(location));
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
                        kind: Kind::Parquet,
                        member: self.audio.clone(),
                        offset: number,
                        size: bytes.len() as u64,
                    };
                    Some(Cell::Ready(Value::Audio(resolver.refer_to_cell(place, bytes)?)))
                }
                _ => path.map(|path| finder.audio(&path, Stretch::default())),
            };
            let sides = sides.iter().filter(|(_, column)| column.is_valid(row));
            let sides = sides.map(|(name, column)| {
                (Arc::clone(name), Cell::Ready(Value::Arrow(column.slice(row, 1))))
            });
            Ok(Entry {
                key,
                cells: cell.map(|cell| (AUDIO.into(), cell)).into_iter().chain(sides).collect(),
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

struct ParquetShard {
    name: Arc<str>,
    file: File,
    /// Otherwise a table without audio is just another file in a folder.
    must_have_audio: bool,
}

impl ParquetShard {
    fn open(&self, resolver: &Resolver) -> Result<Option<(ParquetFile, Roles)>> {
        let File { location, meta, .. } = &self.file;
        let file = ParquetFile::open(resolver.open_file(location, Some(*meta))?).about(location)?;
        match Roles::new(file.schema(), &[KEY, "id"]) {
            roles if roles.audio.is_some() => Ok(Some((file, roles))),
            _ if self.must_have_audio => {
                Err(Error::invalid(format!("{location} has no column of audio or of paths to it")))
            }
            _ => Ok(None),
        }
    }
}

impl Shard for ParquetShard {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.file.meta.size)
    }

    fn stamp(&self) -> Option<u64> {
        Some(stamp_of([&self.file]))
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        match self.open(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(None),
            opened => Ok(opened?.map(|(file, roles)| roles.columns(file.schema()))),
        }
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let as_damage = |error: Error| {
            if error.kind() == ErrorKind::Data { Ok(Entry::of_damage(error)) } else { Err(error) }
        };
        let (file, roles) = match self.open(resolver) {
            Ok(Some(opened)) => opened,
            other => return Ok(Box::new(other.err().map(as_damage).into_iter())),
        };
        let batches =
            file.read(|path| roles.needs(path, wanted))?.take_while_inclusive(Result::is_ok);
        let (location, wanted, resolver, mut next_row) =
            (self.file.location.clone(), wanted.clone(), Arc::clone(resolver), 0);
        let entries = batches.map(move |batch| {
            let batch = batch.about(&location)?;
            next_row += batch.num_rows() as u64;
            roles.entries(&batch, next_row - batch.num_rows() as u64, &location, &wanted, &resolver)
        });
        Ok(unique_keys(Box::new(entries.flatten_ok().map(move |entry| entry.or_else(as_damage)))))
    }
}
