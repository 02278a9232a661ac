//! Dividing a row's text into cues that can be read at a glance.

use std::ops::Range;

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::row::{Row, Timed};
use crate::text::typed_words;

/// The most columns in each of a cue's two lines, as broadcasters have it. A Chinese character takes two.
const LINE_WIDTH: usize = 42;
/// The longest that a cue is shown, in seconds, if its words have times.
const MAX_SECONDS: f64 = 7.0;
/// A longer pause, in seconds, ends a cue.
const MAX_PAUSE: f64 = 1.5;

pub struct Cue {
    pub start: f64,
    pub end: f64,
    pub lines: Vec<String>,
}

/// A word, by its bytes in a text.
struct Word {
    bytes: Range<usize>,
    start: f64,
    end: f64,
}

pub fn of_row(row: &Row) -> Vec<Cue> {
    match row.timed_words() {
        Some(words) => divide(&row.text, &located(&row.text, words), MAX_SECONDS),
        None => row
            .segments()
            .iter()
            .flat_map(|part| divide(&part.text, &spread(part), f64::INFINITY))
            .collect(),
    }
}

/// Where in `text` its `words` are.
fn located(text: &str, words: &[Timed]) -> Vec<Word> {
    let mut letters = text.char_indices().filter(|(_, letter)| !letter.is_whitespace());
    let locate = |word: &Timed| {
        let count = word.text.chars().filter(|letter| !letter.is_whitespace()).count();
        let own = letters.by_ref().take(count).collect_vec();
        let (&(first, _), &(last, letter)) = own.first().zip(own.last())?;
        Some(Word { bytes: first..last + letter.len_utf8(), start: word.tstart, end: word.tend })
    };
    words.iter().filter_map(locate).collect()
}

/// The words of `part`, with times in proportion to their places in it.
fn spread(part: &Timed) -> Vec<Word> {
    let time = |byte: usize| {
        part.tstart + (part.tend - part.tstart) * byte as f64 / part.text.len() as f64
    };
    typed_words(&part.text)
        .map(|bytes| Word { start: time(bytes.start), end: time(bytes.end), bytes })
        .collect()
}

/// The cues for some `words` of `text`: one if they fit, and else those of their two halves.
fn divide(text: &str, words: &[Word], max_seconds: f64) -> Vec<Cue> {
    let (Some(first), Some(last)) = (words.first(), words.last()) else { return Vec::new() };
    let of = |words: &[Word]| &text[words[0].bytes.start..words[words.len() - 1].bytes.end];
    let pause = |at: usize| words[at].start - words[at - 1].end;
    // How good a place the start of the word `at` is for a break: near the middle, after punctuation, and in a pause.
    let merit = |at: usize| {
        let before =
            text[words[at - 1].bytes.clone()].trim_end_matches(['"', '\'', '”', '’', ')', '」']);
        let mark = match before.chars().next_back() {
            Some('.' | '?' | '!' | '。' | '？' | '！') => 0.4,
            Some(letter) if !letter.is_alphanumeric() => 0.2,
            _ => 0.0,
        };
        let share = (words[at].bytes.start - first.bytes.start) as f64 / of(words).len() as f64;
        mark + pause(at).clamp(0.0, MAX_PAUSE) / 4.0 - (share - 0.5).abs()
    };
    let best = |places: &mut dyn Iterator<Item = usize>| {
        places.max_by(|&a, &b| merit(a).total_cmp(&merit(b)))
    };
    let fits = |words: &[Word]| words.len() == 1 || of(words).width() <= LINE_WIDTH;
    let cue = |lines: &[&[Word]]| {
        vec![Cue {
            start: first.start,
            end: last.end,
            lines: lines.iter().map(|line| of(line).into()).collect(),
        }]
    };

    let at_pause = best(&mut (1..words.len()).filter(|&at| pause(at) > MAX_PAUSE));
    if words.len() == 1
        || (at_pause.is_none()
            && last.end - first.start <= max_seconds
            && words.len() <= 2 * LINE_WIDTH)
    {
        if fits(words) {
            return cue(&[words]);
        } else if let Some(at) =
            best(&mut (1..words.len()).filter(|&at| fits(&words[..at]) && fits(&words[at..])))
        {
            return cue(&[&words[..at], &words[at..]]);
        }
    }
    let (before, after) =
        words.split_at(at_pause.or_else(|| best(&mut (1..words.len()))).unwrap_or(1));
    [before, after].into_iter().flat_map(|half| divide(text, half, max_seconds)).collect()
}
