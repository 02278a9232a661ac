//! One call of a function that reads audio, and what becomes of its errors.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use twox_hash::XxHash3_128;

use super::audio_arg::AudioArg;
use super::function::{AudioCall, Cost};
use super::probe::bytes_of;
use super::row::Row;
use crate::budget::Budget;
use crate::error::{Error, ErrorKind, Result};
use crate::nn::ModelId;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::{Event, Settings};
use crate::sources::reference::{AudioRef, Stretch};

/// A function of audio with its constant arguments bound.
#[derive(Clone)]
pub struct Call(Arc<Bound>);

struct Bound {
    name: &'static str,
    constants: Vec<ScalarValue>,
    data_type: DataType,
    function: Box<dyn AudioCall>,
    engine: Arc<Engine>,
    settings: Settings,
    /// Whether nothing else in its query reads samples.
    reads_alone: AtomicBool,
}

impl Call {
    pub fn new(
        name: &'static str,
        constants: &[ScalarValue],
        data_type: DataType,
        function: Box<dyn AudioCall>,
        engine: &Arc<Engine>,
        settings: &Settings,
    ) -> Self {
        Self(Arc::new(Bound {
            name,
            constants: constants.into(),
            data_type,
            function,
            engine: Arc::clone(engine),
            settings: settings.clone(),
            reads_alone: AtomicBool::new(false),
        }))
    }

    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// The constant arguments, from which another process can bind the same call.
    #[cfg(feature = "cluster")]
    pub fn constants(&self) -> &[ScalarValue] {
        &self.0.constants
    }

    #[cfg(feature = "cluster")]
    pub fn is_local(&self) -> bool {
        self.0.function.is_local()
    }

    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    pub fn models(&self) -> Vec<ModelId> {
        self.0.function.models()
    }

    pub fn runs_model(&self) -> bool {
        matches!(self.0.function.cost(), Cost::Model { .. })
    }

    /// How many rows to keep under way, or `None` for whole batches.
    pub fn window(&self) -> Option<usize> {
        match self.0.function.cost() {
            Cost::Headers => None,
            Cost::Decoding => Some(8 * self.0.engine.workers().threads()),
            Cost::Model { window } => Some(window),
        }
    }

    /// Notes that nothing else in the query reads samples.
    ///
    /// From now on, a whole source's samples are dropped once it has read them. A scan of a corpus
    /// would otherwise fill the cache, and so the disk, with what nobody asks for again.
    pub fn read_alone(&self) {
        self.0.reads_alone.store(true, Ordering::Relaxed);
    }

    pub fn budget(&self) -> Budget {
        self.0.engine.resolver.budget()
    }

    /// The memory that `row` holds while it is under way.
    pub async fn weigh(&self, row: Option<&Row>) -> usize {
        let Bound { function, engine, .. } = &*self.0;
        let audio = match row.filter(|_| function.rate_held(1).is_some()).map(|row| &row.audio) {
            None => None,
            Some(AudioArg::Reference(audio)) => Some((audio.clone(), None)),
            Some(other) => {
                let (other, resolver) = (other.clone(), Arc::clone(&engine.resolver));
                engine.workers().run(move || other.borrow(&resolver)).await.ok()
            }
        };
        let audio = audio.as_ref().map(|(audio, _guard)| audio);
        bytes_of(engine, audio, |rate| function.rate_held(rate).unwrap_or(0)).await
    }

    pub fn load(&self) -> Result<()> {
        self.0.function.load()
    }

    /// Ends once the samples of the source of `audio` are in the cache, or cannot be had.
    pub fn decoded(&self, audio: &AudioRef) -> BoxFuture<'static, ()> {
        let (engine, audio) = (Arc::clone(&self.0.engine), audio.clone());
        let resolver = Arc::clone(&engine.resolver);
        async move { drop(engine.workers().run(move || resolver.rate(&audio)).await) }.boxed()
    }

    /// The result for one row.
    pub fn evaluate(&self, row: Option<Row>) -> BoxFuture<'static, Result<ArrayRef>> {
        let (call, runs_model) = (Arc::clone(&self.0), self.runs_model());
        async move {
            let Some(row) = row else { return Ok(new_null_array(&call.data_type, 1)) };
            let options = Options::of_row(call.name, row.options.as_ref())?;
            let resolved = match row.audio {
                AudioArg::Reference(audio) => Ok((audio, None)),
                other => {
                    let resolver = Arc::clone(&call.engine.resolver);
                    // Bytes are kept for good only if the result refers to them.
                    let resolve = match AudioRef::is_within(&call.data_type) {
                        true => {
                            |audio: AudioArg, resolver: &_| Ok((audio.resolve(resolver)?, None))
                        }
                        false => AudioArg::borrow,
                    };
                    call.engine.workers().run(move || resolve(other, &resolver)).await
                }
            };
            let (audio, _guard) = match resolved {
                Ok(resolved) => resolved,
                Err(error) => return call.recover(None, error),
            };
            let result = match runs_model {
                true => call.run_model(&audio, &options, row.options.as_ref()).await,
                false => call.function.evaluate(audio.clone(), &options).await,
            };
            if call.reads_alone.load(Ordering::Relaxed) && audio.stretch == Stretch::default() {
                call.engine.resolver.release(&audio);
            }
            result.or_else(|error| call.recover(Some(&audio), error))
        }
        .boxed()
    }

    /// The results for a column. One that has anything but references to readable audio goes row by row.
    pub async fn evaluate_all(&self, rows: Vec<Option<Row>>) -> Result<ArrayRef> {
        let reference = |row: &Option<Row>| match row {
            Some(Row { audio: AudioArg::Reference(audio), options: None }) => Some(audio.clone()),
            _ => None,
        };
        let references: Option<Vec<_>> = rows.iter().map(reference).collect();
        if let Some(column) = references.and_then(|audio| self.0.function.evaluate_all(audio)) {
            match column.await {
                Err(error) if error.is_unreadable() => {}
                column => return column,
            }
        }
        self.concat(&try_join_all(rows.into_iter().map(|row| self.evaluate(row))).await?)
    }

    /// Like [`Self::evaluate_all`], but blocks until the results are there.
    pub fn evaluate_now(&self, rows: Vec<Option<Row>>) -> Result<ArrayRef> {
        self.load()?;
        futures::executor::block_on(self.evaluate_all(rows))
    }

    pub fn concat(&self, rows: &[ArrayRef]) -> Result<ArrayRef> {
        match rows {
            [] => Ok(new_empty_array(self.data_type())),
            rows => {
                Ok(arrow::compute::concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
            }
        }
    }
}

impl Bound {
    /// The model's result for `audio`. In a job, it may have been saved by an earlier run, and is offered for saving.
    async fn run_model(
        &self,
        audio: &AudioRef,
        options: &Options,
        per_row: Option<&ScalarValue>,
    ) -> Result<ArrayRef> {
        let job = self.settings.observer.as_ref();
        let job = job.map(|job| self.hash(audio, per_row).map(|call| (job, call))).transpose()?;
        let saved = job.and_then(|(job, call)| job.recall(audio, call));
        if let Some(saved) = saved.filter(|saved| *saved.data_type() == self.data_type) {
            return Ok(saved);
        }
        self.engine.model_calls.fetch_add(1, Ordering::Relaxed);
        let result = self.function.evaluate(audio.clone(), options).await?;
        if let Some(((job, call), info)) = job.zip(self.engine.resolver.known_info(&audio.source)) {
            job.observe(
                audio,
                Event::Computed { call, result: &result, source_seconds: info.seconds() },
            );
        }
        Ok(result)
    }

    /// A hash of the function and its arguments, which is the same in every process.
    fn hash(&self, audio: &AudioRef, per_row: Option<&ScalarValue>) -> Result<u128> {
        let mut bytes =
            format!("{} {} {:?}", self.name, audio.source.content(), audio.stretch).into_bytes();
        for value in self.constants.iter().chain(per_row) {
            let converter = RowConverter::new(vec![SortField::new(value.data_type())])?;
            bytes.extend(value.data_type().to_string().bytes());
            bytes.extend(converter.convert_columns(&[value.to_array()?])?.row(0).data());
        }
        Ok(XxHash3_128::oneshot(&bytes))
    }

    fn recover(&self, audio: Option<&AudioRef>, error: Error) -> Result<ArrayRef> {
        if let Some(description) = self.function.describe(&error).filter(|_| error.is_unreadable())
        {
            return Ok(description);
        }
        match &self.settings.observer {
            None => self.settings.tolerate(error)?,
            // In a job, a file that has gone is a passing fault, which must not be put down to the recording.
            Some(observer)
                if error.kind() == ErrorKind::Data
                    && audio
                        .is_some_and(|audio| observer.observe(audio, Event::Failed(&error))) => {}
            Some(_) => return Err(error),
        }
        Ok(new_null_array(&self.data_type, 1))
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.models().first() {
            Some(model) => write!(f, "{}[{model}]", self.name()),
            None => f.write_str(self.name()),
        }
    }
}
