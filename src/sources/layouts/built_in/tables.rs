//! Parquet and Arrow files with a column of audio: Hugging Face's `{bytes, path}`, bytes, arrays of samples,
//! paths, or earrow's references.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;

use crate::error::{About, Error, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::layouts::arrow_rows::ColumnRoles;
use crate::sources::layouts::claim::{Claim, Context, Findings, Layout};
use crate::sources::layouts::manifest::{AudioPaths, Search};
use crate::sources::layouts::shard::{
    Entries, Explanation, Shard, stamp_of, unique_keys, up_to_damage,
};
use crate::sources::layouts::splits;
use crate::sources::layouts::unread::is_document;
use crate::sources::record::{KEY, SPLIT, Value, Wanted};
use crate::sources::reference::TableFormat;
use crate::sources::resolve::TableFile;
use crate::storage::names::has_suffix;
use crate::storage::{Tree, TreeFile};

pub struct Tables(pub TableFormat);

impl Layout for Tables {
    fn name(&self) -> &'static str {
        match self.0 {
            TableFormat::Parquet => "parquet",
            TableFormat::Arrow => "arrow",
        }
    }

    fn reason(&self) -> &'static str {
        "a file is named like such a table"
    }

    fn detect(&self, tree: &Tree, context: &Context) -> Result<Findings> {
        let suffixes: &[&str] = match self.0 {
            TableFormat::Parquet => &[".parquet", ".parq"],
            TableFormat::Arrow => &[".arrow", ".feather"],
        };
        let is_table = |file: &&TreeFile| match tree.is_named(file) {
            true => context.is_forced || has_suffix(&file.name, suffixes),
            // `datasets` leaves the results of `map` beside the data that they were made from.
            false => {
                has_suffix(&file.name, suffixes)
                    && (self.0 == TableFormat::Parquet || !is_document(&file.name))
            }
        };
        let claim = |listed: &TreeFile| {
            let (file, must_have_audio) = (listed.canonical()?, tree.is_named(listed));
            let split = splits::of_shard(&listed.name).filter(|_| !tree.is_named(listed));
            let shard = TableShard {
                name: file.path().uri().into(),
                file,
                format: self.0,
                split,
                must_have_audio,
            };
            Ok(Claim::new(shard, vec![tree.id(listed)]))
        };
        tree.files().filter(is_table).map(claim).collect()
    }
}

struct TableShard {
    name: Arc<str>,
    file: TreeFile,
    format: TableFormat,
    /// The split that its name gives.
    split: Option<String>,
    /// Whether a table without audio is an error. In a folder, it is just another file.
    must_have_audio: bool,
}

const NO_AUDIO: &str = "has no column of audio or of paths to it";

impl TableShard {
    fn open(&self, resolver: &Resolver) -> Result<Option<(TableFile, ColumnRoles)>> {
        let path = self.file.path();
        let bytes = resolver.files.open(&path, Some(self.file.meta))?;
        let file = TableFile::open(bytes, self.format, resolver.budget()).about(&path)?;
        match ColumnRoles::new(file.schema(), &[KEY, "id"], self.format)
            .with_standard_fields(file.schema())
        {
            roles if roles.audio.is_some() => Ok(Some((file, roles))),
            _ if self.must_have_audio => Err(Error::invalid(format!("{path} {NO_AUDIO}"))),
            _ => Ok(None),
        }
    }

    /// The split that its name gives, unless it has a column for that.
    fn split(&self, schema: &Schema) -> Option<String> {
        self.split.clone().filter(|_| {
            !schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case(SPLIT))
        })
    }

    /// The entries of all rows. Only the leaf columns that `is_read` accepts are read.
    fn rows(
        &self,
        resolver: &Arc<Resolver>,
        wanted: Wanted,
        is_read: impl Fn(&ColumnRoles, &[String], &Schema) -> bool,
    ) -> Result<Entries> {
        let Some((file, roles)) = self.open(resolver)? else {
            tracing::warn!("{} {NO_AUDIO}, and is not read", self.file.path());
            return Ok(Box::new(std::iter::empty()));
        };
        let (path, resolver, mut next_row) = (self.file.path(), Arc::clone(resolver), 0);
        let (paths, split) = (AudioPaths::new(&path, Search::default()), self.split(file.schema()));
        let batches = file.read(|leaf| is_read(&roles, leaf, file.schema())).about(&path)?;
        let entries = batches.map(move |batch| {
            let (batch, first_row) = (batch.about(&path)?, next_row);
            next_row += batch.num_rows() as u64;
            roles.entries(&batch, first_row, &path, &wanted, &resolver)
        });
        let entries = entries
            .flatten_ok()
            .map_ok(move |entry| entry.with(SPLIT, split.clone().map(Value::Text)));
        Ok(paths.resolve(Box::new(entries)))
    }
}

impl Shard for TableShard {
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
        self.open(resolver).ok().flatten().map_or(0, |(file, _)| file.held_bytes())
    }

    /// Reads the column of paths alone where the format can, and so not the audio in cells.
    fn named_audio(&self, resolver: &Arc<Resolver>) -> Result<Entries> {
        self.rows(resolver, Wanted::audio(), ColumnRoles::is_path)
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        let Some((file, roles)) = self.open(resolver)? else { return Ok(None) };
        let mut columns = roles.columns(file.schema());
        if self.split(file.schema()).is_some() {
            columns.add(&SPLIT.into(), DataType::Utf8);
        }
        Ok(Some(columns))
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let rows = self.rows(resolver, wanted.clone(), |roles, leaf, schema| {
            roles.needs(leaf, schema, wanted)
        });
        Ok(unique_keys(up_to_damage(rows)))
    }

    fn explain(&self, resolver: &Resolver) -> Result<Explanation> {
        let audio = self.open(resolver)?.and_then(|(_, roles)| roles.audio);
        let note = audio.map_or(format!("it {NO_AUDIO}"), |column| {
            format!("the audio is in the column {column}")
        });
        Ok(Explanation::from_iter([note]))
    }
}
