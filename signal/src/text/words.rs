//! The words of a text as it was typed.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The letters of the scripts that are written without spaces, where a space is only the writer's habit.
pub(crate) const UNSPACED: &str =
    r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}";
/// Titles and the like that are said in full, and whose point ends no sentence.
const ABBREVIATIONS: [&str; 18] = [
    "mr", "mrs", "ms", "messrs", "dr", "st", "prof", "capt", "lt", "sgt", "jr", "sr", "esq", "mt",
    "vs", "mme", "mlle", "etc",
];

/// Where each word of `text` is, with its punctuation. In a script without spaces, each letter is a word.
pub fn typed_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let letter = format!(r"[\p{{Ps}}\p{{Pi}}]*[{UNSPACED}][\p{{M}}\p{{Po}}\p{{Pe}}\p{{Pf}}]*");
        Regex::new(&format!(r"{letter}|[^\s{UNSPACED}]+")).expect("the pattern is valid")
    });
    WORD.find_iter(text).map(|word| word.range())
}

/// `text` on one line, with single spaces. A line break after a hyphen, or within a script without spaces, leaves none.
pub fn unwrapped(text: &str) -> String {
    static WRAP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(
            r"([{UNSPACED}。，、！？])\s*\n\s*([{UNSPACED}])|(\p{{L}}-)\n\s*(\p{{Ll}})"
        ))
        .expect("the pattern is valid")
    });
    // A match takes the letter after it, which the next one may start with.
    let joined = WRAP.replace_all(&WRAP.replace_all(text, "$1$2$3$4"), "$1$2$3$4").into_owned();
    itertools::join(joined.split_whitespace(), " ")
}

/// Whether `word`, without its point, is short for another.
pub(crate) fn abbreviates(word: &str) -> bool {
    ABBREVIATIONS.iter().any(|short| short.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_letter_of_a_script_without_spaces_is_a_word_with_its_punctuation() {
        let text = "Well-known ? 「你好」，GPU。";
        let words: Vec<_> = super::typed_words(text).map(|span| &text[span]).collect();
        assert_eq!(words, ["Well-known", "?", "「你", "好」，", "GPU。"]);
    }
}
