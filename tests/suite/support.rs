//! Scratch folders, made-up audio, and ways to run earrow.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray, StructArray};
use arrow::util::display::array_value_to_string;
use earrow::{Resources, Session, Usage};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

pub const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sample-flac-000.tar");

/// A recipe that runs no model: a row for each whole second of each recording.
pub const SECONDS: &str = "-- $label = 'a' -- any text
SELECT shard, key AS src_key, second, $label AS label, slice(audio, second, second + 1) AS audio
FROM (SELECT shard, key, audio, unnest(range(0, floor(duration(audio))::BIGINT)) AS second FROM recordings)";

/// A recipe that decodes: each recording's highest sample.
pub const HIGHEST: &str =
    "SELECT shard, key AS src_key, audio, array_max(samples(audio)) AS highest FROM recordings";

/// A member of the sample shard.
pub fn sample(name: &str) -> Vec<u8> {
    let mut archive = tar::Archive::new(fs::File::open(SAMPLE).unwrap());
    let mut entries = archive.entries().unwrap().map(Result::unwrap);
    let mut bytes = Vec::new();
    entries
        .find(|entry| entry.path_bytes() == name.as_bytes())
        .unwrap()
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

/// A WAV file of interleaved `data`. `tag` is 1 for integers and 3 for floats.
pub fn wav_of(tag: u16, bits: u16, rate: u32, channels: u16, data: &[u8]) -> Vec<u8> {
    let frame = channels * bits / 8;
    let size = data.len() as u32;
    let parts: [&[u8]; 13] = [
        b"RIFF",
        &(36 + size).to_le_bytes(),
        b"WAVEfmt ",
        &16_u32.to_le_bytes(),
        &tag.to_le_bytes(),
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &(rate * u32::from(frame)).to_le_bytes(),
        &frame.to_le_bytes(),
        &bits.to_le_bytes(),
        b"data",
        &size.to_le_bytes(),
        data,
    ];
    parts.concat()
}

pub fn wav(rate: u32, channels: u16, samples: &[i16]) -> Vec<u8> {
    wav_of(
        1,
        16,
        rate,
        channels,
        &samples.iter().flat_map(|sample| sample.to_le_bytes()).collect_vec(),
    )
}

/// A quiet tone at 16 kHz, which is not speech.
pub fn tone(seconds: f64) -> Vec<u8> {
    wav(
        16_000,
        1,
        &(0..(seconds * 16_000.0) as usize)
            .map(|n| ((n as f64 * 0.1).sin() * 1000.0) as i16)
            .collect_vec(),
    )
}

/// Noise at 16 kHz, so that no two seconds are alike.
pub fn noise(seed: u32, seconds: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(seed), |state| {
        Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    });
    wav(
        16_000,
        1,
        &states.map(|state| (state >> 16) as i16 / 2).take(16_000 * seconds).collect_vec(),
    )
}

pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        if name.len() < 100 {
            // The builder would tidy the name.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_cksum();
            builder.append(&header, *bytes).unwrap();
        } else {
            builder.append_data(&mut header, name, *bytes).unwrap();
        }
    }
    builder.into_inner().unwrap()
}

/// A NumPy file of `data`, which is in the dtype `descr`. `shape` is a Python tuple.
pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

/// A Parquet file of Hugging Face audio cells, each with a text, in row groups of two.
pub fn hf_parquet(rows: &[(Option<&[u8]>, &str, &str)]) -> Vec<u8> {
    let bytes: ArrayRef = Arc::new(rows.iter().map(|row| row.0).collect::<BinaryArray>());
    let paths: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)));
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.2)));
    let audio: ArrayRef =
        Arc::new(StructArray::try_from(vec![("bytes", bytes), ("path", paths)]).unwrap());
    let batch = RecordBatch::try_from_iter([("audio", audio), ("text", texts)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A folder that is the working directory of commands, and `~` in SQL.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn rename(&self, from: &str, to: &str) -> &Self {
        fs::rename(self.path(from), self.path(to)).unwrap();
        self
    }

    /// Changes the file `name` in place.
    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> &Self {
        let mut bytes = fs::read(self.path(name)).unwrap();
        change(&mut bytes);
        self.write(name, bytes)
    }

    /// The paths of the files below `folder`, sorted.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let root = self.path(folder);
        let files = walkdir::WalkDir::new(&root)
            .into_iter()
            .filter_map(Result::ok)
            .filter(|entry| entry.file_type().is_file());
        files
            .map(|entry| entry.path().strip_prefix(&root).unwrap().to_string_lossy().into())
            .sorted()
            .collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_earrow"));
        command.current_dir(self.0.path()).args(arguments);
        command
    }

    /// Runs earrow with `line`, split at its spaces.
    pub fn earrow(&self, line: &str) -> Ran {
        self.run(&line.split(' ').collect_vec())
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// The rows of the last of the statements in `sql`, each as its values with `|` between them.
    pub fn try_query(&self, sql: &str) -> earrow::Result<(Vec<String>, Usage)> {
        let root = self.path("");
        let root = root.to_str().unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (session, mut batches) = (Session::new(Resources::default())?, Vec::new());
            for statement in sql.replace("~/", root).split(";\n") {
                batches = session.sql(statement).await?.collect().await?;
            }
            let rows = batches.iter().flat_map(|batch| {
                (0..batch.num_rows()).map(|row| {
                    batch
                        .columns()
                        .iter()
                        .map(|column| array_value_to_string(column, row).unwrap())
                        .join("|")
                })
            });
            Ok((rows.map(|row| row.replace(root, "~/")).collect(), session.usage()))
        })
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.try_query(sql).unwrap().0
    }

    #[track_caller]
    pub fn error(&self, sql: &str) -> String {
        self.try_query(sql).unwrap_err().to_string().replace(self.path("").to_str().unwrap(), "~/")
    }

    /// The rows in the Parquet files below `folder`, as a reader who knows nothing of commit markers counts them.
    pub fn plain_count(&self, folder: &str) -> usize {
        let rows = |name: &String| {
            let file = fs::File::open(self.path(folder).join(Path::new(name))).unwrap();
            parquet::file::metadata::ParquetMetaDataReader::new()
                .parse_and_finish(&file)
                .unwrap()
                .file_metadata()
                .num_rows() as usize
        };
        self.files(folder).iter().map(rows).sum()
    }
}

/// The exit status and output of one run of earrow.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` in: {}", self.stderr);
        self
    }

    /// Asserts that earrow ended with status 1 and one line of error, which has `text`.
    #[track_caller]
    pub fn refuses(self, text: &str) {
        let ran = self.exits(1).says(text);
        assert_eq!(
            ran.stderr.lines().skip_while(|line| !line.starts_with("error: ")).count(),
            1,
            "{}",
            ran.stderr
        );
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in: {text}");
}

/// All `cases` of a long sweep if `EARROW_SWEEP` is set, and otherwise a seeded one from each of
/// `count` equal runs of them.
pub fn sweep<T: Clone>(cases: &[T], count: usize) -> Vec<T> {
    if std::env::var_os("EARROW_SWEEP").is_some_and(|value| !value.is_empty()) {
        return cases.to_vec();
    }
    let mut draws = earrow_signal::segments::Draws::new(0, b"");
    let pick = |n: usize| {
        let run = &cases[cases.len() * n / count..cases.len() * (n + 1) / count];
        run[(draws.uniform() * run.len() as f64) as usize].clone()
    };
    (0..count).map(pick).collect()
}
