//! Small text files that go with a corpus: lists of keys, books, speaker turns and subtitles.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, StringViewArray};
use itertools::Itertools;

use super::layouts::Layouts;
use super::resolve::Resolver;
use super::subtitles::{self, Cue};
use super::text_file::{lines, read_text};
use crate::error::{About, Error, Result};
use crate::storage::display_uri;
use crate::storage::names::{has_suffix, split_suffix, without_compression};

struct Line {
    file: Arc<str>,
    number: usize,
    text: String,
}

pub(super) struct TextFile {
    /// Its path below its input, without the suffix.
    key: String,
    pub uri: Arc<str>,
    pub text: String,
}

/// The files in `inputs`. From a folder, only those with one of the `suffixes`.
pub(super) fn files_of(
    inputs: &[String],
    suffixes: &[&str],
    layouts: &Layouts,
    resolver: &Resolver,
) -> Result<Vec<TextFile>> {
    let mut all = Vec::new();
    for tree in layouts.list(inputs, resolver)? {
        for file in tree.files().filter(|file| !tree.is_whole || has_suffix(&file.name, suffixes)) {
            let key = split_suffix(without_compression(&file.name)).0.into();
            let text = read_text(&file.path(), resolver)?;
            all.push(TextFile { key, uri: file.path().uri().into(), text });
        }
    }
    match all.is_empty() {
        true => Err(Error::invalid(format!(
            "{}: no {} files found",
            inputs.join(", "),
            suffixes.join(" or ")
        ))),
        false => Ok(all),
    }
}

/// The lines that are not blank, trimmed, of the files in `inputs`. From a folder, only those with `suffix`.
fn lines_of(
    inputs: &[String],
    suffix: &str,
    layouts: &Layouts,
    resolver: &Resolver,
) -> Result<Vec<Line>> {
    let of_file = |TextFile { uri, text, .. }| {
        lines(text).map(move |(number, text)| Line { file: Arc::clone(&uri), number, text })
    };
    Ok(files_of(inputs, &[suffix], layouts, resolver)?.into_iter().flat_map(of_file).collect())
}

fn texts<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

/// A row of `line`, `number` and `file` for each line that is not blank.
pub fn read_lines(
    inputs: &[String],
    layouts: &Layouts,
    resolver: &Resolver,
) -> Result<RecordBatch> {
    let lines = lines_of(inputs, ".txt", layouts, resolver)?;
    let numbers = Int64Array::from_iter_values(lines.iter().map(|line| line.number as i64));
    let columns = [
        ("line", texts(lines.iter().map(|line| &*line.text))),
        ("number", Arc::new(numbers) as ArrayRef),
        ("file", texts(lines.iter().map(|line| &*line.file))),
    ];
    RecordBatch::try_from_iter(columns).map_err(Error::internal)
}

/// A row of `key`, `text` and `file` for each file. An empty input, as a recipe's parameter may be, has none.
pub fn read_texts(
    inputs: &[String],
    layouts: &Layouts,
    resolver: &Resolver,
) -> Result<RecordBatch> {
    let files =
        if inputs == [""] { Vec::new() } else { files_of(inputs, &[".txt"], layouts, resolver)? };
    // As views, the rows that are joined to a book share its bytes.
    let views = StringViewArray::from_iter_values(files.iter().map(|file| &file.text));
    let columns = [
        ("key", texts(files.iter().map(|file| &*file.key))),
        ("text", Arc::new(views) as ArrayRef),
        ("file", texts(files.iter().map(|file| &*file.uri))),
    ];
    RecordBatch::try_from_iter(columns).map_err(Error::internal)
}

/// A row for each cue of SRT and WebVTT files, and each interval of TextGrids that has a text.
pub fn read_subtitles(
    inputs: &[String],
    layouts: &Layouts,
    resolver: &Resolver,
) -> Result<RecordBatch> {
    let files = files_of(inputs, &subtitles::SUFFIXES, layouts, resolver)?;
    let mut rows: Vec<(&TextFile, Cue)> = Vec::new();
    for file in &files {
        let cues = subtitles::parse(&file.text).about(display_uri(&file.uri))?;
        rows.extend(cues.into_iter().map(|cue| (file, cue)));
    }
    let times = |time: fn(&Cue) -> f64| -> ArrayRef {
        Arc::new(Float64Array::from_iter_values(rows.iter().map(|(_, cue)| time(cue))))
    };
    let optional = |of: for<'a> fn(&'a TextFile, &'a Cue) -> Option<&'a str>| -> ArrayRef {
        Arc::new(rows.iter().map(|(file, cue)| of(file, cue)).collect::<StringArray>())
    };
    let columns = [
        ("key", optional(|file, _| Some(subtitles::split_language(&file.key).0))),
        ("tstart", times(|cue| cue.start)),
        ("tend", times(|cue| cue.end)),
        ("text", optional(|_, cue| Some(&cue.text))),
        ("speaker", optional(|_, cue| cue.speaker.as_deref())),
        ("tier", optional(|_, cue| cue.tier.as_deref())),
        ("language", optional(|file, _| subtitles::split_language(&file.key).1)),
        ("file", optional(|file, _| Some(&file.uri))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .map_err(Error::internal)
}

/// A row of `key`, `channel`, `tstart`, `tend`, `speaker` and `file` for each SPEAKER line of RTTM files.
/// An empty input, as a recipe's parameter may be, has none.
pub fn read_rttm(inputs: &[String], layouts: &Layouts, resolver: &Resolver) -> Result<RecordBatch> {
    let lines =
        if inputs == [""] { Vec::new() } else { lines_of(inputs, ".rttm", layouts, resolver)? };
    let turn = |line| {
        Turn::parse(line).about(format_args!("{}: line {}", display_uri(&line.file), line.number))
    };
    let turns: Vec<Turn<'_>> = lines.iter().map(turn).flatten_ok().try_collect()?;
    let times = |time: fn(&Turn<'_>) -> f64| {
        Arc::new(Float64Array::from_iter_values(turns.iter().map(time))) as ArrayRef
    };
    let columns = [
        ("key", texts(turns.iter().map(|turn| &*turn.key))),
        ("channel", Arc::new(turns.iter().map(|turn| turn.channel).collect::<Int64Array>())),
        ("tstart", times(|turn| turn.start)),
        ("tend", times(|turn| turn.start + turn.seconds)),
        ("speaker", texts(turns.iter().map(|turn| &*turn.speaker))),
        ("file", texts(turns.iter().map(|turn| turn.file))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .map_err(Error::internal)
}

struct Turn<'a> {
    key: String,
    channel: Option<i64>,
    start: f64,
    seconds: f64,
    speaker: String,
    file: &'a str,
}

impl<'a> Turn<'a> {
    /// The types of line in the format, other than SPEAKER.
    const OTHERS: [&'static str; 13] = [
        "SPKR-INFO",
        "SEGMENT",
        "NOSCORE",
        "NO_RT_METADATA",
        "LEXEME",
        "NON-LEX",
        "NON-SPEECH",
        "FILLER",
        "EDIT",
        "IP",
        "SU",
        "CB",
        "A/P",
    ];

    /// The turn on `line`, or `None` for a comment or a line of another type.
    fn parse(line: &'a Line) -> Result<Option<Self>> {
        let seconds = |text: &str| {
            let number =
                text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
            number.ok_or_else(|| Error::data(format!("'{text}' is not a number of seconds")))
        };
        let mut words = line.text.split_whitespace().collect_vec();
        // A name may have spaces. It then ends before a channel, two numbers, and a field that is none.
        let is_number = |word: &&str| word.replace(',', ".").parse::<f64>().is_ok();
        let ends_name = |after: &[&str]| after[1..3].iter().all(is_number) && !is_number(&after[3]);
        let key_words = words
            .get(2..)
            .and_then(|rest| rest.windows(4).position(ends_name))
            .map_or(1, |more| more + 1);
        let key = words.drain(1..words.len().min(1 + key_words)).join(" ");
        match words[..] {
            [kind, channel, start, length, _, _, speaker, ref rest @ ..]
                if kind.eq_ignore_ascii_case("SPEAKER") =>
            {
                // So may a speaker's, which a confidence and one more field follow.
                let more =
                    rest[..rest.len().saturating_sub(2)].iter().take_while(|word| **word != "<NA>");
                Ok(Some(Self {
                    key,
                    channel: channel.parse().ok(),
                    start: seconds(start)?,
                    seconds: seconds(length)?,
                    speaker: std::iter::once(&speaker).chain(more).join(" "),
                    file: &line.file,
                }))
            }
            [kind, ..] if kind.starts_with([';', '#']) || Self::OTHERS.contains(&kind) => Ok(None),
            _ => Err(Error::data("expected SPEAKER file channel start duration <NA> <NA> speaker")),
        }
    }
}
