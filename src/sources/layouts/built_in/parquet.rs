//! Parquet with a column of audio: Hugging Face's `{bytes, path}`, bytes, paths, or earrow's references.

use std::sync::Arc;

use arrow::datatypes::Schema;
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
        let TreeFile { path, meta, .. } = &self.file;
        let file = ParquetFile::open(resolver.files.open(path, Some(*meta))?, resolver.budget())
            .about(path)?;
        match ColumnRoles::new(file.schema(), &[KEY, "id"]) {
            roles if roles.audio.is_some() => Ok(Some((file, roles))),
            _ if self.must_have_audio => {
                Err(Error::invalid(format!("{path} has no column of audio or of paths to it")))
            }
            _ => Ok(None),
        }
    }

    /// The entries of all rows. Only the leaf columns that `is_read` accepts are read.
    fn rows(
        &self,
        resolver: &Arc<Resolver>,
        wanted: Wanted,
        is_read: impl Fn(&ColumnRoles, &[String], &Schema) -> bool,
    ) -> Result<Entries> {
        let Some((file, roles)) = self.open(resolver)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let (path, resolver, mut next_row) = (self.file.path.clone(), Arc::clone(resolver), 0);
        let batches = file.read(|leaf| is_read(&roles, leaf, file.schema())).about(&path)?;
        let entries = batches.map(move |batch| {
            let (batch, first_row) = (batch.about(&path)?, next_row);
            next_row += batch.num_rows() as u64;
            roles.entries(&batch, first_row, &path, &wanted, &resolver)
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
    fn named_audio(&self, resolver: &Arc<Resolver>) -> Result<Entries> {
        let wanted = Wanted { columns: [AUDIO.into()].into(), all_but: None };
        self.rows(resolver, wanted, ColumnRoles::is_path)
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        match self.open(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(None),
            opened => Ok(opened?.map(|(file, roles)| roles.columns(file.schema()))),
        }
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let rows = self.rows(resolver, wanted.clone(), |roles, leaf, _| roles.needs(leaf, wanted));
        Ok(unique_keys(up_to_damage(rows)))
    }
}
