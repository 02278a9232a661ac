//! What a program adds to its session: functions, and tables of audio as inputs.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::execution::FunctionRegistry;
use itertools::Itertools;

use crate::audio::RATES;
use crate::error::{Error, Result};
use crate::jobs::{JOB_FOLDER, save_blobs, storable, to_parquet};
use crate::query::{self, AudioArg, UserBody, UserFunction};
use crate::report::text::map_columns;
use crate::session::Session;
use crate::sources::layouts::PATH_COLUMNS;
use crate::sources::record::AUDIO;
use crate::sources::reference::AudioRef;
use crate::storage::{Location, unless_missing};

/// Makes `body` the SQL function `name` of one audio argument, for the queries, jobs and exports of `session`.
pub fn create_function(
    session: &Session,
    name: &str,
    returns: &DataType,
    rate: u32,
    batch_size: NonZeroUsize,
    body: UserBody,
) -> Result<()> {
    let (name, context, engine) = (name.to_ascii_lowercase(), session.context(), session.engine());
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let earlier = engine
        .user_functions
        .all()
        .iter()
        .map(|function| function.name)
        .find(|known| *known == name);
    if !is_plain {
        return Err(Error::invalid(format!(
            "a function's name is letters, digits and _, not '{name}'"
        )));
    } else if earlier.is_none()
        && (context.udf(&name).is_ok()
            || context.udaf(&name).is_ok()
            || context.udwf(&name).is_ok())
    {
        return Err(Error::invalid(format!(
            "there is a built-in function {name}; choose another name"
        )));
    } else if !RATES.contains(&rate) {
        return Err(Error::invalid(format!(
            "sample_rate must be from {} to {}",
            RATES.start(),
            RATES.end()
        )));
    }
    // Functions are known by names that last as long as the program.
    let name = earlier.unwrap_or_else(|| name.leak());
    let returns = storable(&Arc::new(arrow::datatypes::Field::new("", returns.clone(), true)))
        .data_type()
        .clone();
    let function = Arc::new(UserFunction {
        name,
        returns,
        rate,
        batch_size: batch_size.get(),
        body: body.into(),
    });
    query::register_user_function(context, engine, &function);
    engine.user_functions.add(function);
    Ok(())
}

/// The position of the column that holds the audio of `rows`, or names it.
fn audio_column(rows: &RecordBatch) -> Option<usize> {
    let position = |name: &&str| {
        rows.schema_ref().fields().iter().position(|field| {
            field.name().eq_ignore_ascii_case(name) && AudioArg::accepts(field.data_type())
        })
    };
    [AUDIO].iter().chain(&PATH_COLUMNS).find_map(position)
}

/// `rows` with `column` under the name `audio`, in place of the column at this position.
fn with_audio(rows: &RecordBatch, at: usize, column: ArrayRef) -> Result<RecordBatch> {
    let replaced = rows.schema_ref().field(at).name();
    map_columns(rows, |name, own| {
        Ok(if name == replaced {
            (AUDIO.into(), Arc::clone(&column))
        } else {
            (name.into(), Arc::clone(own))
        })
    })
}

/// `rows` with references in place of their paths, files or arrays of samples, if they have any.
pub fn with_references(session: &Session, rows: &RecordBatch) -> Result<RecordBatch> {
    let Some(at) = audio_column(rows) else { return Ok(rows.clone()) };
    let resolve = |audio: Option<AudioArg>| {
        audio.map(|audio| audio.resolve(&session.engine().resolver)).transpose()
    };
    let references: Vec<_> =
        AudioArg::from_array(rows.column(at))?.into_iter().map(resolve).try_collect()?;
    with_audio(rows, at, AudioRef::to_array(references.iter().map(Option::as_ref)))
}

/// Writes `rows` as a table in the job's `folder`, with any audio that is only in memory, and gives its path.
///
/// The path is always the same, so that a rerun with more rows does only those.
pub fn save_as_input(session: &Session, rows: &RecordBatch, folder: &str) -> Result<String> {
    let no_audio = || {
        Error::invalid(format!(
            "the table has no column of audio or of paths ({})",
            PATH_COLUMNS.join(", ")
        ))
    };
    let (at, folder) = (audio_column(rows).ok_or_else(no_audio)?, Location::parse(folder)?);
    let rows = match !rows.column(at).data_type().is_nested()
        && !rows.column(at).data_type().is_binary()
    {
        // A file that is not there fails its row alone.
        true => {
            let absolute = |audio| match audio {
                Some(AudioArg::Path(path)) => {
                    Location::parse(&path).map(|file| Some(file.to_string()))
                }
                _ => Ok(None),
            };
            let paths: arrow::array::StringArray =
                AudioArg::from_array(rows.column(at))?.into_iter().map(absolute).try_collect()?;
            with_audio(rows, at, Arc::new(paths))?
        }
        false => save_blobs(&with_references(session, rows)?, &folder, &session.engine().resolver)?,
    };
    let (bytes, table) = (
        to_parquet(&rows).map_err(Error::invalid)?,
        folder.join(&format!("{JOB_FOLDER}/input.parquet"))?,
    );
    if unless_missing(table.read())?.is_none_or(|earlier| earlier != bytes) {
        let draft = table.parent().join(&crate::jobs::unique_id())?;
        draft.create(&bytes).and_then(|_| draft.rename(&table))?;
    }
    Ok(table.to_string())
}
