//! From a source and its flags to the query whose rows are exported.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use datafusion::catalog::CatalogProviderList;
use datafusion::common::ScalarValue;
use datafusion::execution::FunctionRegistry;
use datafusion::functions::core::expr_fn::{coalesce, get_field, named_struct};
use datafusion::logical_expr::{Expr, cast, ident, lit};
use datafusion::prelude::{DataFrame, SessionConfig};
use itertools::Itertools;

use super::format::Format;
use super::outcomes;
use super::paths::safe_name;
use super::provenance::Provenance;
use super::splits::{Size, SplitPlan};
use super::subtitles::select::select;
use crate::error::{About, Error, Result};
use crate::jobs::{self, JOB_FOLDER, Log, MODEL_TEXT, ROOT_KEY, SRC_KEY, storable};
use crate::query::{self, Engine, Settings};
use crate::sources::columns::{KEY, OTHER_FIELDS, SHARD};
use crate::sources::record::{AUDIO, SPEAKER, TEXT};
use crate::sources::reference::AudioRef;
use crate::sources::text_file::decode_text;
use crate::storage::{Location, is_url};

/// Which rows and columns to export.
#[derive(Debug)]
pub struct RowSelection {
    /// A job's folder, a query, or a file with one.
    pub source: String,
    pub condition: Option<String>,
    pub columns: Option<Vec<String>>,
    /// Whether rows are kept whose transcript is suspect or empty, or whose `keep` is false.
    pub all: bool,
    /// The splits' names and sizes. Without any, a column `split` says, or else all rows are `train`.
    pub splits: Vec<(String, Size)>,
    pub split_by: Option<String>,
    pub stratify: Option<String>,
    pub seed: u64,
    /// The tables that a query may name.
    pub catalogs: Option<Arc<dyn CatalogProviderList>>,
}

pub struct SelectedRows {
    /// The columns of [`ControlColumn`], and then those that are exported besides the audio.
    pub rows: DataFrame,
    /// The splits' names. It is empty if the rows have a column `split` that names them.
    pub splits: Vec<String>,
    /// How rows get their splits, unless [`ControlColumn::Split`] says. In that case it is their group.
    pub split_plan: Option<SplitPlan>,
    /// Whether the column `key` names each row, and so must be unique.
    pub has_row_keys: bool,
    /// Whether a row without any transcript is left out, if others have one.
    pub needs_text: bool,
    /// Makes a key fit for where the format writes it.
    pub sanitize: fn(&str) -> String,
    /// Unless it is left out: the audio column's name, and how many of the other columns come before it.
    pub audio: Option<(String, usize)>,
    /// How the rows were made, in Markdown, without local paths.
    pub provenance: String,
}

/// The positions of the columns that say what to do with a row.
pub enum ControlColumn {
    Split,
    Key,
    Audio,
    /// The transcript that decides whether the row is left out.
    Text,
    Suspect,
    Keep,
    /// The row's `tstart` and `tend`.
    Start,
    End,
    /// For a [`SplitPlan`]: the row's stratum, and the length of its audio.
    Stratum,
    Seconds,
    /// The number of control columns.
    Count,
}

pub const SPLIT: &str = "split";
/// What the recipe `curate` compares recordings by. It is large, and holds voice prints.
const SIGNATURE: &str = "_signature";

impl RowSelection {
    pub(super) async fn plan(
        &self,
        engine: &Arc<Engine>,
        settings: Settings,
        format: Format,
        output: &str,
    ) -> Result<SelectedRows> {
        // One partition makes the order of the rows, and so the files, the same every time.
        let config = SessionConfig::new().with_target_partitions(1).with_batch_size(256);
        let context = query::context(engine, Settings { fail_on_error: true, ..settings }, config)?
            .enable_url_table();
        jobs::register(&context, engine);
        self.catalogs
            .iter()
            .for_each(|catalogs| context.register_catalog_list(Arc::clone(catalogs)));

        engine.resolver.refresh();
        let mut provenance = Provenance::default();
        let (query, mut lacks_roots) = (self.query()?, false);
        let mut rows = match &query {
            Some(query) => {
                provenance.add_query(query)?;
                let statement = query::chains::parse_one(query)?;
                context
                    .execute_logical_plan(context.state().statement_to_plan(statement).await?)
                    .await?
            }
            None => {
                let (log, job) = Log::open_job(&self.source)?;
                if log.awaits_revision() {
                    return Err(Error::invalid(format!(
                        "{} is not finished, so its rows have not been compared across recordings; run the job's command again",
                        self.source
                    )));
                }
                lacks_roots = jobs::is_job_output(&job.input_schema.0)
                    && job.schema.0.index_of(ROOT_KEY).is_err();
                let rows = context.read_table(jobs::dataset(&self.source)?)?;
                if let Some(table) = outcomes::table(rows.clone()).await? {
                    provenance.add_outcomes(&table, self.all);
                }
                provenance.add_job(&log, &job)?;
                rows
            }
        };
        provenance.models.extend(query::models_in(&rows.clone().into_optimized_plan()?)?);
        let fields = rows.schema().fields().clone();
        let has = |name: &&str| fields.find(name).is_some();
        if let Some(name) = fields.iter().map(|field| field.name()).duplicates().next() {
            return Err(Error::invalid(format!("two columns are called {name}")));
        }
        if let Some(condition) = &self.condition {
            rows = rows.clone().filter(rows.parse_sql_expr(condition).about("--where")?)?;
            provenance.add_condition(condition)?;
        }
        let has_files_of_text = matches!(format, Format::Subtitles(_));
        if let Format::Subtitles(format) = format {
            rows = select(rows, format)?;
        } else if query.is_none() {
            // Parts were committed in whatever order, and divide a recording's rows by partition.
            let order = [SHARD, SRC_KEY, "i", KEY].into_iter().filter(has).map(ident).collect_vec();
            rows = if order.is_empty() { rows } else { rows.sort_by(order)? };
        }

        let fields = rows.schema().fields().clone();
        let has = |name: &&str| fields.find(name).is_some();
        let needs_audio = format.has_audio_files();
        let is_tensors = matches!(format, Format::Tensors { .. });
        let chosen =
            if is_tensors { Some(self.tensor_columns(&fields)?) } else { self.columns.clone() };
        let references = fields
            .iter()
            .filter(|field| AudioRef::is_type(field.data_type()))
            .map(|field| field.name());
        let audio = references.sorted_by_key(|name| *name != AUDIO).find(|name| {
            needs_audio || chosen.as_ref().is_none_or(|columns| columns.contains(name))
        });
        if needs_audio && audio.is_none() {
            return Err(Error::invalid(
                "a manifest needs a column of audio, and the rows have none",
            ));
        }
        let is_exportable = |name: &String| {
            Some(name) == audio
                || fields
                    .find(name)
                    .is_some_and(|(_, field)| !AudioRef::is_within(field.data_type()))
        };
        let is_extra = |name: &String| {
            name.ends_with(OTHER_FIELDS) || [SIGNATURE, MODEL_TEXT].contains(&name.as_str())
        };
        let all = fields.iter().map(|field| field.name().clone()).collect_vec();
        let (mut columns, references): (Vec<_>, Vec<_>) = chosen
            .unwrap_or_else(|| all.iter().filter(|name| !is_extra(name)).cloned().collect())
            .into_iter()
            .partition(|name| !all.contains(name) || is_exportable(name));
        if let Some(name) = columns.iter().find(|name| !all.contains(name)) {
            return Err(Error::invalid(format!(
                "cannot export the column '{name}'; there are {}",
                all.join(", ")
            )));
        }
        columns = columns.into_iter().unique().collect();
        for name in references {
            tracing::warn!(
                "the column {name} is left out, because it holds more audio references; select encode_audio({name}) to keep its sound"
            );
        }
        if audio.is_none() && !is_tensors && !has_files_of_text {
            tracing::warn!("this export has no audio, because none of its columns is audio");
        }
        let audio_at = columns.iter().position(|name| Some(name) == audio).unwrap_or(0);
        columns.retain(|name| Some(name) != audio);

        let text = |expr| cast(expr, DataType::Utf8);
        let null = || lit(ScalarValue::Utf8(None));
        let typed = |name: &str, fits: fn(&DataType) -> bool| {
            fields
                .find(name)
                .filter(|(_, field)| fits(storable(field).data_type()))
                .map(|_| ident(name))
        };
        let own_split = typed(SPLIT, DataType::is_string).filter(|_| self.splits.is_empty());
        let mut split_plan = None;
        let split = match self.split_by.clone().or_else(|| group(&fields, lacks_roots)).as_deref() {
            _ if self.splits.is_empty() => own_split.clone().map_or(lit("train"), text),
            None => {
                return Err(Error::invalid(
                    "the rows have no speaker, src_key or key to split by; pass --split-by",
                ));
            }
            Some(by) => {
                let value =
                    coalesce(vec![text(rows.parse_sql_expr(by).about("--split-by")?), lit("")]);
                provenance.add_splits(&self.splits, by, self.stratify.as_deref(), self.seed)?;
                let weight = |(name, size): &(String, Size)| match size {
                    Size::Weight(weight) => Some([lit(name), lit(*weight)]),
                    _ => None,
                };
                match self
                    .splits
                    .iter()
                    .map(weight)
                    .collect::<Option<Vec<_>>>()
                    .filter(|_| self.stratify.is_none())
                {
                    Some(weights) => {
                        let seed = named_struct(vec![lit("seed"), lit(self.seed)]);
                        context.udf("split_of")?.call(vec![
                            value,
                            named_struct(weights.concat()),
                            seed,
                        ])
                    }
                    None => {
                        split_plan = Some(self.split_plan(by, &provenance.jobs, output)?);
                        value
                    }
                }
            }
        };
        let key = [KEY, SRC_KEY].into_iter().find(has).map_or_else(null, |name| text(ident(name)));
        let sound = audio.map_or_else(|| lit(ScalarValue::Null), ident);
        // A transcript that is not exported does no harm.
        let transcript =
            [TEXT, "txt"].into_iter().find(|name| typed(name, DataType::is_string).is_some());
        let is_judged =
            !self.all && transcript.is_none_or(|name| columns.iter().any(|column| column == name));
        let transcript = transcript.filter(|_| is_judged);
        let suspect = typed("suspect", |kind| *kind == DataType::Boolean).filter(|_| is_judged);
        let time =
            |name| cast(typed(name, DataType::is_numeric).unwrap_or_else(null), DataType::Float64);
        let stratum = self
            .stratify
            .as_ref()
            .map_or(Ok(null()), |strata| rows.parse_sql_expr(strata))
            .about("--stratify")?;
        let seconds = match (&split_plan, audio) {
            (None, _) => null(),
            (Some(_), None) => {
                return Err(Error::invalid(
                    "splits in hours, and --stratify, need a column of audio",
                ));
            }
            // Only a whole file has to be opened for its length. One that is missing is named later, with all others.
            (Some(_), Some(audio)) => {
                get_field(ident(audio), "tend") - get_field(ident(audio), "tstart")
            }
        };
        let control = [
            split.clone(),
            key,
            sound,
            transcript.map_or_else(null, |name| text(ident(name))),
            suspect.unwrap_or(lit(false)),
            typed("keep", |kind| *kind == DataType::Boolean)
                .filter(|_| !self.all)
                .unwrap_or(lit(true)),
            time("tstart"),
            time("tend"),
            text(stratum),
            cast(seconds, DataType::Float64),
        ];
        let control =
            control.into_iter().enumerate().map(|(at, expr)| expr.alias(format!("__{at}")));
        // A row must not name another split than the one that it is in.
        let exported = |name: &String| match name == SPLIT && !self.splits.is_empty() {
            true => split.clone().alias(name),
            false => ident(name),
        };
        let splits = if self.splits.is_empty() && own_split.is_none() {
            vec!["train".into()]
        } else {
            self.splits.iter().map(|(name, _)| name.clone()).collect_vec()
        };
        if let Some(name) = splits.iter().duplicates().next() {
            return Err(Error::invalid(format!("the split {name} is named twice")));
        }
        Ok(SelectedRows {
            rows: rows
                .select(control.chain(columns.iter().map(exported)).collect::<Vec<Expr>>())?,
            audio: audio.map(|name| (name.clone(), audio_at)),
            sanitize: match format {
                Format::Tensors { .. } => |key| key.replace(char::is_whitespace, "_"),
                Format::LjSpeech { .. } | Format::Kaldi => {
                    |key| safe_name(&key.replace(char::is_whitespace, "_"))
                }
                _ => safe_name,
            },
            provenance: provenance.to_markdown(),
            split_plan,
            has_row_keys: !has_files_of_text,
            splits,
            needs_text: transcript.is_some() && !is_tensors,
        })
    }

    /// The plan for splits that go `by` this expression. They are recorded in the `jobs` that the rows come from, or
    /// without any in the `output`.
    fn split_plan(&self, by: &str, jobs: &[Location], output: &str) -> Result<SplitPlan> {
        // The default grouping changes with the rows' columns, and must not start the record afresh.
        let name = twox_hash::XxHash3_64::oneshot_with_seed(
            self.seed,
            if self.split_by.is_some() { by.as_bytes() } else { b"" },
        );
        let records = match jobs {
            [] => vec![Location::parse(output)?.join(&format!(".earrow-splits/{name:016x}"))?],
            jobs => jobs
                .iter()
                .map(|job| job.join(&format!("{JOB_FOLDER}/splits/{name:016x}")))
                .try_collect()?,
        };
        Ok(SplitPlan { sizes: self.splits.clone(), records, seed: self.seed })
    }

    /// The columns of a tensor export: a list of numbers, and the text if there is any.
    fn tensor_columns(&self, fields: &Fields) -> Result<Vec<String>> {
        let find = |name: &str| fields.find(name).map(|(_, field)| field);
        let usual = || {
            ["samples", TEXT, "txt"]
                .into_iter()
                .filter_map(find)
                .take(2)
                .map(|field| field.name().clone())
        };
        let columns = self.columns.clone().unwrap_or_else(|| usual().collect());
        let types =
            columns.iter().map(|name| find(name).map(|field| field.data_type())).collect_vec();
        match types[..] {
            [
                Some(
                    DataType::List(item)
                    | DataType::LargeList(item)
                    | DataType::FixedSizeList(item, _),
                ),
                ref text @ ..,
            ] if item.data_type().is_numeric()
                && text.len() <= 1
                && text.iter().all(|text| text.is_some_and(DataType::is_string)) =>
            {
                Ok(columns)
            }
            _ => Err(Error::invalid(
                "tensors need a list of numbers called samples, as the recipe wav2vec2 gives, or --columns SAMPLES[,TEXT]",
            )),
        }
    }

    /// The query, unless the source is a folder.
    fn query(&self) -> Result<Option<String>> {
        let path = std::path::Path::new(&self.source);
        if path.is_file() {
            return decode_text(std::fs::read(path).about(&self.source)?)
                .about(&self.source)
                .map(Some);
        }
        let is_query = !path.exists()
            && !is_url(&self.source)
            && self.source.trim().contains(char::is_whitespace);
        Ok(is_query.then(|| self.source.clone()))
    }
}

/// The expression by which rows stay in one split: their speaker, or else their original recording.
///
/// A second pass that `lacks_roots` tells that recording only by its audio.
fn group(fields: &Fields, lacks_roots: bool) -> Option<String> {
    let has = |name: &&str| fields.find(name).is_some();
    let recording = match lacks_roots && has(&AUDIO) {
        true => Some("audio['fingerprint']"),
        false => [ROOT_KEY, SRC_KEY, KEY].into_iter().find(has),
    };
    match recording {
        Some(recording) if has(&SPEAKER) => {
            // Diarization names a speaker anew in each recording, and the corpus's own name holds for all.
            let own = "CASE WHEN speaker::TEXT ~ '_SPEAKER_[0-9]+$' THEN nullif(src_speaker::TEXT, '') END, ";
            let own = if has(&"src_speaker") { own } else { "" };
            Some(format!("coalesce({own}nullif({SPEAKER}::TEXT, ''), {recording}::TEXT)"))
        }
        recording => recording.or(Some(SPEAKER).filter(has)).map(String::from),
    }
}
