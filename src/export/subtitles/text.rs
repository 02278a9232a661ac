//! The text of each format, for the rows of one recording in the order of their times.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::cues::{self, Cue};
use super::row::{Row, Timed, Turn};
use crate::sources::subtitles::WORD_JOINER;

/// The cues of `rows` in the order of their starts, each with its row.
fn cues_of(rows: &[Row]) -> impl Iterator<Item = (&Row, Cue)> {
    let cues = rows.iter().flat_map(|row| cues::of_row(row).into_iter().map(move |cue| (row, cue)));
    cues.sorted_by(|(_, a), (_, b)| a.start.total_cmp(&b.start))
}

/// The line with the times of `cue`, whose milliseconds follow a `point`. It lasts at least one of them.
fn times(cue: &Cue, point: char) -> String {
    let [start, end] = [cue.start, cue.end].map(|seconds| (seconds * 1000.0).round() as u64);
    let clock = |ms: u64| {
        format!(
            "{:02}:{:02}:{:02}{point}{:03}",
            ms / 3_600_000,
            ms / 60_000 % 60,
            ms / 1000 % 60,
            ms % 1000
        )
    };
    format!("{} --> {}", clock(start), clock(end.max(start.saturating_add(1))))
}

/// `text` with what players take for a tag, an entity, a style, a line break or a line of times broken up.
fn inert(text: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(<)([\w/])|(&)(#?\w+;)|(\{)(\\|\w:)|(\\)([Nnh])|([-–—] ?)(>)")
            .expect("the pattern is valid")
    });
    let broken_up =
        |found: &regex::Captures<'_>| found.extract::<2>().1.join(&WORD_JOINER.to_string());
    MARKUP.replace_all(text, broken_up).into_owned()
}

pub fn srt(rows: &[Row]) -> String {
    let has_several = !rows.iter().filter_map(Row::speaker).all_equal();
    let block = |((row, cue), number): ((&Row, Cue), usize)| {
        let label = row.speaker().filter(|_| has_several).map(|name| format!("[{name}] "));
        let text = label.unwrap_or_default() + &cue.lines.join("\n");
        format!("{number}\n{}\n{}\n\n", times(&cue, ','), inert(&text))
    };
    cues_of(rows).zip(1..).map(block).collect()
}

pub fn vtt(rows: &[Row]) -> String {
    // WebVTT has escapes for its own markup, but players take that of other formats too.
    let escape = |text: &str| {
        text.split_inclusive(['&', '<', '>'])
            .map(|part| html_escape::encode_text(&inert(part)).into_owned())
            .join("")
    };
    let block = |(row, cue): (&Row, Cue)| {
        let voice = row.speaker().map(|name| format!("<v {}>", escape(&name))).unwrap_or_default();
        format!("\n{}\n{voice}{}\n", times(&cue, '.'), escape(&cue.lines.join("\n")))
    };
    std::iter::once("WEBVTT\n".into()).chain(cues_of(rows).map(block)).collect()
}

/// Praat's long format, with the tier `text`, and `words` and `speaker` if any row has them.
pub fn textgrid(rows: &[Row]) -> String {
    let words = rows.iter().filter_map(Row::timed_words).flatten().cloned().collect_vec();
    let speakers =
        rows.iter().filter_map(|row| Some(Timed { text: row.speaker()?, ..row.whole() })).collect();
    let tiers = [
        ("text", rows.iter().map(Row::whole).collect_vec()),
        ("words", words),
        ("speaker", speakers),
    ];
    let tiers = tiers
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(name, items)| (name, apart(items)))
        .collect_vec();
    let ends = tiers.iter().flat_map(|(_, items)| items).map(|item| item.tend);
    let (end, count) = (ends.chain(rows[0].total_seconds).fold(0.0, f64::max), tiers.len());
    let mut text = format!(
        "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n\nxmin = 0\nxmax = {end}\ntiers? <exists>\nsize = {count}\nitem []:\n"
    );
    for (number, (name, items)) in (1..).zip(&tiers) {
        // A tier has no holes, so the time between two items is an interval without a text.
        let edges = items.iter().flat_map(|item| [(item.tstart, &*item.text), (item.tend, "")]);
        let edges = itertools::chain!([(0.0, "")], edges, [(end, "")]).tuple_windows();
        let intervals = edges.filter(|((start, _), (end, _))| start < end).collect_vec();
        text += &format!(
            "    item [{number}]:\n        class = \"IntervalTier\"\n        name = \"{name}\"\n        xmin = 0\n        xmax = {end}\n        intervals: size = {}\n",
            intervals.len()
        );
        for (number, ((start, label), (end, _))) in (1..).zip(intervals) {
            let label = label.replace('"', "\"\"");
            text += &format!(
                "        intervals [{number}]:\n            xmin = {start}\n            xmax = {end}\n            text = \"{label}\"\n"
            );
        }
    }
    text
}

/// `items` so that each has a time of its own, as a tier needs. One that would have none joins the one before it.
fn apart(items: Vec<Timed>) -> Vec<Timed> {
    /// The length of a first item that has none, in seconds.
    const LEAST: f64 = 0.001;
    let mut kept = Vec::<Timed>::new();
    for item in items.into_iter().sorted_by(|a, b| a.tstart.total_cmp(&b.tstart)) {
        let tstart = item.tstart.max(kept.last().map_or(0.0, |last| last.tend));
        match kept.last_mut() {
            Some(last) if item.tend <= tstart => last.text += &format!(" {}", item.text),
            Some(_) => kept.push(Timed { tstart, ..item }),
            None => kept.push(Timed { tstart, tend: item.tend.max(tstart + LEAST), ..item }),
        }
    }
    kept
}

/// Lines of `RECORDING 1 START DURATION WORD [CONFIDENCE]`. Neither name nor word may have white space.
pub fn ctm(rows: &[Row]) -> String {
    let name = nist_field(&rows[0].src_key);
    let line = |word: &Timed| {
        let confidence =
            word.probability.map(|probability| format!(" {probability:.3}")).unwrap_or_default();
        let (text, seconds) =
            (word.text.split_whitespace().join(""), (word.tend - word.tstart).max(0.0));
        format!("{name} 1 {:.3} {seconds:.3} {text}{confidence}\n", word.tstart)
    };
    let words = rows
        .iter()
        .filter_map(Row::timed_words)
        .flatten()
        .filter(|word| !word.text.trim().is_empty());
    words.sorted_by(|a, b| a.tstart.total_cmp(&b.tstart)).map(line).collect()
}

/// A SPEAKER line for each turn.
pub fn rttm(rows: &[Row]) -> String {
    let name = nist_field(&rows[0].src_key);
    let line = |Turn { tstart, tend, speaker }| {
        let (seconds, speaker) = (tend - tstart, nist_field(&speaker.unwrap_or_default()));
        format!("SPEAKER {name} 1 {tstart:.3} {seconds:.3} <NA> <NA> {speaker} <NA> <NA>\n")
    };
    rows.iter()
        .flat_map(Row::speaker_turns)
        .sorted_by(|a, b| a.tstart.total_cmp(&b.tstart))
        .map(line)
        .collect()
}

/// `name` as one field of NIST's tables, in which white space divides fields and a semicolon starts a comment.
fn nist_field(name: &str) -> String {
    name.replace(|c: char| c.is_whitespace() || c == ';', "_")
}
