//! Cutting the rows' audio on the workers, so that each recording is decoded once whatever the order of
//! the rows.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::folder::ExportFolder;
use super::format::Format;
use super::paths::suggest_map;
use super::rows::{ExportRow, SpilledRows};
use super::sample::{FileSpan, Sample, SampleAudio};
use super::spill::SpillWriter;
use crate::error::{Error, Result};
use crate::query::{Engine, bytes_of};
use crate::sources::Resolver;
use crate::sources::reference::{AudioRef, Kind};
use crate::sources::resolve::{Codec, EncodedAudio, Encoding};
use crate::storage::Location;
use crate::workers::in_order;

pub struct ClipCutter<'a> {
    engine: &'a Engine,
    encoder: Arc<ClipEncoder>,
}

struct ClipEncoder {
    resolver: Arc<Resolver>,
    encoding: Encoding,
    format: Format,
    /// The export's folder, and the name of its subfolder for clips that may be anywhere.
    clips: (Location, String),
    /// Where clips wait whose place the format dictates.
    staged_clips: Location,
    has_several_splits: bool,
    missed_loudness: AtomicU64,
}

impl<'a> ClipCutter<'a> {
    pub fn new(
        format: Format,
        encoding: Encoding,
        folder: &ExportFolder,
        rows: &SpilledRows,
        engine: &'a Engine,
    ) -> Result<Self> {
        let encoder = ClipEncoder {
            resolver: Arc::clone(&engine.resolver),
            encoding,
            format,
            clips: folder.clips(),
            staged_clips: folder.staged_clips()?,
            has_several_splits: rows.splits.len() > 1,
            missed_loudness: 0.into(),
        };
        Ok(Self { engine, encoder: Arc::new(encoder) })
    }

    /// How many of the clips so far could not be brought to the loudness that was asked for.
    pub fn missed_loudness(&self) -> u64 {
        self.encoder.missed_loudness.load(Ordering::Relaxed)
    }

    /// Gives `take` the sample of each row in `order`, and tells `report` how many are cut.
    pub fn for_each(
        &self,
        rows: &SpilledRows,
        order: &[usize],
        report: &mut dyn FnMut(usize) -> Result<()>,
        mut take: impl FnMut(usize, Sample) -> Result<()>,
    ) -> Result<()> {
        let mut sources = order.iter().map(|&row| rows.source(row)).dedup();
        let is_direct =
            if rows.needs_stored_order { sources.is_sorted() } else { sources.all_unique() };
        if is_direct {
            return self.cut(rows, order, report, take);
        }
        // The rows go back to recordings that they have left, or back in a compressed tar, so all clips are cut first and wait on disk.
        let (mut spill, mut waiting) = (SpillWriter::new()?, HashMap::new());
        let by_source = order.iter().copied().sorted_by_key(|&row| rows.source(row)).collect_vec();
        self.cut(rows, &by_source, report, |row, Sample { mut sound, .. }| {
            let bytes = if let Some(SampleAudio::Embedded(clip)) = &mut sound {
                std::mem::take(&mut clip.bytes)
            } else {
                Vec::new()
            };
            waiting.insert(row, (spill.put(&bytes)?, sound));
            Ok(())
        })?;
        let spilled = spill.finish()?;
        order.iter().filter_map(|row| waiting.remove_entry(row)).try_for_each(
            |(row, (place, mut sound))| {
                if let Some(SampleAudio::Embedded(clip)) = &mut sound {
                    clip.bytes = spilled.get(&place)?;
                }
                let ExportRow { name, fields, .. } = rows.get(row)?;
                take(row, Sample { name, fields, sound })
            },
        )
    }

    /// Like [`Self::for_each`], for an `order` in which the rows of a recording are together.
    fn cut(
        &self,
        rows: &SpilledRows,
        order: &[usize],
        report: &mut dyn FnMut(usize) -> Result<()>,
        mut take: impl FnMut(usize, Sample) -> Result<()>,
    ) -> Result<()> {
        let workers = self.engine.workers();
        let weigh = |&row: &usize| async move {
            let (split, row) = (rows.splits[rows.split(row)].clone(), rows.get(row));
            let rate = |own: u32| self.encoder.encoding.rate.unwrap_or(own);
            let audio = row.as_ref().ok().and_then(|row| row.audio.as_ref());
            (bytes_of(self.engine, audio, rate).await, (split, row))
        };
        let start = |(split, row): (String, Result<ExportRow>)| async move {
            let ExportRow { name, audio, fields } = row?;
            let (encoder, clip, called) = (Arc::clone(&self.encoder), audio.clone(), name.clone());
            let sound = workers
                .run(move || clip.map(|clip| encoder.cut(&clip, &split, &called)).transpose())
                .await
                .map_err(suggest_map)?;
            Ok::<_, Error>((Sample { name, fields, sound }, audio))
        };
        let (window, room) = (8 * workers.threads(), self.engine.resolver.budget().clips());
        let tasks =
            stream::iter(order).map(weigh).buffered(window).map(|(bytes, row)| (bytes, start(row)));
        let samples = futures::executor::block_on_stream(Box::pin(in_order(tasks, window, room)));
        for (position, cut) in samples.enumerate() {
            let (sample, audio) = cut?;
            let is_last_of_source = order
                .get(position + 1)
                .is_none_or(|&next| rows.source(next) != rows.source(order[position]));
            audio
                .iter()
                .filter(|_| is_last_of_source)
                .for_each(|audio| self.engine.resolver.release(audio));
            take(order[position], sample)?;
            report(position + 1)?;
        }
        Ok(())
    }
}

impl ClipEncoder {
    fn encode(&self, audio: &AudioRef, encoding: &Encoding) -> Result<EncodedAudio> {
        let clip = self.resolver.clip(audio, encoding)?;
        self.missed_loudness.fetch_add(clip.misses_loudness.into(), Ordering::Relaxed);
        Ok(clip)
    }

    fn cut(&self, audio: &AudioRef, split: &str, name: &str) -> Result<SampleAudio> {
        let (folder, clips) = &self.clips;
        // A thousand folders keep each to a size that file systems are good at.
        let spread =
            || format!("{:03}/{name}", twox_hash::XxHash3_64::oneshot(name.as_bytes()) % 1000);
        let span = match self.format {
            Format::Nemo | Format::Lhotse => self.refer(audio, &format!("{clips}/{}", spread()))?,
            Format::Kaldi => {
                self.write(audio, &self.encoding, folder, &format!("{clips}/{}", spread()))?
            }
            Format::AudioFolder => {
                self.write(audio, &self.encoding, &self.staged_clips.join(split)?, &spread())?
            }
            Format::LjSpeech { .. } => {
                let beside_list = match self.has_several_splits {
                    true => self.staged_clips.join(split)?,
                    false => self.staged_clips.clone(),
                };
                self.write(audio, &self.encoding, &beside_list, &format!("wavs/{name}"))?
            }
            _ => return self.encode(audio, &self.encoding).map(SampleAudio::Embedded),
        };
        Ok(SampleAudio::InFile(span))
    }

    /// Where `audio` is in its own file, or else in a clip that is written at `stem`.
    fn refer(&self, audio: &AudioRef, stem: &str) -> Result<FileSpan> {
        // Lhotse's manifest states the rate, so the file must have it for every reader.
        let own_rate = (self.format == Format::Lhotse)
            .then(|| self.resolver.info(&audio.source))
            .transpose()?;
        let encoding = Encoding {
            rate: self.encoding.rate.or(own_rate.map(|info| info.format.rate)),
            ..self.encoding
        };
        match self.in_original(audio, &encoding, &self.clips.0)? {
            Some(span) => Ok(span),
            None => self.write(audio, &encoding, &self.clips.0, stem),
        }
    }

    /// Writes `audio` in `folder`, at the path `stem` with a suffix, unless an earlier run has.
    fn write(
        &self,
        audio: &AudioRef,
        encoding: &Encoding,
        folder: &Location,
        stem: &str,
    ) -> Result<FileSpan> {
        let is_earlier_runs = |suffix: &&str| {
            folder
                .join(&format!("{stem}.{suffix}"))
                .and_then(|file| file.stat())
                .is_ok_and(|meta| meta.is_some())
        };
        let path = match self.encoding.codec.unwrap_or(Codec::Flac).suffix() {
            suffix if is_earlier_runs(&suffix) => format!("{stem}.{suffix}"),
            _ => {
                let clip = self.encode(audio, encoding)?;
                let path = format!("{stem}.{}", clip.suffix);
                folder.join(&path)?.create(&clip.bytes).map(|_| path)?
            }
        };
        let file = folder.join(&path)?.canonical()?;
        let span = self.span(&self.resolver.refer_to_file(&file, None)?, file)?;
        Ok(FileSpan { written_as: Some(path), ..span })
    }

    /// Where `audio` is in its own file, if a manifest can say that and the file is as asked for.
    fn in_original(
        &self,
        audio: &AudioRef,
        encoding: &Encoding,
        output: &Location,
    ) -> Result<Option<FileSpan>> {
        // What is in the output folder may be the clips of an export that this one replaces.
        let is_in_output =
            audio.source.place.uri.starts_with(&format!("{}/", output.canonical()?.uri()));
        if audio.source.place.kind != Kind::File || is_in_output {
            return Ok(None);
        }
        let span = self.span(audio, Location::parse(&audio.source.place.uri)?)?;
        let can_say_channels = match span.channel {
            _ if span.channels == 1 => true,
            Some(_) => self.format == Format::Lhotse,
            None => self.encoding.keep_channels,
        };
        let can_point = can_say_channels
            && !span.frames.is_empty()
            && span.file.as_local().is_some()
            && self.resolver.suffix_if_unchanged(audio, encoding)?.is_some();
        Ok(can_point.then_some(span))
    }

    fn span(&self, audio: &AudioRef, file: Location) -> Result<FileSpan> {
        let info = self.resolver.info(&audio.source)?;
        let (rate, channels) = (info.format.rate, info.format.channels);
        Ok(FileSpan {
            file,
            written_as: None,
            rate,
            channels,
            file_frames: info.frames,
            frames: audio.stretch.frames(info.frames, rate),
            channel: audio.stretch.channel,
        })
    }
}
