//! Writing an export: from its query to its files, in place.

use std::sync::Arc;

use itertools::Itertools;

use super::clips::ClipCutter;
use super::folder::ExportFolder;
use super::format::{FileFormat, Format, Split, SplitWriter};
use super::paths::MovedRoots;
use super::record::StagedFile;
use super::rows::{ReadOptions, SpilledRows};
use super::sample::SampleAudio;
use super::selection::RowSelection;
use super::upload::{Upload, is_hub};
use super::{
    audiofolder, hugging_face, kaldi, ljspeech, manifests, missing, subtitles, tensors, webdataset,
};
use crate::error::Result;
use crate::jobs::{blocking, scratch_file};
use crate::query::{Engine, Settings};
use crate::sources::resolve::Encoding;
use crate::storage::Location;

/// An export whose options have been checked.
#[derive(Debug)]
pub struct ExportSpec {
    pub selection: RowSelection,
    pub output: String,
    pub format: Format,
    pub encoding: Encoding,
    pub shuffle: bool,
    pub max_file_bytes: u64,
    pub roots: MovedRoots,
    pub overwrite: bool,
    pub skip_missing: bool,
    /// Whether a repository on the Hub may be public.
    pub public: bool,
}

impl ExportSpec {
    /// Writes whatever of the export its folder does not hold yet. `progress` gets the rows done, and how many
    /// there are, and can stop it. `upload_progress` gets the bytes that the Hub has, and their total.
    pub async fn run(
        mut self,
        engine: &Arc<Engine>,
        settings: Settings,
        mut progress: impl FnMut(u64, u64) -> Result<()> + Send + 'static,
        upload_progress: impl Fn(u64, u64) + Clone + Send + Sync + 'static,
    ) -> Result<Vec<Split>> {
        let mut upload = match is_hub(&self.output) {
            true => Some(Upload::open(&self.output, self.public).await?),
            false => None,
        };
        let [output, records] = match &upload {
            Some(upload) => {
                [upload.folder(), upload.cache.clone()].map(|path| Location::Local(path).uri())
            }
            None => [self.output.clone(), self.output.clone()],
        };
        let folder = ExportFolder::open(&output)?;
        let selected = self.selection.plan(engine, settings, self.format, &records).await?;
        let provenance = selected.provenance.clone();
        // Everything that the files depend on, beside the rows.
        let place = self.format.has_absolute_paths().then(|| folder.clips().0.uri());
        let how = format!(
            "{:?} {:?} {} {} {provenance} {place:?} {}",
            self.format,
            self.encoding,
            self.shuffle,
            self.max_file_bytes,
            env!("CARGO_PKG_VERSION")
        );
        let options = ReadOptions {
            roots: &self.roots,
            how: &how,
            pad: self.encoding.pad,
            skip_missing: self.skip_missing,
        };
        let rows = SpilledRows::read(selected, &options, engine).await?;
        if let Some(upload) = &mut upload {
            if let Some(files) = upload.begin(rows.digest, self.overwrite)? {
                tracing::info!("nothing new to do");
                return Ok(totals(&rows.splits, &files));
            }
            // The folder in the cache has this export, or one that a stopped run left.
            self.overwrite = !folder.holds(rows.digest);
        }
        if self.overwrite || !folder.holds(rows.digest) {
            missing::refuse(&rows.missing)?;
        }
        if let Some(upload) = &mut upload {
            upload.create().await?;
        }
        let engine = Arc::clone(engine);
        let splits =
            blocking(move || self.write(folder, &rows, provenance, &engine, &mut progress)).await?;
        if let Some(upload) = upload {
            upload.send(upload_progress).await?;
        }
        Ok(splits)
    }

    fn write(
        &self,
        mut folder: ExportFolder,
        rows: &SpilledRows,
        provenance: String,
        engine: &Engine,
        progress: &mut dyn FnMut(u64, u64) -> Result<()>,
    ) -> Result<Vec<Split>> {
        folder = folder.occupy()?;
        if let Some(files) = folder.begin(rows.digest, self.overwrite)? {
            if !is_hub(&self.output) {
                tracing::info!("nothing new to do");
            }
            return Ok(totals(&rows.splits, &files));
        }
        rows.planned.iter().try_for_each(|(plan, assignment)| plan.save(assignment))?;
        let mut order = rows.order(self.shuffle.then_some(self.selection.seed));
        let format: Box<dyn FileFormat> = match self.format {
            Format::HuggingFace => {
                Box::new(hugging_face::HuggingFace::new(rows, self.encoding.rate, provenance)?)
            }
            Format::WebDataset { gzip } => Box::new(webdataset::WebDataset { gzip }),
            Format::Nemo => Box::new(manifests::Nemo),
            Format::Lhotse => Box::new(manifests::Lhotse),
            Format::LjSpeech { lists_speakers } => {
                Box::new(ljspeech::LjSpeech::new(rows, lists_speakers)?)
            }
            Format::AudioFolder => {
                Box::new(audiofolder::AudioFolder::new(rows, &order, provenance)?)
            }
            Format::Kaldi => Box::new(kaldi::Kaldi::new(rows)?),
            Format::Subtitles(format) => Box::new(subtitles::Subtitles::new(format, rows, &order)?),
            Format::Tensors { batch_size } => {
                Box::new(tensors::Tensors::new(rows, &order, batch_size)?)
            }
        };

        let mut files = folder.staged(&rows.splits)?;
        let mut to_skip = totals(&rows.splits, &files).iter().map(|split| split.rows).collect_vec();
        order.retain(|&row| {
            let left = &mut to_skip[rows.split(row)];
            std::mem::replace(left, left.saturating_sub(1)) == 0
        });
        if order.len() < rows.len() {
            tracing::info!(
                "carrying on after the {} rows that an earlier run wrote",
                rows.len() - order.len()
            );
        }

        let mut open: Vec<Option<(Box<dyn SplitWriter>, StagedFile)>> =
            rows.splits.iter().map(|_| None).collect();
        let close = |(writer, file): (Box<dyn SplitWriter>, StagedFile),
                     files: &mut Vec<StagedFile>| {
            folder.stage(writer.finish()?, file).map(|file| files.push(file))
        };
        let cutter = ClipCutter::new(self.format, self.encoding, &folder, rows, engine)?;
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
                    let file = StagedFile::new(name, last.map_or(0, |last| last.index + 1));
                    none.insert((format.begin(scratch_file()?)?, file))
                }
            };
            file.rows += 1;
            file.seconds += sample.sound.as_ref().map_or(0.0, SampleAudio::seconds);
            writer.write(sample)
        })?;
        open.into_iter().flatten().try_for_each(|last| close(last, &mut files))?;

        if let count @ 1.. = cutter.missed_loudness() {
            tracing::warn!(
                "{count} of {} clips could not reach the loudness: they are silent, or would clip and stay quieter",
                order.len()
            );
        }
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
            .for_each(|file| file.path = format.path(&file.split, file.index, counts[&file.split]));
        folder.finish(files, format.descriptions(&splits))?;
        Ok(splits)
    }
}

fn totals(splits: &[String], files: &[StagedFile]) -> Vec<Split> {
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
