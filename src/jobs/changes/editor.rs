//! What all changes share: opening a job's folder, finding rows in it, and committing.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::logical_expr::{JoinType, ident};
use datafusion::physical_plan::common::collect;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::jobs::log::{
    Action, Anchor, Change, Definition, Hash, IsKept, Layer, Log, Marker, Match, NAME, Overlay,
    Rewrite, RowId, SRC_KEY, Survey, Tables, delete_old_changes, read_whole, repair,
};
use crate::jobs::run::revise;
use crate::jobs::tables::{self, OUTPUT};
use crate::jobs::task::blocking;
use crate::query::{self, Engine, Settings};
use crate::sources::record::{AUDIO, KEY, SHARD};
use crate::sources::reference::AudioRef;

/// A job's folder, ready for one change. The change fails, whole, if another writer gets in its way.
pub struct Editor {
    pub(super) log: Log,
    pub(super) job: Arc<Definition>,
    pub(super) tables: Tables,
    pub(super) engine: Arc<Engine>,
    pub(super) settings: Settings,
    /// Has the tables `output` and `status`.
    pub(super) context: SessionContext,
    /// Whether a kill had left the files of the latest commit out of place.
    pub(super) was_interrupted: bool,
}

impl Editor {
    /// Opens the job in `folder`, and finishes whatever a killed writer left.
    pub fn open(folder: &str, engine: &Arc<Engine>, settings: Settings) -> Result<Self> {
        engine.resolver.refresh();
        let (mut log, job) = Log::open_job(folder)?;
        let survey = Survey::of(&mut log)?;
        survey.check_tables(&log)?;
        let mut files = log.parts.values().flat_map(|part| part.files());
        let was_interrupted = files.any(|file| survey.find_staged(file).is_some());
        drop(files);
        repair(&mut log)?;
        if log.lost.values().any(|part| !log.covers_all(part)) {
            return Err(Error::invalid(format!(
                "{folder} has lost some of its files; run the job's command again first"
            )));
        }
        let tables = Tables::of(&job, &engine.resolver)?;
        if tables.origin.is_none() {
            return Err(Error::invalid(format!(
                "the rows of {folder} do not say which recording they are from (shard and src_key), so they cannot be changed"
            )));
        }
        let config = SessionConfig::new().with_target_partitions(engine.workers().threads());
        let context =
            query::context(engine, Settings { fail_on_error: true, ..settings.clone() }, config)?;
        tables::register(&context, engine);
        tables::register_log(&context, &mut log, &job)?;
        Ok(Self {
            log,
            job,
            tables,
            engine: Arc::clone(engine),
            settings,
            context,
            was_interrupted,
        })
    }

    /// The job's rows, which must have a `key`.
    pub(super) async fn keyed_rows(&self) -> Result<DataFrame> {
        match self.job.schema.0.field_with_name(KEY).is_ok_and(|key| key.data_type().is_string()) {
            true => Ok(self.context.table(OUTPUT).await?),
            false => Err(Error::invalid("the job's rows have no text column key to name them by")),
        }
    }

    /// The names of the columns that make a [`RowId`].
    pub(super) fn id_columns(&self) -> Vec<&'static str> {
        let audio = self
            .job
            .schema
            .0
            .field_with_name(AUDIO)
            .is_ok_and(|audio| AudioRef::is_type(audio.data_type()));
        NAME.into_iter().chain(audio.then_some(AUDIO)).collect()
    }

    /// An anchor for each of `rows`, which have the [`Self::id_columns`].
    pub(super) async fn anchors(&self, rows: &RecordBatch) -> Result<Vec<Anchor>> {
        let chosen = self
            .context
            .read_batch(rows.clone())?
            .select([ident(SHARD).alias("a"), ident(SRC_KEY).alias("b")])?;
        let neighbours = chosen.join(
            self.keyed_rows().await?,
            JoinType::RightSemi,
            &["a", "b"],
            &[SHARD, SRC_KEY],
            None,
        )?;
        let neighbours = neighbours.select(self.id_columns().into_iter().map(ident))?;

        // How many rows of its recording have each row's key, and how many its audio.
        let ids = RowId::of(rows)?;
        let with_key = |id: &RowId| RowId { audio: None, ..id.clone() };
        let with_audio =
            |id: &RowId| id.audio.is_some().then(|| RowId { key: String::new(), ..id.clone() });
        let likenesses = |id: &RowId| with_audio(id).into_iter().chain([with_key(id)]);
        let mut counts: HashMap<RowId, usize> =
            ids.iter().flat_map(likenesses).map(|like| (like, 0)).collect();
        let mut batches = neighbours.execute_stream().await?;
        while let Some(batch) = futures::TryStreamExt::try_next(&mut batches).await? {
            for like in RowId::of(&batch)?.iter().flat_map(likenesses) {
                counts.entry(like).and_modify(|count| *count += 1);
            }
        }

        let sounds = self.sound_counts();
        let anchor = |row: RowId| {
            let coverage = self.log.coverage(&row.shard, &row.src_key);
            if counts[&with_key(&row)] > 1 || coverage.is_none() {
                return Err(Error::invalid(format!(
                    "{} is not the key of one row of one recording, so it cannot be changed",
                    row.key
                )));
            }
            let by_key = with_audio(&row).is_none_or(|like| counts[&like] > 1);
            let has_copies =
                coverage.and_then(|known| known.sound).is_some_and(|sound| sounds[&sound] > 1);
            Ok(Anchor { version: row.version(&self.job.id, coverage), by_key, has_copies, row })
        };
        ids.into_iter().map(anchor).collect()
    }

    /// How many of the job's recordings have each sound.
    pub(super) fn sound_counts(&self) -> HashMap<Hash, usize> {
        let recordings = self.log.covered.values().flat_map(HashMap::values);
        recordings.filter_map(|covered| covered.coverage.sound).counts()
    }

    /// Lays new `values` over the rows that `anchors` name. `action` is given the name of their file.
    pub(super) async fn add_layer(
        self,
        anchors: Vec<Anchor>,
        values: Vec<(String, ArrayRef)>,
        action: impl FnOnce(String) -> Action,
        description: &str,
    ) -> Result<()> {
        let file = Layer::write(&self.log.folder, &anchors, values)?;
        let change = Change::new(action(file.clone()), description, anchors.len() as u64);
        let layer =
            Layer::read(&self.log.folder, self.log.history.changes.len() + 1, &change, &file)?;
        let overlay = self.overlay()?.changed(|layers| layers.push(layer));
        let parts = self
            .log
            .parts_of(anchors.iter().map(|Anchor { row, .. }| (&*row.shard, &*row.src_key)));
        self.commit(change, parts, overlay, |_| true).await
    }

    pub(super) fn overlay(&self) -> Result<Overlay> {
        Overlay::read(&self.log.folder, &self.log.history, &self.job.id, &self.engine.resolver)
    }

    /// Writes `parts` again, with this `overlay` and the recordings that are kept, and commits that as `change`.
    pub(super) async fn commit(
        self,
        change: Change,
        parts: Vec<Arc<str>>,
        overlay: Overlay,
        is_kept: impl Fn((&str, &str)) -> bool + Send + 'static,
    ) -> Result<()> {
        let Self { mut log, job, tables, engine, settings, .. } = self;
        let folder = log.folder.uri();
        blocking(move || {
            let is_kept: IsKept<'_> = &is_kept;
            let rewrite = Rewrite { tables: &tables, parts, overlay: &overlay, edits: None, is_kept };
            match rewrite.commit(&mut log, Marker { change: Some(change), ..Marker::default() }, |_| true)? {
                true => delete_old_changes(&log),
                false => Err(Error::invalid(format!(
                    "another command changed these rows of {} meanwhile, so nothing is applied; run this again",
                    log.folder
                ))),
            }
        })
        .await?;
        if job.revises { revise(&folder, &engine, &settings).await } else { Ok(()) }
    }

    /// Ends without a change. A second query that a killed change was still to run is run now.
    pub(super) async fn leave(self) -> Result<()> {
        match self.log.awaits_revision() && !self.log.history.changes.is_empty() {
            true => revise(&self.log.folder.uri(), &self.engine, &self.settings).await,
            false => Ok(()),
        }
    }
}

/// Gives `take` each anchor of `overlay` that holds for a row, with the id of the row's part and the row itself.
pub fn for_each_match(
    log: &Log,
    overlay: &Overlay,
    mut take: impl FnMut(&Arc<str>, &RowId, Match),
) -> Result<()> {
    let survey = Survey::take(&log.folder)?;
    for (id, part) in &log.parts {
        let Some(file) = &part.files.originals else { continue };
        let is_id = |name: &str| NAME.contains(&name) || name == AUDIO;
        let rows = read_whole(&survey.locate(&log.folder, file)?.location, is_id)?;
        let (ids, matches) =
            (RowId::of(&rows)?, overlay.matches(&rows, &|shard, key| log.coverage(shard, key))?);
        matches.into_iter().for_each(|found| take(id, &ids[found.row], found));
    }
    Ok(())
}

/// All of `rows`, as one batch.
pub async fn fetch(rows: DataFrame) -> Result<RecordBatch> {
    let batches = rows.execute_stream().await?;
    Ok(concat_batches(&batches.schema(), &collect(batches).await?)?)
}

/// The first few of `items`, for a message.
pub fn listed(items: &[impl std::fmt::Display]) -> String {
    const SHOWN: usize = 10;
    let more = (items.len() > SHOWN).then(|| format!(" and {} more", items.len() - SHOWN));
    items.iter().take(SHOWN).join(", ") + &more.unwrap_or_default()
}
