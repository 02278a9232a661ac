use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::{Itertools, izip};
use twox_hash::XxHash3_128;

use super::values::{floats, integers, lists, segments, structure};
use super::words::Word;
use crate::align::{Clip, ClipRules, Flaw, Source};
use crate::budget::too_large;
use crate::error::{About, Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::{Segment, joined};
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

/// The rules that the `options` of `function` give.
pub fn rules(function: &str, options: &Options) -> Result<ClipRules> {
    let rules = ClipRules {
        min_seconds: options.seconds("min_seconds")?.unwrap_or(2.0),
        max_seconds: options.limit("max_seconds")?.unwrap_or(30.0),
    };
    match rules.min_seconds <= rules.max_seconds {
        true => Ok(rules),
        false => Err(Error::invalid(format!("{function}: min_seconds is over max_seconds"))),
    }
}

fn bind(options: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let (rules, engine) = (rules(NAME, options)?, Arc::clone(engine));
    Ok(Box::new(move |columns| {
        let row = |(words, text, speech): (Option<ArrayRef>, Option<&[u8]>, Option<ArrayRef>)| {
            let Some(speech) = speech else { return Ok(None) };
            let source = indexed(text.unwrap_or_default(), &engine).about(NAME)?;
            let words = words.map(|words| Word::list(NAME, &words)).transpose()?;
            let words = words.iter().flatten().filter(|word| word.text.is_some()).map(Word::heard);
            let clips =
                source.clips(&words.collect_vec(), &joined(segments(NAME, &speech)?), &rules);
            Ok::<_, Error>(Some((clips, source.length())))
        };
        let texts = texts(&columns[1])?;
        let rows =
            izip!(columns[0].as_list::<i32>().iter(), &texts, columns[2].as_list::<i32>().iter());
        Ok(column(&rows.map(row).collect::<Result<Vec<_>>>()?))
    }))
}

/// The bytes of each text or file in `column`.
pub fn texts(column: &ArrayRef) -> Result<BinaryViewArray> {
    let texts = match column.data_type().is_binary() {
        true => Arc::clone(column),
        false => cast(column, &DataType::Utf8View)?,
    };
    Ok(cast(&texts, &DataType::BinaryView)?.as_binary_view().clone())
}

/// `seconds`, rounded so that it prints as the decimal that it is.
pub fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

/// The index of `text`, or of its words if it is subtitles. One book may be the text of many recordings, so the last is kept.
pub fn indexed(text: &[u8], engine: &Engine) -> Result<Arc<Source>> {
    let (hash, mut last) = (XxHash3_128::oneshot(text), engine.last_source.lock());
    if let Some((_, source)) = last.as_ref().filter(|(known, _)| *known == hash) {
        return Ok(Arc::clone(source));
    }
    let room = engine.resolver.budget().manifest().min(Source::MAX_BYTES);
    if text.len() * Source::BYTES_PER_BYTE > room {
        return Err(too_large("the index of the text", text.len() * Source::BYTES_PER_BYTE, room));
    }
    let text = subtitles::spoken_text(decode_text(text.into())?)?;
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
    let times =
        |of: fn(&Segment) -> f64| floats(clips().map(|clip| milliseconds(of(&clip.seconds))));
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

pub fn name(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::NotInText => "not_in_text",
        Flaw::NoWords => "no_words",
        Flaw::PartialSentence => "partial_sentence",
        Flaw::NoPause => "no_pause",
        Flaw::TooShort => "too_short",
        Flaw::TooLong => "too_long",
    }
}
