//! A book or another long text, indexed so that any three words of it are found at once.

use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use twox_hash::XxHash3_64;

use super::spelling::plain_letters;
use crate::text::{UNSPACED, abbreviates, unwrapped};

/// The words in a row by which a place in the text is found.
pub(super) const SEED_WORDS: usize = 3;

/// What the punctuation between two words ends, the strongest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Break {
    None,
    /// A comma or a quotation mark.
    Phrase,
    /// A colon, a semicolon, a dash or a bracket.
    Clause,
    /// A sentence or a paragraph.
    Sentence,
}

/// A long text, ready to be searched.
pub struct Source {
    text: String,
    /// The [`key`] of each word.
    pub(super) keys: Vec<u64>,
    /// Where each word starts, with any punctuation that opens it, and then where the text ends: in bytes and in characters.
    starts: Vec<(u32, u32)>,
    /// The break before each word, and then that at the text's end.
    pub(super) breaks: Vec<Break>,
    /// The place of every word that starts a seed, in the order of the seeds' keys.
    seeds: Vec<u32>,
    /// Whether it has a break every thirty words or so, as automatic captions do not.
    pub(super) is_punctuated: bool,
}

/// The words of `text` by which it is matched, without their punctuation.
pub(super) fn plain_words(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let letters = format!(r"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+");
        let pattern =
            format!(r"[\p{{L}}&&[{UNSPACED}]]\p{{M}}*|{letters}(?:['’]{letters}|[.,]\d+)*");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    WORD.find_iter(text)
}

/// A number that is equal for two words if they differ only in case and punctuation.
pub(super) fn key(word: &str) -> u64 {
    XxHash3_64::oneshot(plain_letters(word).collect::<String>().as_bytes())
}

impl Source {
    /// The longest text that can be indexed, in bytes.
    pub const MAX_BYTES: usize = u32::MAX as usize;
    /// The memory that an index takes at most, for each byte of an ordinary text.
    pub const BYTES_PER_BYTE: usize = 8;

    /// Indexes `text`, which has at most [`Self::MAX_BYTES`].
    pub fn new(text: String) -> Self {
        let (mut keys, mut starts, mut breaks) = (Vec::new(), Vec::new(), Vec::new());
        let (mut before, mut counted) = (None::<regex::Match<'_>>, (0, 0));
        let mut place = |byte: usize| {
            counted = (byte, counted.1 + text[counted.0..byte].chars().count());
            (counted.0 as u32, counted.1 as u32)
        };
        for word in plain_words(&text) {
            let from = before.map_or(0, |before| before.end());
            let between = &text[from..word.start()];
            keys.push(key(word.as_str()));
            starts.push(place(from + before.map_or(0, |_| opening(between))));
            breaks.push(before.map_or(Break::Sentence, |before| {
                break_of(before.as_str(), between, word.as_str())
            }));
            before = Some(word);
        }
        starts.push(place(text.len()));
        breaks.push(Break::Sentence);

        let mut seeds = (0..keys.len().saturating_sub(SEED_WORDS - 1) as u32).collect_vec();
        seeds.sort_unstable_by_key(|&at| (&keys[at as usize..][..SEED_WORDS], at));
        let is_punctuated = 30
            * breaks.iter().skip(1).filter(|&&found| found > Break::None).count()
            > keys.len() + 30;
        Self { text, keys, starts, breaks, seeds, is_punctuated }
    }

    /// The number of its characters.
    pub fn length(&self) -> usize {
        self.starts[self.keys.len()].1 as usize
    }

    /// Where the words with these keys follow each other, in order.
    pub(super) fn places(&self, seed: &[u64]) -> &[u32] {
        let keys = |at: u32| &self.keys[at as usize..][..SEED_WORDS];
        let from = &self.seeds[self.seeds.partition_point(|&at| keys(at) < seed)..];
        &from[..from.partition_point(|&at| keys(at) == seed)]
    }

    /// Some `words` as they were typed, with what follows them up to the next.
    pub(super) fn typed(&self, words: Range<usize>) -> &str {
        &self.text[self.starts[words.start].0 as usize..self.starts[words.end].0 as usize]
    }

    /// Like [`Self::typed`], on one line, and without a row of stars or the like that follows.
    pub(super) fn label(&self, words: Range<usize>) -> String {
        let typed = self.typed(words);
        let last = typed.rfind(char::is_alphanumeric).unwrap_or(0);
        unwrapped(&typed[..typed[last..].find("\n\n").map_or(typed.len(), |blank| last + blank)])
    }

    /// The characters that [`Self::typed`] gives.
    pub(super) fn characters(&self, words: Range<usize>) -> Range<usize> {
        self.starts[words.start].1 as usize..self.starts[words.end].1 as usize
    }
}

/// Where in the punctuation `between` two words that which opens the second starts.
fn opening(between: &str) -> usize {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        // A line has all of its own marks, such as the dash of a dialogue. French sets a space after an opening guillemet.
        Regex::new(r"\n[^\S\n]*([^\n]*)$|(«\s*)$|\s(\S*)$|([\p{Ps}“‘]*)$")
            .expect("the pattern is valid")
    });
    match between {
        " " => 1,
        _ => OPENING
            .captures(between)
            .and_then(|found| found.iter().skip(1).flatten().next())
            .map_or(0, |marks| marks.start()),
    }
}

fn break_of(before: &str, between: &str, after: &str) -> Break {
    let is_initial =
        before.chars().exactly_one().is_ok_and(|letter| letter.is_uppercase() && letter != 'I');
    let is_shortened = between.starts_with('.') && (is_initial || abbreviates(before));
    let marks = &between[usize::from(is_shortened)..];
    let goes_on = after.starts_with(char::is_lowercase);
    // A page may end in the middle of a sentence.
    if marks.matches('\n').count() > 1 && !(goes_on && marks.trim().is_empty()) {
        Break::Sentence
    } else if marks.contains(['.', '?', '!', '…', '。', '？', '！', '।', '؟', '։', '።'])
        && marks != "."
    {
        // `‘Who?’ she said` goes on, and so may `am 3. Oktober`.
        if goes_on || (marks == ". " && before.len() <= 2 && before.parse::<u8>().is_ok()) {
            Break::Clause
        } else {
            Break::Sentence
        }
    } else if marks.contains([';', ':', '—', '–', '(', ')', '[', ']', '；', '：', '؛'])
        || marks.contains("--")
    {
        Break::Clause
    } else if marks.contains([',', '"', '“', '”', '‘', '«', '»', '，', '、', '،']) {
        Break::Phrase
    } else {
        Break::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pieces of `text` between breaks that are at least so strong.
    fn pieces(text: &str, least: Break) -> Vec<String> {
        let source = Source::new(text.into());
        let cuts = source.breaks.iter().positions(|&found| found >= least);
        cuts.tuple_windows().map(|(start, end)| source.typed(start..end).trim().into()).collect()
    }

    #[test]
    fn what_a_printer_adds_neither_ends_a_sentence_nor_stays_in_it() {
        let source = Source::new(
            "He wound the\n\nclock in the tow-\ner.\n\n* * *\n\nAm 3. Mai.\n- Ja.".into(),
        );
        let cuts = source.breaks.iter().positions(|&found| found == Break::Sentence);
        let labels =
            cuts.tuple_windows().map(|(start, end)| source.label(start..end)).collect_vec();
        assert_eq!(labels, ["He wound the clock in the tow-er.", "Am 3. Mai.", "- Ja."]);
    }

    #[test]
    fn sentences_keep_their_own_quotation_marks() {
        let text = "CHAPTER I\n\n‘Who?’ said Mr. J. Grey. ‘It costs\n3.50.’ « Oui ! » 好。「不」";
        let expected = [
            "CHAPTER I",
            "‘Who?’ said Mr. J. Grey.",
            "‘It costs\n3.50.’",
            "« Oui ! »",
            "好。",
            "「不」",
        ];
        assert_eq!(pieces(text, Break::Sentence), expected);
        assert_eq!(
            pieces("A mouse--of a well-known (kind), no", Break::Clause),
            ["A mouse--", "of a well-known", "(kind),", "no"]
        );
    }
}
