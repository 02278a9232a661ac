//! Parquet with a column of audio: Hugging Face's `{bytes, path}`, bytes, paths, or earrow's references.

use std::sync::Arc;

use arrow::datatypes::Field;
use itertools::Itertools;

use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::layouts::arrow_rows::ColumnRoles;
use crate::sources::layouts::claim::{Claim, Findings, Layout, Mode};
use crate::sources::layouts::manifest::AudioPaths;
use crate::sources::layouts::shard::{Entries, Shard, stamp_of, unique_keys, up_to_damage};
use crate::sources::record::{AUDIO, KEY, Wanted};
use crate::sources::resolve::ParquetFile;
use crate::storage::names::has_suffix;
use crate::storage::{Tree, TreeFile};

pub struct Parquet;

impl Layout for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        let is_parquet = |file: &&TreeFile| {
            has_suffix(&file.name, &[".parquet", ".parq"])
                || (mode == Mode::Forced && tree.is_named(file))
        };
        let claim = |listed: &TreeFile| {
            let (file, must_have_audio) = (listed.canonical()?, tree.is_named(listed));
            let shard = ParquetShard { name: file.path.uri().into(), file, must_have_audio };
            Ok(Claim::new(shard, vec![tree.id(listed)]))
        };
        tree.files().filter(is_parquet).map(claim).collect()
    }
}

struct ParquetShard {
    name: Arc<str>,
    file: TreeFile,
    /// Whether a table without audio is an error. In a folder, it is just another file.
    must_have_audio: bool,
}

impl ParquetShard {
    fn open(&self, resolver: &Resolver) -> Result<Option<(ParquetFile, ColumnRoles)>> {
        let TreeFile { path: source, meta, .. } = &self.file;
        let file = ParquetFile::open(resolver.files.open(source, Some(*meta))?, resolver.budget())
            .about(source)?;
        match ColumnRoles::new(file.schema(), &[KEY, "id"]) {
            roles if roles.audio.is_some() => Ok(Some((file, roles))),
            _ if self.must_have_audio => {
                Err(Error::invalid(format!("{source} has no column of audio or of paths to it")))
            }
            _ => Ok(None),
        }
    }

    fn rows(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let Some((file, roles)) = self.open(resolver)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let (source, wanted, resolver, mut next_row) =
            (self.file.path.clone(), wanted.clone(), Arc::clone(resolver), 0);
        let batches = file.read(|path| roles.needs(path, &wanted)).about(&source)?;
        let entries = batches.map(move |batch| {
            let (batch, first_row) = (batch.about(&source)?, next_row);
            next_row += batch.num_rows() as u64;
            roles.entries(&batch, first_row, &source, &wanted, |place, bytes| {
                resolver.refer_to_cell(place, bytes)
            })
        });
        Ok(AudioPaths::new(&self.file.path, None).resolve(Box::new(entries.flatten_ok())))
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

    /// Reads the column of paths alone, and never the audio in cells.
    fn named_audio(&self, resolver: &Resolver) -> Result<Entries> {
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
        let (batches, source) = (file.read(is_path)?, self.file.path.clone());
        let wanted = Wanted { columns: [AUDIO.into()].into(), all_but: None };
        let no_cells = |_, _: &[u8]| Err(Error::internal("a cell was read"));
        let entries =
            batches.map(move |batch| roles.entries(&batch?, 0, &source, &wanted, no_cells));
        Ok(AudioPaths::new(&self.file.path, None).resolve(Box::new(entries.flatten_ok())))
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
