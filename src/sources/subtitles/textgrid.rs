//! Praat's TextGrid, in its long and its short text format.
//!
//! Praat reads only the numbers, the texts in quotes and the flags, and takes all else for comment. So the two formats are one.

use std::sync::LazyLock;

use regex::Regex;

use super::cue::Cue;
use crate::error::{Error, Result};
use crate::text::unwrapped;

pub fn is_textgrid(text: &str) -> bool {
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .take(3)
        .any(|line| line.contains("\"ooTextFile"))
}

/// The intervals and the points that have a text, tier by tier.
pub fn parse(text: &str) -> Result<Vec<Cue>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"]|"")*"|![^\n]*|\[[^\]\n]*\]|[^\s"=\[!]+"#)
            .expect("the pattern is valid")
    });
    let is_value = |token: &regex::Match<'_>| {
        token.as_str().starts_with(|c: char| c.is_ascii_digit() || "\"-.".contains(c))
    };
    let mut values = Values { text, tokens: &mut TOKEN.find_iter(text).filter(is_value) };
    let [_, class] = [values.text()?, values.text()?];
    if class != "TextGrid" {
        return Err(Error::data(format!("it is Praat's {class}, not a TextGrid")));
    }
    values.span()?;
    let mut cues = Vec::new();
    for _ in 0..values.number()? as usize {
        let (has_points, tier) = (values.text()? == "TextTier", values.text()?);
        values.span()?;
        for _ in 0..values.number()? as usize {
            let (start, end) = if has_points {
                values.number().map(|time| (time, time))?
            } else {
                values.span()?
            };
            let text = unwrapped(&values.text()?);
            cues.extend((!text.is_empty()).then(|| Cue {
                start,
                end,
                text,
                tier: Some(tier.clone()),
                speaker: None,
            }));
        }
    }
    match values.tokens.next() {
        Some(more) => Err(values.unexpected(more, "the end, by the sizes that it gives")),
        None => Ok(cues),
    }
}

struct Values<'a> {
    text: &'a str,
    tokens: &'a mut dyn Iterator<Item = regex::Match<'a>>,
}

impl Values<'_> {
    fn next<T>(&mut self, expected: &str, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        let token = self.tokens.next().ok_or_else(|| Error::data("the TextGrid is cut off"))?;
        read(token.as_str()).ok_or_else(|| self.unexpected(token, expected))
    }

    fn unexpected(&self, token: regex::Match<'_>, expected: &str) -> Error {
        let line = self.text[..token.start()].matches('\n').count() + 1;
        Error::data(format!("line {line}: expected {expected}, not {:.40}", token.as_str()))
    }

    fn text(&mut self) -> Result<String> {
        self.next("a text in quotes", |token| {
            Some(token.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""))
        })
    }

    fn number(&mut self) -> Result<f64> {
        self.next("a number", |token| {
            token.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
        })
    }

    fn span(&mut self) -> Result<(f64, f64)> {
        Ok((self.number()?, self.number()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_format_has_tiers_of_intervals_and_of_points() {
        let text = "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n0 2.5 <exists> 2 ! 3 tiers once\n\
            \"IntervalTier\" \"words\" 0 2.5 2\n0 1 \"\"\n1 2.5 \"say \"\"3\"\"!\"\n\"TextTier\" \"bell\" 0 2.5 1\n0.9 \"ding\"";
        let cue = |start, end, text: &str, tier: &str| Cue {
            start,
            end,
            text: text.into(),
            tier: Some(tier.into()),
            speaker: None,
        };
        assert_eq!(
            parse(text).unwrap(),
            [cue(1.0, 2.5, "say \"3\"!", "words"), cue(0.9, 0.9, "ding", "bell")]
        );
        assert_eq!(
            parse(&text[..text.len() - 7]).unwrap_err().to_string(),
            "the TextGrid is cut off"
        );
    }
}
