//! NeMo and Lhotse manifests: a line of JSON for each row, which points at its audio.

use std::fs::File;

use serde_json::{Map, Value as Json, json};

use super::format::{FileFormat, SplitWriter};
use super::lines::Lines;
use super::sample::{FileSpan, Sample, to_json};
use crate::error::Result;
use crate::sources::columns::KEY;
use crate::sources::record::TEXT;

type Fields = Map<String, Json>;

pub struct Nemo;

impl FileFormat for Nemo {
    fn path(&self, split: &str, _: usize, _: usize) -> String {
        format!("{split}.jsonl")
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        Ok(Lines::plain(file, |sample| line(sample, nemo)))
    }
}

pub struct Lhotse;

impl FileFormat for Lhotse {
    fn path(&self, split: &str, _: usize, _: usize) -> String {
        format!("cuts_{split}.jsonl.gz")
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        Ok(Lines::gzip(file, |sample| line(sample, cut)))
    }
}

fn line(sample: &Sample, to_object: fn(&str, &FileSpan, Fields) -> Json) -> Result<String> {
    let mut fields = to_json(&sample.fields)?;
    if !fields.contains_key(TEXT) {
        let text = fields.shift_remove("txt");
        fields.extend(text.map(|text| (TEXT.into(), text)));
    }
    Ok(to_object(&sample.name, sample.span()?, fields).to_string())
}

impl FileSpan {
    fn seconds(&self, frames: u64) -> f64 {
        frames as f64 / f64::from(self.rate)
    }

    fn start_and_duration(&self) -> (f64, f64) {
        (self.seconds(self.frames.start), self.seconds(self.frames.end - self.frames.start))
    }
}

/// A line of a NeMo manifest. NeMo looks for a relative path beside the manifest, so written clips can
/// move with it.
fn nemo(name: &str, span: &FileSpan, fields: Fields) -> Json {
    let (start, duration) = span.start_and_duration();
    let mut line = Fields::new();
    line.insert(
        "audio_filepath".into(),
        span.written_as.clone().unwrap_or_else(|| span.file.to_string()).into(),
    );
    line.extend((span.frames != (0..span.file_frames)).then(|| ("offset".into(), start.into())));
    line.insert("duration".into(), duration.into());
    // The rows' own fields of these names were about another file. Given a rate, NeMo does not open
    // the file, and takes `duration` for all of it.
    let stale =
        ["audio_filepath", "audio_filename", "offset", "duration", "sampling_rate", "sample_rate"];
    line.extend(fields.into_iter().filter(|(name, _)| !stale.contains(&name.as_str())));
    if let Some(language) = line.get("language").cloned() {
        line.insert("lang".into(), language);
    }
    line.entry(KEY).or_insert_with(|| name.into());
    line.into()
}

/// A cut of a Lhotse manifest. Lhotse takes a relative path from the working directory, so all are absolute.
fn cut(name: &str, span: &FileSpan, mut fields: Fields) -> Json {
    let (start, duration) = span.start_and_duration();
    let (path, all_channels) = (span.file.to_string(), (0..span.channels).collect::<Vec<_>>());
    let recording_id = match span.written_as {
        Some(_) => name.to_owned(),
        None => format!(
            "{}-{:08x}",
            super::paths::safe_name(&span.file.name()),
            twox_hash::XxHash3_64::oneshot(path.as_bytes()) as u32
        ),
    };
    let (kind, channel) = match span.channel {
        None if span.channels > 1 => ("MultiCut", json!(all_channels)),
        channel => ("MonoCut", json!(channel.unwrap_or(0))),
    };
    let mut supervision = json!({"id": name, "recording_id": recording_id, "start": 0.0, "duration": duration, "channel": channel});
    for (field, value) in
        [TEXT, "language", "speaker", "gender"].map(|field| (field, fields.shift_remove(field)))
    {
        if let Some(value) = value {
            supervision[field] =
                value.as_str().map_or_else(|| value.to_string(), String::from).into();
        }
    }
    supervision["custom"] = fields.into();
    let source = json!({"type": if span.file.as_local().is_some() { "file" } else { "url" }, "channels": all_channels, "source": path});
    let recording = json!({
        "id": recording_id, "sources": [source], "sampling_rate": span.rate, "num_samples": span.file_frames,
        "duration": span.seconds(span.file_frames), "channel_ids": all_channels,
    });
    json!({"id": name, "start": start, "duration": duration, "channel": channel, "supervisions": [supervision], "recording": recording, "type": kind})
}
