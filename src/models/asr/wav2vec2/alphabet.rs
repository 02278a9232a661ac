//! A checkpoint's letters, which for MMS are those of each language, and the words that frames spell in them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::Deserialize;

use crate::align::{Alphabet, Letters};
use crate::error::{Error, Result};
use crate::models::asr::languages;
use crate::models::asr::words::Word;
use crate::nn::Checkpoint;

/// More tokens than any alphabet has.
const MAX_TOKENS: usize = 1 << 20;

/// A frame's best token, and its log probability.
pub type Frame = (usize, f32);

type Tokens = HashMap<String, usize>;

/// `vocab.json`.
#[derive(Deserialize)]
#[serde(untagged)]
enum Vocabulary {
    One(Tokens),
    ByLanguage(BTreeMap<String, Tokens>),
}

/// `tokenizer_config.json`.
#[derive(Default, Deserialize)]
struct Settings {
    #[serde(default)]
    do_lower_case: bool,
    word_delimiter_token: Option<serde_json::Value>,
    /// The language whose adapter is used if none is asked for.
    target_lang: Option<String>,
}

pub struct Alphabets {
    model: String,
    vocabulary: Vocabulary,
    settings: Settings,
    blank: usize,
}

impl Alphabets {
    pub fn load(checkpoint: &Checkpoint, blank: usize) -> Result<Self> {
        Ok(Self {
            model: checkpoint.name().into(),
            vocabulary: checkpoint.json("vocab.json")?,
            settings: checkpoint.optional_json("tokenizer_config.json")?.unwrap_or_default(),
            blank,
        })
    }

    /// What the checkpoint calls `language`, or its own one. It is `None` if it has one alphabet for all.
    pub fn adapter(&self, language: Option<&str>) -> Result<Option<&str>> {
        let Vocabulary::ByLanguage(all) = &self.vocabulary else { return Ok(None) };
        let tag = language.or(self.settings.target_lang.as_deref()).unwrap_or("eng");
        let names = languages::names(tag);
        // A language with several scripts or dialects has a key for each, such as `cmn-script_simplified`.
        let is_meant = |key: &&String| names.iter().any(|name| key.split('-').next() == Some(name));
        let mut keys = all.keys().filter(is_meant);
        let exact = all
            .get_key_value(tag)
            .or_else(|| names.iter().find_map(|name| all.get_key_value(name)));
        match exact.map(|(key, _)| key).or(keys.clone().exactly_one().ok()) {
            Some(key) => Ok(Some(key)),
            None => Err(Error::invalid(match keys.join(" or ").as_str() {
                "" => format!(
                    "{} has no adapter for the language '{tag}'; give a code from its vocab.json",
                    self.model
                ),
                keys => format!(
                    "{} has several adapters for the language '{tag}'; give {keys}",
                    self.model
                ),
            })),
        }
    }

    /// The letters that go with an [adapter](Self::adapter).
    pub fn letters(&self, adapter: Option<&str>) -> Letters {
        let tokens = match &self.vocabulary {
            Vocabulary::One(tokens) => Some(tokens),
            Vocabulary::ByLanguage(all) => adapter.and_then(|adapter| all.get(adapter)),
        };
        let delimiter =
            self.settings.word_delimiter_token.as_ref().and_then(|token| token.as_str());
        let mut pieces = Vec::new();
        for (text, &token) in tokens.into_iter().flatten().filter(|&(_, &token)| token < MAX_TOKENS)
        {
            pieces.resize(pieces.len().max(token + 1), String::new());
            pieces[token] = match text.as_str() {
                // Checkpoints that came from fairseq disagree with their own configuration on which is the blank.
                "<s>" | "</s>" | "<pad>" | "[PAD]" => continue,
                _ if token == self.blank && adapter.is_none() => continue,
                text if text == delimiter.unwrap_or("|") => " ".into(),
                text if self.settings.do_lower_case => text.to_lowercase(),
                text => text.into(),
            };
        }
        let own_blank = tokens
            .filter(|_| adapter.is_some())
            .and_then(|all| all.get("<pad>").or(all.get("[PAD]")));
        Letters::new(pieces, own_blank.copied().unwrap_or(self.blank))
    }
}

/// The words that `frames` spell. Repeats collapse, unless a blank is between them. A letter
/// has the log probability of its most probable frame.
pub fn words(letters: &Letters, frames: &[Frame]) -> Vec<Word> {
    let (mut words, mut open, mut end) = (Vec::new(), None::<Word>, 0);
    for run in frames.chunk_by(|a, b| a.0 == b.0) {
        let start = end;
        end += run.len();
        match letters.piece(run[0].0) {
            "" => {}
            " " => words.extend(open.take()),
            piece => {
                let word = open.get_or_insert(Word { span: start..end, ..Word::default() });
                word.text += piece;
                word.span.end = end;
                word.logprobs.push(run.iter().map(|frame| frame.1).fold(f32::MIN, f32::max));
            }
        }
    }
    words.into_iter().chain(open).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_collapse_unless_a_blank_parts_them() {
        let letters = Letters::new(["", " ", "A", "L"].map(String::from).into(), 0);
        let frames = [1, 0, 2, 2, 3, 0, 3, 0, 1, 0, 1, 2].map(|token| (token, -0.5));
        let word =
            |text: &str, span| Word { text: text.into(), span, logprobs: vec![-0.5; text.len()] };
        assert_eq!(words(&letters, &frames), [word("ALL", 2..7), word("A", 11..12)]);
    }
}
