//! Table functions over corpora.

mod recordings;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;

pub use self::recordings::Recordings;
use super::engine::Engine;
use super::manual::Page;
use super::options::Arguments;
use crate::error::{Error, Result};
use crate::sources::layouts::Corpus;
use crate::sources::layouts::derived::{self, Naming};
use crate::sources::{csv, lists};
use crate::storage::Location;

type Open = fn(&Arguments<'_>, &Arc<Engine>) -> Result<Arc<dyn TableProvider>>;

/// A table function: its page in the reference, and how it makes a table of its arguments.
#[derive(Debug)]
pub struct TableFunction {
    pub page: Page,
    pub open: Open,
}

impl TableFunction {
    pub fn register(&'static self, context: &SessionContext, engine: &Arc<Engine>) {
        context.register_udtf(self.page.name(), Arc::new(Registered(self, Arc::clone(engine))));
    }
}

#[derive(Debug)]
struct Registered(&'static TableFunction, Arc<Engine>);

impl TableFunctionImpl for Registered {
    fn call_with_args(
        &self,
        call: TableFunctionArgs<'_, '_>,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let Self(function, engine) = self;
        Ok((function.open)(&Arguments::new(function.page, call.exprs())?, engine)?)
    }
}

pub const ALL: [&TableFunction; 8] = [
    &READ_AUDIO,
    &READ_WEBDATASET,
    &READ_DERIVED,
    &READ_CSV,
    &READ_LINES,
    &READ_TEXT,
    &READ_RTTM,
    &READ_SUBTITLES,
];

const READ_AUDIO: TableFunction = TableFunction {
    page: Page {
        syntax: "read_audio(input [, options])",
        description: "A row for each recording: `shard`, `key`, `audio`, its [side fields](inputs.md#layouts), \
            and `other_fields`. Only the fields that a query uses are read, after its filters on `shard` and \
            `key` and its LIMIT.",
        options: &[("layout", "detected", "The name of a [layout](inputs.md#layouts)")],
        example: "SELECT key, duration(audio) FROM read_audio('corpus') LIMIT 5",
    },
    open: read_audio,
};

const READ_WEBDATASET: TableFunction = TableFunction {
    page: Page {
        syntax: "read_webdataset(input)",
        description: "A row for each sample of any tar shards, with or without audio.",
        options: &[],
        example: "SELECT count(*) FROM read_webdataset('corpus/*.tar')",
    },
    open: read_webdataset,
};

const READ_DERIVED: TableFunction = TableFunction {
    page: Page {
        syntax: "read_derived(input, kind [, options])",
        description: "The [derived shards](inputs.md#derived-shards) of those audio shards, under the audio \
            shards' names.",
        options: &[
            ("dir", "by the audio", "The folder that they are in"),
            ("check", "true", "A key that is missing from one, or is in it twice, is reported"),
        ],
        example: "SELECT key, \"vad.npy\"\nFROM read_audio('corpus') JOIN read_derived('corpus', 'vad') AS d USING (shard, key)",
    },
    open: read_derived,
};

const READ_CSV: TableFunction = TableFunction {
    page: Page {
        syntax: "read_csv(input [, options])",
        description: "The rows of CSV or TSV files, read into memory. The separator and the columns' types are found as in \
            [manifests](inputs.md#manifests), and the columns' names are in lower case, with `_` for a space.",
        options: &[(
            "header",
            "true",
            "Without one, the columns are `column0`, `column1` and so on",
        )],
        example: "SELECT key, text FROM read_csv('fixes.csv')",
    },
    open: |arguments, engine| {
        let has_header = arguments.options()?.flag("header")?.unwrap_or(true);
        in_memory(csv::read_csv(
            &arguments.inputs()?,
            has_header,
            &engine.layouts,
            &engine.resolver,
        )?)
    },
};

const READ_LINES: TableFunction = TableFunction {
    page: Page {
        syntax: "read_lines(input)",
        description: "The lines that are not blank, trimmed: `line`, `number`, `file`.",
        options: &[],
        example: "SELECT key FROM read_audio('corpus') WHERE key IN (SELECT line FROM read_lines('keep.txt'))",
    },
    open: |arguments, engine| {
        in_memory(lists::read_lines(&arguments.inputs()?, &engine.layouts, &engine.resolver)?)
    },
};

const READ_TEXT: TableFunction = TableFunction {
    page: Page {
        syntax: "read_text(input)",
        description: "Each text file whole: `key`, `text`, `file`. An empty input gives no rows.",
        options: &[],
        example: "SELECT key, length(text) FROM read_text('keep.txt')",
    },
    open: |arguments, engine| {
        in_memory(lists::read_texts(&arguments.inputs()?, &engine.layouts, &engine.resolver)?)
    },
};

const READ_SUBTITLES: TableFunction = TableFunction {
    page: Page {
        syntax: "read_subtitles(input)",
        description: "The cues of [SRT, WebVTT and TextGrid files](subtitles.md#reading): `key`, `tstart`, `tend`, `text`, \
            `speaker`, `tier`, `language`, `file`.",
        options: &[],
        example: "SELECT key, tstart, tend, text FROM read_subtitles('talk.srt')",
    },
    open: |arguments, engine| {
        in_memory(lists::read_subtitles(&arguments.inputs()?, &engine.layouts, &engine.resolver)?)
    },
};

const READ_RTTM: TableFunction = TableFunction {
    page: Page {
        syntax: "read_rttm(input)",
        description: "Speaker turns: `key`, `channel`, `tstart`, `tend`, `speaker`, `file`. An empty input gives no rows.",
        options: &[],
        example: "SELECT speaker, sum(tend - tstart) AS seconds FROM read_rttm('turns.rttm') GROUP BY speaker",
    },
    open: |arguments, engine| {
        in_memory(lists::read_rttm(&arguments.inputs()?, &engine.layouts, &engine.resolver)?)
    },
};

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    ALL.iter().for_each(|function| function.register(context, engine));
}

fn read_audio(arguments: &Arguments<'_>, engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let options = arguments.options()?;
    let corpus = engine.corpus(&arguments.inputs()?, options.text("layout")?)?;
    Ok(Recordings::table(&corpus, corpus.recordings_schema(&engine.resolver)?, engine))
}

fn read_webdataset(
    arguments: &Arguments<'_>,
    engine: &Arc<Engine>,
) -> Result<Arc<dyn TableProvider>> {
    let corpus = engine.corpus(&arguments.inputs()?, Some("webdataset"))?;
    Ok(Recordings::table(&corpus, corpus.columns(&engine.resolver)?.into_schema(), engine))
}

fn read_derived(arguments: &Arguments<'_>, engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let options = arguments.options()?;
    let folder = options
        .text("dir")?
        .filter(|folder| !folder.is_empty())
        .map(Location::parse)
        .transpose()?;
    let naming = Naming { kind: arguments.text(1)?, folder };
    let (inputs, check) = (arguments.inputs()?, options.flag("check")?.unwrap_or(true));
    let trees = engine.layouts.list(&inputs, &engine.resolver)?;
    let shards = derived::find(&trees, &naming, check, &engine.resolver)?;
    if shards.is_empty() {
        return Err(Error::invalid(format!(
            "{}: no audio shards, so no derived ones",
            inputs.join(", ")
        )));
    }
    let corpus = Corpus::of(shards);
    Ok(Recordings::table(&corpus, corpus.columns(&engine.resolver)?.into_schema(), engine))
}

fn in_memory(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}
