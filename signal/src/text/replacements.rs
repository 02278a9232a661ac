//! Rewriting text with regular expressions.

use regex::Regex;

/// Compiles a regular expression that is written in the source.
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants")
}

/// Patterns, each with what replaces it, that are applied in order.
pub struct Replacements(Vec<(Regex, &'static str)>);

impl Replacements {
    pub fn new<P: AsRef<str>>(rules: impl IntoIterator<Item = (P, &'static str)>) -> Self {
        let compile = |(text, by): (P, _)| (pattern(text.as_ref()), by);
        Self(rules.into_iter().map(compile).collect())
    }

    pub fn apply(&self, text: String) -> String {
        self.0.iter().fold(text, |text, (pattern, by)| match pattern.replace_all(&text, *by) {
            std::borrow::Cow::Owned(changed) => changed,
            std::borrow::Cow::Borrowed(_) => text,
        })
    }
}
