//! Runs the SQL tests in `tests/slt`, which are in the format of the `sqllogictest` crate.
//!
//! Each file has a session and a scratch folder of its own, with the files of [`inputs`] in it. The
//! folder is `~/` in queries, results and errors, and the working directory of `system` commands.
//! `connection NAME` before a record runs it in another session.
//!
//! Values have ` | ` between them, and are written `NULL` and `(empty)` where they would not show.
//! The column types are `T` for text, `I` for integers, `R` for floats, and `?` for any other.
//!
//! A query whose first line is `MEASURE rows, model_calls, decodes`, or some of those names, gives
//! these counts in place of its rows.

use std::process::Command;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use earrow::{Resources, Session};
use itertools::Itertools;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Record, Runner};

use crate::support::{SAMPLE, Scratch, sample, tone, wav};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slt");

macro_rules! files {
    ($($name:ident),* $(,)?) => {
        const FILES: &[&str] = &[$(concat!(stringify!($name), ".slt")),*];
        $(
            #[tokio::test(flavor = "multi_thread")]
            async fn $name() {
                run_file(concat!(stringify!($name), ".slt")).await;
            }
        )*
    };
}

files![
    align, arguments, audio, curate, inference, manifests, paths, randomness, segments, speakers,
    synthesis, text, transcribe
];

#[test]
fn every_file_is_listed() {
    let found = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(found.sorted().collect_vec(), FILES.iter().copied().sorted().collect_vec());
}

fn inputs() -> Scratch {
    let scratch = Scratch::new();
    for seconds in [1.0, 2.0, 2.25, 3.0, 4.0, 5.0, 10.0] {
        scratch.write(&format!("tones/{seconds}.wav"), tone(seconds));
    }
    for key in ["a", "b", "c", "d", "e"] {
        scratch.write(&format!("speech/{key}.flac"), sample("station.flac"));
    }
    scratch
        .write("sample.tar", std::fs::read(SAMPLE).unwrap())
        .write("kitchen.flac", sample("kitchen.flac"))
        .write("bad.wav", "<html>Not Found</html>")
        .write("stereo.wav", wav(44_100, 2, &[0; 44_100]))
        .write("silence.wav", wav(44_100, 1, &vec![0; 44_100 * 11]))
        .write("1001_samples.wav", wav(16_000, 1, &[1; 1001]));
    scratch
}

/// Runs every record of a file, and then reports all that failed.
async fn run_file(name: &str) {
    let scratch = inputs();
    let root = scratch.path("").display().to_string();
    let mut runner = Runner::new(|| async {
        Ok(Connection { session: Session::new(Resources::default()).unwrap(), root: root.clone() })
    });
    runner.with_column_validator(sqllogictest::strict_column_validator);
    // The default takes any run of white space for one space.
    runner.with_normalizer(String::clone);

    let mut failures = Vec::new();
    for record in sqllogictest::parse_file(format!("{FOLDER}/{name}")).unwrap() {
        // The crate would run the command in the working directory that all tests share.
        if let Record::System { command, loc, stdout, .. } = &record {
            assert!(stdout.is_none(), "a command's output is not compared, at {loc}");
            let status = Command::new("bash").args(["-ec", command]).current_dir(&root).status();
            assert!(status.unwrap().success(), "the command at {loc} failed");
        } else {
            failures.extend(runner.run_async(record).await.err());
        }
    }
    assert!(failures.is_empty(), "{}", failures.iter().join("\n"));
}

struct Connection {
    session: Session,
    /// The scratch folder, with a slash at its end.
    root: String,
}

/// The message of a query's error, with `~/` for the scratch folder.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct QueryError(String);

#[async_trait::async_trait]
impl AsyncDB for Connection {
    type Error = QueryError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, QueryError> {
        let sql = sql.replace("~/", &self.root);
        let output = match sql.strip_prefix("MEASURE ").and_then(|rest| rest.split_once('\n')) {
            Some((names, query)) => self.measure(names, query).await,
            None => self.query(&sql).await,
        };
        output.map_err(|error| QueryError(error.to_string().replace(&self.root, "~/")))
    }

    async fn shutdown(&mut self) {}
}

impl Connection {
    async fn query(&self, sql: &str) -> earrow::Result<DBOutput<DefaultColumnType>> {
        let frame = self.session.sql(sql).await?;
        let fields = frame.schema().fields();
        let types = fields.iter().map(|field| column_type(field.data_type())).collect();
        let batches = frame.collect().await?;
        let lines = batches.iter().flat_map(lines);
        let rows = lines.map(|line| vec![line.replace(&self.root, "~/")]).collect();
        Ok(DBOutput::Rows { types, rows })
    }

    async fn measure(&self, names: &str, sql: &str) -> earrow::Result<DBOutput<DefaultColumnType>> {
        let before = self.session.usage();
        let batches = self.session.sql(sql).await?.collect().await?;
        let after = self.session.usage();
        let count = |name| match name {
            "rows" => batches.iter().map(|batch| batch.num_rows() as u64).sum(),
            "model_calls" => after.model_calls - before.model_calls,
            "decodes" => after.decodes - before.decodes,
            _ => panic!("cannot measure {name}"),
        };
        let counts: Vec<u64> = names.split(", ").map(count).collect();
        let types = vec![DefaultColumnType::Integer; counts.len()];
        Ok(DBOutput::Rows { types, rows: vec![vec![counts.iter().join(" | ")]] })
    }
}

fn column_type(data_type: &DataType) -> DefaultColumnType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => DefaultColumnType::Text,
        _ if data_type.is_integer() => DefaultColumnType::Integer,
        _ if data_type.is_floating() => DefaultColumnType::FloatingPoint,
        _ => DefaultColumnType::Any,
    }
}

fn lines(batch: &RecordBatch) -> impl Iterator<Item = String> {
    let cell = |column: &dyn Array, row| match array_value_to_string(column, row).unwrap() {
        _ if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => "NULL".into(),
        text if text.is_empty() => "(empty)".into(),
        text => text,
    };
    (0..batch.num_rows())
        .map(move |row| batch.columns().iter().map(|column| cell(column, row)).join(" | "))
}
