use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::{Itertools, izip};
use twox_hash::XxHash3_128;

use super::values::{floats, integers, keys, lists, segments, structure};
use crate::align::{Clip, ClipRules, Flaw, HeardWord, Source};
use crate::budget::too_large;
use crate::error::{About, Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::Segment;
use crate::sources::subtitles;
use crate::sources::text_file::decode_text;

const NAME: &str = "match_text";

pub const MATCH_TEXT: Function = Function {
    name: NAME,
    syntax: "match_text(words, text, speech [, options])",
    description: "Finds the `words` that `transcribe` heard in a book, subtitles or another loose text, and cuts the `speech` that \
        `vad` found into clips of its sentences. Gives a list of `{i, imax, tstart, tend, text, heard, flaw, text_start, text_end, \
        text_length}`, made for `unnest`. See [Alignment](align.md#the-rows).",
    example: "SELECT unnest(match_text(transcribe(audio, {timestamps: 'words'})['words'], text, vad(audio))) AS clip\nFROM read_audio('corpus')",
    arguments: &[Argument::List, Argument::Any, Argument::List],
    constants: &[],
    options: &[
        ("min_seconds", "2", "A shorter sentence is joined to a neighbour"),
        ("max_seconds", "30", "A longer sentence is cut at its punctuation"),
    ],
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(bind),
};

/// A recording's clips, and the number of characters in its text.
type Matched = (Vec<Clip>, usize);

fn bind(options: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let rules = ClipRules {
        min_seconds: options.seconds("min_seconds")?.unwrap_or(2.0),
        max_seconds: options.limit("max_seconds")?.unwrap_or(30.0),
    };
    if rules.min_seconds > rules.max_seconds {
        return Err(Error::invalid(format!("{NAME}: min_seconds is over max_seconds")));
    }
    let engine = Arc::clone(engine);
    Ok(Box::new(move |columns| {
        let texts = match columns[1].data_type().is_binary() {
            true => Arc::clone(&columns[1]),
            false => cast(&columns[1], &DataType::Utf8View)?,
        };
        let texts = cast(&texts, &DataType::BinaryView)?;
        let row = |(words, text, speech): (Option<ArrayRef>, Option<&[u8]>, Option<ArrayRef>)| {
            let Some(speech) = speech else { return Ok(None) };
            let source = indexed(text.unwrap_or_default(), &engine)?;
            let (texts, times) = words.map(|words| heard(&words)).transpose()?.unzip();
            let words = texts.iter().flatten().zip(times.iter().flatten());
            let words =
                words.filter_map(|(text, &seconds)| Some(HeardWord { text: text?, seconds }));
            let clips =
                source.clips(&words.collect_vec(), &joined(segments(NAME, &speech)?), &rules);
            Ok::<_, Error>(Some((clips, source.length())))
        };
        let rows = izip!(
            columns[0].as_list::<i32>().iter(),
            texts.as_binary_view(),
            columns[2].as_list::<i32>().iter()
        );
        Ok(column(&rows.map(row).collect::<Result<Vec<_>>>()?))
    }))
}

/// The texts and the times of a list of `words`.
fn heard(words: &dyn Array) -> Result<(StringArray, Vec<Segment>)> {
    match words.as_struct_opt().and_then(|fields| fields.column_by_name("word")) {
        Some(texts) => Ok((keys(texts)?, segments(NAME, words)?)),
        None if words.is_empty() => Ok((StringArray::new_null(0), Vec::new())),
        None => Err(Error::invalid(format!(
            "{NAME}: a word is {{tstart, tend, word}}, not {}",
            words.data_type()
        ))),
    }
}

/// `speech` in order, with any segments that touch as one.
fn joined(speech: Vec<Segment>) -> Vec<Segment> {
    let sorted = speech.into_iter().sorted_by(|a, b| a.start.total_cmp(&b.start));
    sorted
        .coalesce(|a, b| {
            if b.start <= a.end { Ok(Segment { end: a.end.max(b.end), ..a }) } else { Err((a, b)) }
        })
        .collect()
}

/// The index of `text`, or of its words if it is subtitles. One book may be the text of many recordings, so the last is kept.
fn indexed(text: &[u8], engine: &Engine) -> Result<Arc<Source>> {
    let (hash, mut last) = (XxHash3_128::oneshot(text), engine.last_source.lock());
    if let Some((_, source)) = last.as_ref().filter(|(known, _)| *known == hash) {
        return Ok(Arc::clone(source));
    }
    let room = engine.resolver.budget().manifest().min(Source::MAX_BYTES);
    if text.len() * Source::BYTES_PER_BYTE > room {
        return Err(too_large("the index of the text", text.len() * Source::BYTES_PER_BYTE, room)
            .about(NAME));
    }
    let text = subtitles::spoken_text(decode_text(text.into()).about(NAME)?).about(NAME)?;
    Ok(Arc::clone(&last.insert((hash, Arc::new(Source::new(text)))).1))
}

fn column(rows: &[Option<Matched>]) -> ArrayRef {
    let recordings = || rows.iter().flatten();
    let clips = || recordings().flat_map(|(clips, _)| clips);
    let for_each_clip = |of: fn(&Matched) -> usize| {
        integers(recordings().flat_map(|row| row.0.iter().map(move |_| of(row))))
    };
    let place = |of: fn(&std::ops::Range<usize>) -> usize| -> ArrayRef {
        Arc::new(
            clips().map(|clip| Some(of(&clip.text.as_ref()?.1) as i64)).collect::<Int64Array>(),
        )
    };
    let texts = |of: fn(&Clip) -> Option<&str>| -> ArrayRef {
        Arc::new(clips().map(of).collect::<StringArray>())
    };
    // Rounded to milliseconds, a time prints as the decimal that it is.
    let times = |of: fn(&Segment) -> f64| {
        floats(clips().map(|clip| (of(&clip.seconds) * 1e3).round() / 1e3))
    };
    let items = structure([
        ("i", integers(recordings().flat_map(|(clips, _)| 0..clips.len()))),
        ("imax", for_each_clip(|(clips, _)| clips.len() - 1)),
        ("tstart", times(|seconds| seconds.start)),
        ("tend", times(|seconds| seconds.end)),
        ("text", texts(|clip| Some(&clip.text.as_ref()?.0))),
        ("heard", texts(|clip| Some(&clip.heard))),
        ("flaw", texts(|clip| clip.flaw.map(name))),
        ("text_start", place(|characters| characters.start)),
        ("text_end", place(|characters| characters.end)),
        ("text_length", for_each_clip(|&(_, length)| length)),
    ]);
    lists(items, &rows.iter().map(|row| row.as_ref().map(|(clips, _)| clips.len())).collect_vec())
}

fn name(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::NotInText => "not_in_text",
        Flaw::PartialSentence => "partial_sentence",
        Flaw::NoPause => "no_pause",
        Flaw::TooShort => "too_short",
        Flaw::TooLong => "too_long",
    }
}
