//! Transcribing some of a job's rows again, with another model.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::execution::FunctionRegistry;
use datafusion::functions::core::expr_fn::{coalesce, get_field, named_struct};
use datafusion::logical_expr::{Expr, JoinType, ident, lit, when};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use itertools::{Itertools, chain};
use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use super::editor::Editor;
use crate::error::{About, Error, ErrorKind, Result};
use crate::jobs::log::marks::{CORRECTED, MODEL_TEXT};
use crate::jobs::log::{Action, Anchor, Change, Layer, NAME};
use crate::jobs::run::{SavedResult, SavedResults};
use crate::models::asr::{DecodeOptions, Values};
use crate::query::{Event, Observer};
use crate::sources::record::{AUDIO, LANGUAGE, SHARD, TEXT};
use crate::sources::reference::AudioRef;

/// The shard and key under which an unfinished relabelling's results are saved. No recording has them.
pub(super) const SAVED_AS: (&str, &str) = ("", "relabel");
const SAVE_EVERY: Duration = Duration::from_secs(20);
/// The column of the new transcript.
const HEARD: &str = "_heard";

/// Which rows to transcribe again, and how.
#[derive(Clone, Debug)]
pub struct Relabelling {
    pub condition: String,
    pub model: String,
    /// Names and values of decoding options.
    pub options: Vec<(String, String)>,
}

impl Editor {
    /// Gives the number of rows that were relabelled. `progress` gets the rows done and their total, and can stop it.
    pub async fn relabel(
        self,
        asked: &Relabelling,
        mut progress: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<u64> {
        let has = |name| self.job.schema.0.index_of(name).is_ok();
        if !(self.id_columns().contains(&AUDIO)
            && has(TEXT)
            && (has("model") || has("avg_logprob")))
            || has("given_text")
        {
            return Err(Error::invalid(
                "only a job that transcribes can be relabelled: its rows have audio, text and model",
            ));
        }
        let options = asked.options.iter().sorted().map(|(name, value)| format!(" {name}={value}"));
        let how = asked.model.clone() + &options.collect::<String>();
        let rows = self.keyed_rows().await?;
        let rows = rows.clone().filter(rows.parse_sql_expr(&asked.condition).about("--where")?)?;
        let rows = self.not_yet_relabelled(rows, &how)?.filter(ident(AUDIO).is_not_null())?;
        let total = rows.clone().count().await? as u64;
        if total == 0 {
            return self.leave().await.map(|()| 0);
        }

        let saved = SavedResults::open(&self.log.folder, &self.job.id)?;
        let earlier = saved.read(SAVED_AS.0, SAVED_AS.1)?.into_iter().collect();
        let results = Arc::new(Results { earlier, unsaved: Mutex::default() });
        let save = || match std::mem::take(&mut *results.unsaved.lock()) {
            none if none.is_empty() => Ok(()),
            unsaved => saved.write(SAVED_AS.0, SAVED_AS.1, unsaved),
        };
        // In the order of the recordings, so that each is decoded once.
        let rows = rows.sort_by([SHARD, NAME[1], NAME[2]].map(ident).into())?;
        let (mut state, plan) = self.labels(rows, asked)?.into_parts();
        let settings = crate::query::Settings {
            observer: Some(Arc::clone(&results) as _),
            ..self.settings.clone()
        };
        state.config_mut().options_mut().extensions.insert(settings);

        let mut stream = DataFrame::new(state, plan).execute_stream().await?;
        let (schema, mut batches, mut done, mut saved_at) =
            (stream.schema(), Vec::new(), 0, Instant::now());
        let heard = async {
            progress(0, total)?;
            while let Some(batch) = stream.try_next().await? {
                done += batch.num_rows() as u64;
                batches.push(batch);
                if saved_at.elapsed() > SAVE_EVERY {
                    saved_at = save().map(|()| Instant::now())?;
                }
                progress(done, total)?;
            }
            Ok::<_, Error>(())
        };
        heard.await.and(save()).map_err(|error| match error.kind() {
            ErrorKind::Missing => Error::new(
                error.kind(),
                format_args!("{error}; `earrow remove --missing` takes such recordings out"),
            ),
            _ => error,
        })?;

        let labels = concat_batches(&schema, &std::mem::take(&mut batches))?;
        let anchors =
            self.anchors(&labels.project(&Vec::from_iter(0..self.id_columns().len()))?).await?;
        let values =
            schema.fields().iter().map(|field| field.name().clone()).zip(labels.columns().to_vec());
        let (values, description) = (
            values.skip(self.id_columns().len()).collect(),
            format!("{how} where {}", asked.condition),
        );
        self.add_layer(anchors, values, |file| Action::Relabel { file, how }, &description).await?;
        saved.delete([SAVED_AS].into_iter()).map(|()| done)
    }

    /// `rows` without those that the latest relabellings have done in the same way, which is `how`.
    fn not_yet_relabelled(&self, rows: DataFrame, how: &str) -> Result<DataFrame> {
        let way = |change: &Change| match &change.action {
            Action::Relabel { how: theirs, .. } => Some(theirs == how),
            // The model would now be told another language.
            Action::Correct { columns, .. } if columns.iter().any(|name| name == LANGUAGE) => {
                Some(false)
            }
            _ => None,
        };
        let latest =
            self.log.history.in_force().rev().filter(|(_, change, _)| way(change).is_some());
        let mut done = Vec::new();
        for (number, change, file) in latest.take_while(|(_, change, _)| way(change) == Some(true))
        {
            let mut anchors = Layer::read(&self.log.folder, number, change, file)?.anchors;
            // A recording that has changed since has new rows under the same keys.
            anchors.retain(|Anchor { row, version, .. }| {
                *version == row.version(&self.job.id, self.log.coverage(&row.shard, &row.src_key))
            });
            done.append(&mut anchors);
        }
        let names = ["_a", "_b", "_c"];
        let columns = names
            .into_iter()
            .zip(Anchor::to_columns(&done))
            .map(|(name, (_, column))| (name, column));
        let done = self.context.read_batch(RecordBatch::try_from_iter(columns)?)?;
        Ok(done.join(rows, JoinType::RightAnti, &names, &NAME, None)?)
    }

    /// The [`Self::id_columns`] of `rows`, and then the new value of each column that comes from a model.
    fn labels(&self, rows: DataFrame, asked: &Relabelling) -> Result<DataFrame> {
        let columns = rows.schema().clone();
        let has = |name: &str| columns.has_column_with_unqualified_name(name);
        let call =
            self.context.udf("transcribe")?.call(vec![ident(AUDIO), self.options(asked, &has)?]);
        let rows = rows.with_column(HEARD, call)?;
        let (_, result) = rows.schema().qualified_field_with_unqualified_name(HEARD)?;
        let arrow::datatypes::DataType::Struct(fields) = result.data_type() else {
            return Err(Error::internal("a transcript is no struct"));
        };
        let heard = |name: &str| get_field(ident(HEARD), name);
        let mut labels = fields
            .iter()
            .map(|field| field.name().clone())
            .filter(|name| has(name))
            .map(|name| (heard(&name), name))
            .collect_vec();

        // As in the recipe `curate`. The text that is replaced is the second opinion.
        if self.job.revises && ["confidence", "words", "model"].into_iter().all(has) {
            let old = coalesce(
                chain!(has(MODEL_TEXT).then_some(MODEL_TEXT), [TEXT]).map(ident).collect(),
            );
            let other = when(ident("model").not_eq(heard("model")), old).end()?;
            let verdict = self.context.udf("cross_check")?.call(vec![heard("words"), other]);
            labels.retain(|(_, name)| name != "words");
            labels.push((get_field(verdict.clone(), "words"), "words".into()));
            labels.push((
                coalesce(vec![get_field(verdict, "confidence"), lit(0.0)]),
                "confidence".into(),
            ));
        }
        let labels = labels.into_iter().map(|(value, name)| value.alias(name));
        Ok(rows.select(chain!(self.id_columns().into_iter().map(ident), labels).collect_vec())?)
    }

    /// The options of `transcribe`: those that were `asked` for, and else what keeps the rows as the job made them.
    fn options(&self, asked: &Relabelling, has: &dyn Fn(&str) -> bool) -> Result<Expr> {
        let parameter =
            |name: &str| self.job.parameters.get(name)?.as_str().filter(|value| !value.is_empty());
        let mut options = HashMap::from([("model", lit(&asked.model))]);
        options.extend(has("tstart").then(|| ("tstart", ident("tstart"))));
        options.extend(
            ["words", "segments"]
                .into_iter()
                .find(|name| has(name))
                .map(|kind| ("timestamps", lit(kind))),
        );
        options.extend(parameter("task").map(|task| ("task", lit(task))));
        let language = lit(parameter(LANGUAGE).unwrap_or("auto"));
        let language = match parameter("language_column") {
            _ if !has(LANGUAGE) => language,
            Some(_) => ident(LANGUAGE),
            None if self.log.history.corrected_columns().contains(&LANGUAGE) => {
                when(ident(CORRECTED), ident(LANGUAGE)).otherwise(language)?
            }
            None => language,
        };
        options.insert(LANGUAGE, language);
        for (name, value) in &asked.options {
            let is_switch = DecodeOptions::DECLARED
                .iter()
                .any(|option| option.name == name && matches!(option.values, Values::Switch));
            options.insert(name, if is_switch { lit(value == "true") } else { lit(value) });
        }
        let options = options.into_iter().sorted_by_key(|(name, _)| *name);
        Ok(named_struct(options.flat_map(|(name, value)| [lit(name), value]).collect()))
    }
}

/// The model's results, which are saved on the way so that a rerun after a kill need not compute them again.
#[derive(Debug)]
struct Results {
    earlier: HashMap<String, ArrayRef>,
    unsaved: Mutex<Vec<SavedResult>>,
}

impl Results {
    /// A call's hash has only a sample of its audio, so the file's name goes with it.
    fn name(audio: &AudioRef, call: u128) -> String {
        format!(
            "{:016x}{call:032x}",
            XxHash3_64::oneshot(audio.source.place.to_string().as_bytes())
        )
    }
}

impl Observer for Results {
    fn observe(&self, audio: &AudioRef, event: Event<'_>) -> bool {
        if let Event::Computed { call, result, .. } = event {
            self.unsaved.lock().push((Self::name(audio, call), Arc::clone(result)));
        }
        // No recording takes the blame for an error, so it stops the relabelling.
        false
    }

    fn recall(&self, audio: &AudioRef, call: u128) -> Option<ArrayRef> {
        self.earlier.get(&Self::name(audio, call)).cloned()
    }

    fn fail(&self, _: &str, _: &str, _: &Error) -> bool {
        false
    }
}
