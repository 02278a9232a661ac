//! SRT and WebVTT, which differ so little, and are so often mixed up, that one parser reads both.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::cue::Cue;
use crate::error::{Error, Result};
use crate::text::unwrapped;

/// What breaks up text that a player would take for markup, and is not seen itself. SRT has no escapes.
pub const WORD_JOINER: char = '\u{2060}';
/// A cue of at most so many seconds is YouTube's, and only holds the screen while its lines roll up.
const ROLLING_SECONDS: f64 = 0.05;

/// A cue without its text, and the lines that it shows.
type Shown = (Cue, Vec<String>);

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The start and the end on a cue's first `line`.
fn times(line: &str) -> Option<(f64, f64)> {
    static TIMES: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(?:([0-9]{1,5}):)?([0-9]{1,4}):([0-9]{1,2})(?:\s?[.,:]\s?([0-9]{1,9}))?";
        regex(&format!(r"^\s*{time}\s*[-–—]+\s?>\s*{time}(?:\s|$)"))
    });
    let found = TIMES.captures(line)?;
    let time = |first: usize| {
        let [hours, minutes, seconds, fraction] =
            [0, 1, 2, 3].map(|n| found.get(first + n).map_or("0", |digits| digits.as_str()));
        let whole = [hours, minutes, seconds]
            .iter()
            .try_fold(0, |sum, part| Some(sum * 60 + part.parse::<u64>().ok()?))?;
        format!("{whole}.{fraction}").parse().ok()
    };
    time(1).zip(time(5))
}

/// Whether `text` starts as subtitles do.
pub fn has_cues(text: &str) -> bool {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    text.trim_start().starts_with("WEBVTT") || lines.take(5).any(|line| times(line).is_some())
}

pub fn parse(text: &str) -> Result<Vec<Cue>> {
    let (is_vtt, lines) = (text.trim_start().starts_with("WEBVTT"), text.lines().collect_vec());
    let mut starts = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let bad = |why: &str| Error::data(format!("line {}: {why}", at + 1));
        let is_meant_as_times = line.split_once("-->").is_some_and(|(start, end)| {
            start.contains(':')
                && ![start, end]
                    .iter()
                    .any(|side| side.trim_start().starts_with(char::is_alphabetic))
        });
        match times(line) {
            Some((start, end)) if end < start => return Err(bad("the cue ends before it starts")),
            Some(times) => starts.push((at, times)),
            None if is_meant_as_times => {
                return Err(bad("expected times such as 00:01:02,500 --> 00:01:04,000"));
            }
            None => {}
        }
    }
    if starts.is_empty() && !is_vtt && !text.trim().is_empty() {
        return Err(Error::data("it is not SRT, WebVTT or a TextGrid: no line has a cue's times"));
    }

    let ends = starts.iter().skip(1).map(|&(at, _)| Some(at)).chain([None]);
    let shown = starts.iter().zip(ends).map(|(&(at, (start, end)), next)| {
        let payload =
            payload(&lines[at + 1..next.unwrap_or(lines.len())], is_vtt, next.is_some()).join("\n");
        let lines =
            plain(&payload).lines().map(unwrapped).filter(|line| !line.is_empty()).collect_vec();
        (Cue { start, end, speaker: voice(&payload), ..Cue::default() }, lines)
    });
    let cues = unrolled(shown.collect()).into_iter().filter(|(_, lines)| !lines.is_empty());
    Ok(cues.map(|(cue, lines)| Cue { text: unwrapped(&lines.join("\n")), ..cue }).collect())
}

/// A cue's own lines, of those that follow its times. The rest are comments, and the name of any cue that `is_followed` by.
fn payload<'a>(mut lines: &'a [&'a str], is_vtt: bool, is_followed: bool) -> &'a [&'a str] {
    let is_blank = |line: &str| line.trim().is_empty();
    let last = lines.iter().rposition(|line| !is_blank(line)).filter(|_| is_followed);
    if let Some(last) = last {
        let (is_apart, touches_next) =
            (last > 0 && is_blank(lines[last - 1]), last + 1 == lines.len());
        let is_number = lines[last].trim().parse::<u64>().is_ok();
        // A number may also be all that a cue says. YouTube starts a cue's text with a line of one space.
        if (is_number && (touches_next || (is_apart && last > 1)))
            || (touches_next && last > 0 && lines[last - 1].is_empty())
        {
            lines = &lines[..last];
        }
    }
    let is_comment = |pair: &[&str]| {
        is_vtt
            && is_blank(pair[0])
            && matches!(
                pair[1].split_whitespace().next(),
                Some("NOTE" | "STYLE" | "REGION" | "WEBVTT")
            )
    };
    &lines[..lines.windows(2).position(is_comment).unwrap_or(lines.len())]
}

/// The speaker that a WebVTT `payload` names, if it names just one.
fn voice(payload: &str) -> Option<String> {
    static VOICE: LazyLock<Regex> = LazyLock::new(|| regex(r"<v(?:\.\S+)?\s+([^>]+)>"));
    VOICE.captures_iter(payload).map(|found| plain(found[1].trim())).all_equal_value().ok()
}

/// `payload` without its markup.
fn plain(payload: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?x) (?<line> (?i:<br\s*/?>) | \\N ) | (?<space> \\h | <v[.\s][^<>]*> ) | <rt>[^<]*(?:</rt>)? | <[0-9:.]{5,}>
            | (?i:</?(?:[biusvc]|em|strong|font|span|lang|ruby)(?:[.\s][^<>]*)?>) | \{\\[^{}]*\} | \{[yY]:\w+\}",
        )
    });
    let replace = |found: &Captures<'_>| {
        found.name("line").map(|_| "\n").or(found.name("space").map(|_| " ")).unwrap_or("")
    };
    let text = MARKUP.replace_all(payload, replace);
    // The others set the direction of writing.
    html_escape::decode_html_entities(&text).replace([WORD_JOINER, '\u{200E}', '\u{200F}'], "")
}

/// `cues` with each line once, if they are rolling captions: those show a line again above the next.
fn unrolled(mut cues: Vec<Shown>) -> Vec<Shown> {
    let repeated = |((_, before), (cue, lines)): (&Shown, &Shown)| {
        let is_held = cue.end - cue.start <= ROLLING_SECONDS;
        let most = before.len().min(lines.len().saturating_sub(usize::from(!is_held)));
        (1..=most.min(4)).rfind(|&count| before.ends_with(&lines[..count])).unwrap_or(0)
    };
    let repeats = cues.iter().tuple_windows().map(repeated).collect_vec();
    if 2 * repeats.iter().filter(|&&count| count > 0).count() >= cues.len() {
        cues.iter_mut()
            .skip(1)
            .zip(repeats)
            .for_each(|((_, lines), count)| drop(lines.drain(..count)));
    }
    cues
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let show = |cue: Cue| {
            format!(
                "{} {} {}{}",
                cue.start,
                cue.end,
                cue.speaker.map_or(String::new(), |name| name + ": "),
                cue.text
            )
        };
        parse(text).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn srt_is_read_however_it_was_typed() {
        let clean = "1\n00:00:01,500 --> 00:00:02,000\n7\n\n2\n01:00:02,000 --> 01:00:03,250\na < b,\nR&D\n";
        let typed = [
            "A title\n\n1\n0:00:01.5-->0:00:02 X1:4\n<i>7</i>\n2\n01:00:02:000 -> 01:00:03,25\n{\\an8}a < b,\n\n<font color=red>R&amp;D</font>",
            &clean.replace('\n', "\n\n"),
            "00:01,500 --> 00:02,000\n7\n\n1:00:02,000 --> 1:00:03,250\na &lt;\\hb,\\NR&D",
        ];
        for text in typed.into_iter().chain([clean]) {
            assert_eq!(read(text), ["1.5 2 7", "3602 3603.25 a < b, R&D"], "{text}");
        }
    }

    #[test]
    fn webvtt_has_comments_names_and_voices() {
        let text = "WEBVTT - a talk\n\nSTYLE\n::cue { color: red }\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v.loud Host>&lt;b&gt; it&#39;s\n\n\
            NOTE not said\n\nthe end\n00:02.000 --> 00:03.000\n<v A><ruby>漢<rt>kan</rt></ruby></v><v B>caf&eacute;\n10:30 --> lunch";
        assert_eq!(read(text), ["1 2 Host: <b> it's", "2 3 漢 café 10:30 --> lunch"]);
    }

    #[test]
    fn rolling_captions_give_each_line_once_and_a_real_repeat_twice() {
        let text = "WEBVTT\nKind: captions\n\n00:00.000 --> 00:01.990\n \ngo<00:00:00.500><c> on</c>\n\n00:01.990 --> 00:02.000\ngo on\n \n\n\
            00:02.000 --> 00:03.990\ngo on\ngo<00:00:02.500><c> on</c>\n\n00:03.990 --> 00:04.000\ngo on\n \n\n00:04.000 --> 00:05.000\ngo on\nstop\n";
        assert_eq!(read(text), ["0 1.99 go on", "2 3.99 go on", "4 5 stop"]);
        assert_eq!(
            read("00:00,0 --> 00:01,0\nNo.\n\n00:01,0 --> 00:02,0\nNo."),
            ["0 1 No.", "1 2 No."]
        );
    }

    #[test]
    fn times_that_make_no_sense_are_refused_by_their_line() {
        let error = |text| parse(text).unwrap_err().to_string();
        assert!(error("1\n00:00:01,000 --> 00:00:xx\nHi").starts_with("line 2: expected times"));
        assert_eq!(
            error("1\n00:00:02,000 --> 00:00:01,000\nHi"),
            "line 2: the cue ends before it starts"
        );
        assert!(error("Just words").starts_with("it is not SRT"));
    }
}
