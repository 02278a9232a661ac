//! From words as people type them to the tokens of a model.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::text::{abbreviates, pattern};

/// The tokens of a CTC model.
pub trait Alphabet: Send + Sync {
    /// The number of tokens.
    fn size(&self) -> usize;

    /// The token that writes nothing.
    fn blank(&self) -> usize;

    /// What `token` writes, with a space where it parts two words.
    fn piece(&self, token: usize) -> &str;

    /// The tokens of a `word` of lower-case letters and apostrophes, or `None` if it has a letter that they lack.
    fn spell(&self, word: &str) -> Option<Vec<usize>>;
}

/// An alphabet whose tokens are single letters.
pub struct Letters {
    pieces: Vec<String>,
    tokens: HashMap<char, usize>,
    blank: usize,
}

impl Letters {
    /// The alphabet in which each token writes its one of `pieces`.
    pub fn new(pieces: Vec<String>, blank: usize) -> Self {
        let letter =
            |(token, piece): (usize, &String)| Some((piece.to_lowercase().parse().ok()?, token));
        Self { tokens: pieces.iter().enumerate().filter_map(letter).collect(), pieces, blank }
    }

    pub(super) fn token(&self, letter: char) -> Option<usize> {
        self.tokens.get(&letter).copied()
    }
}

impl Alphabet for Letters {
    fn size(&self) -> usize {
        self.pieces.len()
    }

    fn blank(&self) -> usize {
        self.blank
    }

    fn piece(&self, token: usize) -> &str {
        self.pieces.get(token).map_or("", String::as_str)
    }

    fn spell(&self, word: &str) -> Option<Vec<usize>> {
        // Apostrophes make no sound, and a model places them by habit.
        word.chars().filter(|&letter| letter != '\'').map(|letter| self.token(letter)).collect()
    }
}

/// A piece of a typed word that is said as one word, or as several that its letters do not spell.
#[derive(Debug, PartialEq)]
pub(super) enum Part {
    Spelled(Vec<usize>),
    /// A numeral, a symbol, an abbreviation, or a word with letters that the model lacks.
    Wildcard(String),
}

/// The letters, marks and digits of `text`, in lower case.
pub(super) fn plain_letters(text: &str) -> impl Iterator<Item = char> {
    let is_plain = |&letter: &char| {
        letter.is_alphanumeric() || unicode_normalization::char::is_combining_mark(letter)
    };
    text.nfkc().flat_map(char::to_lowercase).filter(is_plain)
}

/// The value of `word`, if it is a Roman numeral of several letters that a chapter or a king may have.
pub(super) fn roman(word: &str) -> Option<i32> {
    static ROMAN: LazyLock<Regex> =
        LazyLock::new(|| pattern("^C{0,3}(XC|XL|L?X{0,3})(IX|IV|V?I{0,3})$"));
    let values = word.chars().filter_map(|letter| Some([1, 5, 10, 50, 100]["IVXLC".find(letter)?]));
    let signed =
        values.chain([0]).tuple_windows().map(|(own, next)| if own < next { -own } else { own });
    (word.len() > 1 && ROMAN.is_match(word)).then(|| signed.sum())
}

/// The parts of a typed `word`. Punctuation and a footnote's mark have none.
pub(super) fn parts(word: &str, alphabet: &dyn Alphabet) -> Vec<Part> {
    static FOOTNOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[(\d+|\*+)\]"));
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"[\p{L}\p{Sc}#]*\p{N}([.,:/]?[\p{L}\p{N}])*[%°\p{Sc}]*|[\p{L}\p{M}]+('[\p{L}\p{M}]+)*|[&%+=@§°\p{Sc}]",
        )
    });
    // Verse has `remov'd` for `removed`.
    static ELISION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\w{3,}[^\Wtyen])'d$"));
    let word = FOOTNOTE.replace_all(word, "").replace(['’', 'ʼ'], "'");
    let part = |typed: &str| {
        let lower: String = typed.nfkc().flat_map(char::to_lowercase).collect();
        let lower = ELISION.replace(&lower, "${1}ed");
        let is_numeral = lower.contains(char::is_numeric) || roman(typed).is_some();
        let is_read_as_typed =
            lower.starts_with(char::is_alphabetic) && !is_numeral && !abbreviates(typed);
        let unaccented = || {
            let letters = lower.nfd().filter(|letter| !('\u{300}'..'\u{370}').contains(letter));
            letters
                .nfc()
                .collect::<String>()
                .replace('æ', "ae")
                .replace('œ', "oe")
                .replace('ß', "ss")
        };
        let spell = || alphabet.spell(&lower).or_else(|| alphabet.spell(&unaccented()));
        let tokens = is_read_as_typed.then(spell).flatten().filter(|tokens| !tokens.is_empty());
        tokens.map_or_else(|| Part::Wildcard(typed.into()), Part::Spelled)
    };
    PART.find_iter(&word).map(|found| part(found.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_letters_do_not_spell_is_a_wildcard() {
        let alphabet = Letters::new(["", "A", "E", "M", "R"].map(String::from).into(), 0);
        let parts = |word| parts(word, &alphabet);
        let wildcard = |text: &str| Part::Wildcard(text.into());
        assert_eq!(
            parts("“Ré--ma’am,[12]"),
            [Part::Spelled(vec![4, 2]), Part::Spelled(vec![3, 1, 1, 3])]
        );
        assert_eq!(parts("($1,250.50)."), [wildcard("$1,250.50")]);
        assert_eq!(
            [parts("Mr."), parts("XIV"), parts("да")],
            [[wildcard("Mr")], [wildcard("XIV")], [wildcard("да")]]
        );
        assert_eq!(parts("—?"), []);
    }
}
