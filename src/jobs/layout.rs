//! A job's folder as the input of another: each committed row is a recording.

use std::hash::Hasher;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;

use super::log::marks::{self, Marks};
use super::log::{JOB_FOLDER, Log, PartFile, SRC_KEY, Survey, Table};
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::columns::{Columns, KEY};
use crate::sources::layouts::{
    AudioPaths, Claim, ColumnRoles, Context, Entries, Findings, Layout, Search, Shard, unique_keys,
};
use crate::sources::record::Wanted;
use crate::sources::reference::TableFormat;
use crate::storage::pattern::OutputMarker;
use crate::storage::{Location, Tree, TreePath};

/// The layout of a folder that a job has written.
pub struct JobFolder;

impl JobFolder {
    /// A job inside an input is skipped, even by a glob, since only its log says which files count.
    pub const MARKER: OutputMarker = OutputMarker { name: JOB_FOLDER, applies_to_globs: true };
}

impl Layout for JobFolder {
    fn name(&self) -> &'static str {
        "job"
    }

    fn reason(&self) -> &'static str {
        "earrow has written the folder"
    }

    fn detect(&self, tree: &Tree, _: &Context) -> Result<Findings> {
        let log_folder = format!("{JOB_FOLDER}/");
        if !tree.is_whole
            || tree.root.as_stored().is_none()
            || tree.with_prefix(&log_folder).is_empty()
        {
            return Ok(Findings::default());
        }
        let (mut log, job) = Log::open_job(&tree.root.uri())?;
        let (table, survey) =
            (Table::data(&job.schema.0, &job.partition_by)?, Survey::of(&mut log)?);
        let located = |file: &PartFile| {
            Ok::<_, Error>((file.clone(), survey.locate(&log.folder, file)?.location.clone()))
        };
        let files =
            log.parts.values().flat_map(|part| &part.files.data).map(located).try_collect()?;
        let fields = marks::shown(&table.schema, &log.history);
        let originals = log.parts.values().flat_map(|part| &part.files.originals);
        let originals: Vec<_> =
            originals.map(|file| located(file).map(|(_, location)| location)).try_collect()?;
        let schema = Arc::new(Schema::new([&table.schema.fields()[..], &fields].concat()));
        let shard = JobShard {
            name: tree.root.uri().into(),
            roles: ColumnRoles::new(&schema, &[KEY, SRC_KEY], TableFormat::Parquet),
            job_id: log.lost.values().all(|part| log.covers_all(part)).then(|| job.id.clone()),
            marks: Arc::new(Marks::read(&fields, &originals)?),
            schema,
            table,
            files,
        };
        Ok(Findings::from_iter([Claim::new(shard, tree.ids().collect())]))
    }
}

/// The committed rows of a job.
struct JobShard {
    name: Arc<str>,
    table: Table,
    /// The columns that corrections have added, and the table's with those.
    marks: Arc<Marks>,
    schema: SchemaRef,
    roles: ColumnRoles,
    /// The job's id, or `None` if the job has lost rows that it is yet to do again.
    job_id: Option<String>,
    files: Vec<(PartFile, Location)>,
}

impl Shard for JobShard {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// A hash of the files' names. A part's files never change, so their names say what the rows are.
    fn stamp(&self) -> Option<u64> {
        let mut hasher = twox_hash::XxHash3_64::new();
        self.files.iter().for_each(|(file, _)| hasher.write(file.path.as_bytes()));
        Some(hasher.finish())
    }

    fn has_loose_files(&self) -> bool {
        true
    }

    fn withdraws_since(&self) -> Option<&str> {
        self.job_id.as_deref()
    }

    fn columns(&self, _: &Resolver) -> Result<Option<Columns>> {
        Ok(Some(self.roles.columns(&self.schema)))
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let shared = Arc::new((
            self.table.clone(),
            self.roles.clone(),
            wanted.clone(),
            Arc::clone(resolver),
        ));
        let (marks, schema) = (Arc::clone(&self.marks), Arc::clone(&self.schema));
        let of_file = move |(file, location): (PartFile, Location)| {
            let (shared, marks, schema) =
                (Arc::clone(&shared), Arc::clone(&marks), Arc::clone(&schema));
            let batches = shared.0.read(&file, &location, &shared.3)?;
            let path = TreePath::Stored(location);
            let entries = batches.map(move |batch| {
                let (_, roles, wanted, resolver) = &*shared;
                roles.entries(&marks.extend(batch?, &schema)?, 0, &path, wanted, resolver)
            });
            Ok::<_, Error>(entries.flatten_ok())
        };
        let entries = self.files.clone().into_iter().map(of_file).flatten_ok().map(Result::flatten);
        // A relative path in a row starts where one in a manifest in the job's folder would.
        let paths = AudioPaths::new(
            &TreePath::Stored(Location::parse(&self.name)?.join(JOB_FOLDER)?),
            Search::default(),
        );
        Ok(unique_keys(paths.resolve(Box::new(entries))))
    }
}
