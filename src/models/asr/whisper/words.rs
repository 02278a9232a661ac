//! Word times, by dynamic time warping of the decoder's attention, as OpenAI's package finds them.

use std::ops::Range;

use itertools::Itertools;

use super::network::Alignment;
use super::segments::{Segment, Word};
use super::tokens::Token;
use super::vocabulary::TICKS_PER_SECOND;
use crate::error::Result;

/// Marks that join the word after them, if a space comes before them.
const OPENING_MARKS: &str = "\"'“‘„«¿¡([{-";
/// Marks that join the word before them even after a space, as French sets them.
const CLOSING_MARKS: &str = ".,!?:;…»”)]}";
const SENTENCE_ENDS: [char; 6] = ['.', '!', '?', '。', '！', '？'];

/// A word's text with its punctuation, and the tokens of the word alone.
#[derive(Debug, PartialEq)]
struct WordTokens {
    text: String,
    tokens: Range<usize>,
}

/// Gives `segments` their words, and makes each run from its first word to its last. `spell` decodes tokens.
pub fn add(
    segments: &mut [Segment],
    alignment: &Alignment,
    is_spaced: bool,
    spell: impl Fn(&[Token]) -> Result<String>,
) -> Result<()> {
    let (starts, mut offset) = (warp(&alignment.attention), 0);
    for segment in segments.iter_mut() {
        let word = |WordTokens { text, tokens }| {
            let tokens = offset + tokens.start..offset + tokens.end;
            let sum: f32 = alignment.probabilities[tokens.clone()].iter().sum();
            let probability = f64::from(sum) / tokens.len() as f64;
            Word { start: starts[tokens.start], end: starts[tokens.end], text, probability }
        };
        segment.words = group(&segment.tokens, is_spaced, &spell)?.into_iter().map(word).collect();
        offset += segment.tokens.len();
    }

    let lengths =
        segments.iter().flat_map(|segment| &segment.words).map(|word| word.end - word.start);
    let lengths = lengths.filter(|&length| length > 0).sorted().collect_vec();
    let typical =
        lengths.get(lengths.len() / 2).map_or(0, |&median| median.min(TICKS_PER_SECOND * 7 / 10));
    segments.iter_mut().for_each(|segment| leave_out_pauses(segment, typical));
    Ok(())
}

/// Shortens the words at pauses. Warping gives every frame to some token, so a pause makes the word beside it far too long.
fn leave_out_pauses(segment: &mut Segment, typical: usize) {
    let mut follows_pause = true;
    for word in &mut segment.words {
        if follows_pause {
            word.start = word.start.max(word.end.saturating_sub(2 * typical));
        }
        follows_pause = word.text.ends_with(SENTENCE_ENDS);
    }
    if let Some(last) = segment.words.last_mut() {
        if last.start < segment.end && segment.end + TICKS_PER_SECOND / 2 < last.end {
            last.end = segment.end.max(last.start + typical).min(last.end);
        }
        segment.end = last.end;
    }
    segment.start = segment.words.first().map_or(segment.start, |first| first.start);
}

/// The frame at which the best path through `attention`, which never goes back, enters each row.
fn warp(attention: &[Vec<f32>]) -> Vec<usize> {
    let frames = attention[0].len();
    // `best[row + 1][frame + 1]` is the most that a path gathers up to and at that cell.
    let mut best = vec![vec![f32::NEG_INFINITY; frames + 1]; attention.len() + 1];
    best[0][0] = 0.0;
    for (row, scores) in attention.iter().enumerate() {
        for (frame, score) in scores.iter().enumerate() {
            let before = best[row][frame].max(best[row][frame + 1]).max(best[row + 1][frame]);
            best[row + 1][frame + 1] = before + score;
        }
    }
    let (mut starts, mut frame) = (vec![0; attention.len()], frames - 1);
    for row in (1..attention.len()).rev() {
        while frame > 0 && best[row + 1][frame] >= best[row][frame].max(best[row][frame + 1]) {
            frame -= 1;
        }
        starts[row] = frame;
        frame -= usize::from(frame > 0 && best[row][frame] > best[row][frame + 1]);
    }
    starts
}

/// Groups `tokens` into words. In a language without spaces, every token that is whole characters is a word.
fn group(
    tokens: &[Token],
    is_spaced: bool,
    spell: impl Fn(&[Token]) -> Result<String>,
) -> Result<Vec<WordTokens>> {
    let is_marks = |text: &str| !text.contains(char::is_alphanumeric);
    let is_among = |marks: &str, text: &str| text.trim().chars().all(|mark| marks.contains(mark));
    let (mut words, mut start) = (Vec::<WordTokens>::new(), 0);
    for end in 1..=tokens.len() {
        let text = spell(&tokens[start..end])?;
        if text.ends_with(char::REPLACEMENT_CHARACTER) && end < tokens.len() {
            continue;
        }
        let (tokens, is_apart) = (start..end, text.starts_with(' '));
        start = end;
        match words.last_mut() {
            Some(last) if is_among(OPENING_MARKS, &last.text) && !is_apart => {
                *last = WordTokens { text: format!("{}{text}", last.text), tokens };
            }
            Some(last)
                if is_marks(&text)
                    && (!is_apart || is_among(CLOSING_MARKS, &text) && text != " ") =>
            {
                last.text += &text
            }
            Some(last) if is_spaced && !is_apart => {
                last.text += &text;
                last.tokens.end = end;
            }
            _ => words.push(WordTokens { text, tokens }),
        }
    }
    words.iter_mut().for_each(|word| word.text = word.text.trim().into());
    words.retain(|word| !word.text.is_empty());
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_enters_each_row_where_its_attention_starts() {
        let row = |loud: Range<usize>| {
            (0..10).map(|frame| if loud.contains(&frame) { 1.0 } else { -1.0 }).collect_vec()
        };
        assert_eq!(warp(&[row(0..3), row(3..4), row(4..9), row(9..10)]), [0, 3, 4, 9]);
        assert_eq!(warp(&[vec![1.0], vec![1.0], vec![1.0]]), [0, 0, 0]);
    }

    fn words(pieces: &[&[u8]], is_spaced: bool) -> Vec<(String, Range<usize>)> {
        let spell = |tokens: &[Token]| {
            let bytes = tokens.iter().map(|&token| pieces[token as usize]).collect_vec().concat();
            Ok(String::from_utf8_lossy(&bytes).into())
        };
        let found = group(&(0..pieces.len() as Token).collect_vec(), is_spaced, spell).unwrap();
        found.into_iter().map(|word| (word.text, word.tokens)).collect()
    }

    #[test]
    fn punctuation_joins_its_word_and_takes_none_of_its_time() {
        let pieces = [" He", " said", ",", " \"", "well", "-", "kn", "own", ".\"", " 3", ".", "5"];
        assert_eq!(
            words(&pieces.map(str::as_bytes), true),
            [("He", 0..1), ("said,", 1..2), ("\"well-known.\"", 4..8), ("3.5", 9..12)]
                .map(|(text, tokens)| (text.to_owned(), tokens))
        );
    }

    #[test]
    fn a_symbol_after_a_space_starts_a_word_unless_it_closes_one() {
        let pieces = [" R", " &", " B", " costs", " $", "5", " ?"];
        let found = words(&pieces.map(str::as_bytes), true).into_iter().map(|(text, _)| text);
        assert_eq!(found.collect_vec(), ["R", "&", "B", "costs", "$5 ?"]);
    }

    #[test]
    fn a_character_that_spans_tokens_stays_whole() {
        let bytes = "日本。".as_bytes();
        assert_eq!(
            words(&[&bytes[..2], &bytes[2..3], &bytes[3..6], &bytes[6..]], false),
            [("日".to_owned(), 0..2), ("本。".to_owned(), 2..3)]
        );
    }
}
