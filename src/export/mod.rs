//! Training sets: the rows of a job or a query, with their audio cut from the originals.
//!
//! An export goes in three steps. [`rows`] runs the query into a temporary file, and hashes what it
//! gave. [`clips`] cuts the audio, recording by recording, while a [`Layout`] writes the files into
//! a staging area named by that hash, where a rerun finds them. Then [`folder`] moves them into place.

mod card;
mod clips;
mod derived;
mod folder;
mod hugging_face;
mod layout;
mod manifests;
mod paths;
mod private;
mod provenance;
mod rows;
mod selection;
mod shelf;
mod tensors;
mod times;
mod webdataset;

use std::fs::File;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use itertools::Itertools;

use self::clips::{Cutter, Sound};
pub use self::derived::derived;
use self::folder::{Folder, Staged};
pub use self::paths::Roots;
use self::rows::Rows;
pub use self::rows::is_split_name;
pub use self::selection::Selection;
use crate::error::{Error, Result};
use crate::jobs::scratch_file;
use crate::query::{Engine, Settings};
use crate::sources::resolve::Encoding;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    HuggingFace,
    WebDataset { gzip: bool },
    Nemo,
    Lhotse,
    Tensors { batch_size: usize },
}

#[derive(Debug)]
pub struct Export {
    pub selection: Selection,
    pub output: String,
    pub format: Format,
    pub encoding: Encoding,
    pub shuffle: bool,
    pub max_file_bytes: u64,
    pub roots: Roots,
    pub overwrite: bool,
}

/// What an export holds of one split.
#[derive(serde::Serialize)]
pub struct Split {
    pub name: String,
    pub files: usize,
    pub rows: u64,
    pub seconds: f64,
    pub bytes: u64,
}

/// One row, ready to be written.
struct Sample {
    /// Unique in the export, and safe where the format writes it, such as in a file's name.
    name: String,
    /// One row, of the columns other than the audio.
    fields: RecordBatch,
    sound: Option<Sound>,
}

/// A format's files.
trait Layout {
    /// The path of a split's file `index`, of `count`.
    fn path(&self, split: &str, index: usize, count: usize) -> String;

    fn begin(&self, file: File) -> Result<Box<dyn Writer>>;

    /// The paths and texts of files that describe the others. They are put in place last.
    fn descriptions(&self, _splits: &[Split]) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// One file of one split.
trait Writer {
    /// Whether the file would still be within `limit` bytes with `sample` in it.
    fn has_room(&self, _sample: &Sample, _limit: u64) -> Result<bool> {
        Ok(true)
    }

    fn write(&mut self, sample: Sample) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<File>;
}

impl Export {
    /// Writes whatever of the export its folder does not hold yet. `progress` gets the rows done, and how many
    /// there are, and can stop it.
    pub async fn run(
        self,
        engine: &Arc<Engine>,
        settings: Settings,
        mut progress: impl FnMut(u64, u64) -> Result<()> + Send + 'static,
    ) -> Result<Vec<Split>> {
        let folder = Folder::open(&self.output)?;
        let selected = self.selection.plan(engine, settings, self.format).await?;
        let provenance = selected.provenance.clone();
        // Everything that the files depend on, beside the rows. Lhotse's have their own folder in them.
        let place = (self.format == Format::Lhotse).then(|| folder.clips().0.uri());
        let how = format!(
            "{:?} {:?} {} {} {provenance} {place:?} {}",
            self.format,
            self.encoding,
            self.shuffle,
            self.max_file_bytes,
            env!("CARGO_PKG_VERSION")
        );
        let rows = Rows::read(selected, &self.roots, &how).await?;
        let engine = Arc::clone(engine);
        let write = move || self.write(folder, &rows, provenance, &engine, &mut progress);
        SpawnedTask::spawn_blocking(write).join_unwind().await.map_err(Error::internal)?
    }

    fn write(
        &self,
        mut folder: Folder,
        rows: &Rows,
        provenance: String,
        engine: &Engine,
        progress: &mut dyn FnMut(u64, u64) -> Result<()>,
    ) -> Result<Vec<Split>> {
        folder = folder.occupy()?;
        if let Some(files) = folder.begin(rows.digest, self.overwrite)? {
            tracing::info!("nothing new to do");
            return Ok(totals(&rows.splits, &files));
        }
        let mut order = rows.order(self.shuffle.then_some(self.selection.seed));
        let layout: Box<dyn Layout> = match self.format {
            Format::HuggingFace => {
                Box::new(hugging_face::HuggingFace::new(rows, self.encoding.rate, provenance)?)
            }
            Format::WebDataset { gzip } => Box::new(webdataset::WebDataset { gzip }),
            Format::Nemo => Box::new(manifests::Nemo),
            Format::Lhotse => Box::new(manifests::Lhotse),
            Format::Tensors { batch_size } => {
                Box::new(tensors::Tensors::new(rows, &order, batch_size)?)
            }
        };

        let mut files = folder.staged(&rows.splits)?;
        let mut to_skip = totals(&rows.splits, &files).iter().map(|split| split.rows).collect_vec();
        order.retain(|&row| {
            to_skip[rows.split(row)]
                .checked_sub(1)
                .map(|left| to_skip[rows.split(row)] = left)
                .is_none()
        });
        if order.len() < rows.len() {
            tracing::info!(
                "carrying on after the {} rows that an earlier run wrote",
                rows.len() - order.len()
            );
        }

        let mut open: Vec<Option<(Box<dyn Writer>, Staged)>> =
            rows.splits.iter().map(|_| None).collect();
        let close = |(writer, file): (Box<dyn Writer>, Staged), files: &mut Vec<Staged>| {
            folder.stage(writer.finish()?, file).map(|file| files.push(file))
        };
        let cutter = Cutter::new(self.format, self.encoding, &folder, engine);
        let mut report =
            |done: usize| progress((rows.len() - order.len() + done) as u64, rows.len() as u64);
        cutter.for_each(rows, &order, &mut report, |row, sample| {
            let (split, name) = (rows.split(row), &rows.splits[rows.split(row)]);
            if let Some((writer, _)) = &open[split]
                && !writer.has_room(&sample, self.max_file_bytes)?
            {
                open[split].take().map(|full| close(full, &mut files)).transpose()?;
            }
            let (writer, file) = match &mut open[split] {
                Some(current) => current,
                none => {
                    let last = files.iter().rfind(|file| file.split == *name);
                    let file = Staged::new(name, last.map_or(0, |last| last.index + 1));
                    none.insert((layout.begin(scratch_file()?)?, file))
                }
            };
            file.rows += 1;
            file.seconds += sample.sound.as_ref().map_or(0.0, Sound::seconds);
            writer.write(sample)
        })?;
        open.into_iter().flatten().try_for_each(|last| close(last, &mut files))?;

        let splits = totals(&rows.splits, &files);
        for split in splits.iter().filter(|split| split.rows == 0) {
            tracing::warn!(
                "no row fell into the split {}, so it has no file; --split-by can give smaller groups of rows",
                split.name
            );
        }
        let counts = files.iter().counts_by(|file| file.split.clone());
        files
            .iter_mut()
            .for_each(|file| file.path = layout.path(&file.split, file.index, counts[&file.split]));
        folder.finish(files, layout.descriptions(&splits))?;
        Ok(splits)
    }
}

fn totals(splits: &[String], files: &[Staged]) -> Vec<Split> {
    let total = |name: &String| {
        let own = || files.iter().filter(|file| file.split == *name);
        let (rows, bytes) = (own().map(|file| file.rows).sum(), own().map(|file| file.bytes).sum());
        Split {
            name: name.clone(),
            files: own().count(),
            rows,
            bytes,
            seconds: own().fold(0.0, |sum, file| sum + file.seconds),
        }
    };
    splits.iter().map(total).collect()
}

/// The one row of `fields` as a JSON object, without its NULLs.
fn to_json(fields: &RecordBatch) -> Result<serde_json::Map<String, serde_json::Value>> {
    let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
    writer.write(fields)?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}
