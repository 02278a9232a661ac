//! Parquet with a column of audio: Hugging Face's `{bytes, path}`, bytes, paths, or earrow's references.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;

use super::manifest::note_audio_of;
use super::paths::Paths;
use super::samples::has_suffix;
use super::table::PATH_COLUMNS;
use super::{Choice, Entries, Layout, Shard, stamp_of, unique_keys, up_to_damage};
use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::{Columns, KEY, column_name};
use crate::sources::pattern::Listing;
use crate::sources::record::{AUDIO, Cell, Entry, Value, Wanted};
use crate::sources::reference::{AudioRef, Kind, Place, Stretch};
use crate::sources::resolve::{ParquetFile, audio_cells};
use crate::storage::{File, Location};

pub struct Parquet;

impl Layout for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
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
            Ok(ParquetShard {
                name,
                must_have_audio,
                file: File { name: location.name(), location, ..file },
            })
        };
        let shards = claimed.map(shard).collect::<Result<Vec<_>>>()?;
        for shard in &shards {
            note_audio_of(listing, || shard.named_files(resolver))?;
        }
        Ok(shards.into_iter().map(|shard| Arc::new(shard) as _).collect())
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
        refer_to_cell: impl Fn(Place, &[u8]) -> Result<AudioRef>,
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

        let (uri, finder): (Arc<str>, _) = (location.uri().into(), Paths::new(location, None));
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
                    Some(Cell::Ready(Value::Audio(refer_to_cell(place, bytes)?)))
                }
                _ => path.map(|path| Cell::Path(path, Stretch::default())),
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
        let file = ParquetFile::open(resolver.open_file(location, Some(*meta))?, resolver.budget())
            .about(location)?;
        match Roles::new(file.schema(), &[KEY, "id"]) {
            roles if roles.audio.is_some() => Ok(Some((file, roles))),
            _ if self.must_have_audio => {
                Err(Error::invalid(format!("{location} has no column of audio or of paths to it")))
            }
            _ => Ok(None),
        }
    }

    /// Entries for the files that its paths name. Audio in cells is not read.
    fn named_files(&self, resolver: &Resolver) -> Result<Entries> {
        let Some((file, roles)) = self.open(resolver)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let is_path = |path: &[String]| {
            let is_text = |field: &Field| field.data_type().is_string();
            path.first() == roles.audio.as_ref()
                && path
                    .get(1)
                    .map_or(file.schema().field_with_name(&path[0]).is_ok_and(is_text), |part| {
                        part == "path"
                    })
        };
        let (batches, location) = (file.read(is_path)?, self.file.location.clone());
        let wanted = Wanted { columns: [AUDIO.into()].into(), all_but: None };
        let no_cells = |_, _: &[u8]| Err(Error::internal("a cell was read"));
        let entries =
            batches.map(move |batch| roles.entries(&batch?, 0, &location, &wanted, no_cells));
        Ok(Paths::new(&self.file.location, None).resolve(Box::new(entries.flatten_ok())))
    }

    fn rows(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let Some((file, roles)) = self.open(resolver)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let (location, wanted, resolver, mut next_row) =
            (self.file.location.clone(), wanted.clone(), Arc::clone(resolver), 0);
        let batches = file.read(|path| roles.needs(path, &wanted)).about(&location)?;
        let entries = batches.map(move |batch| {
            let (batch, first_row) = (batch.about(&location)?, next_row);
            next_row += batch.num_rows() as u64;
            roles.entries(&batch, first_row, &location, &wanted, |place, bytes| {
                resolver.refer_to_cell(place, bytes)
            })
        });
        Ok(Paths::new(&self.file.location, None).resolve(Box::new(entries.flatten_ok())))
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

    fn held_bytes(&self, resolver: &Resolver) -> u64 {
        self.open(resolver).ok().flatten().map_or(0, |(file, _)| file.largest_chunk())
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        match self.open(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(None),
            opened => Ok(opened?.map(|(file, roles)| roles.columns(file.schema()))),
        }
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        Ok(unique_keys(up_to_damage(self.rows(resolver, wanted))))
    }
}
