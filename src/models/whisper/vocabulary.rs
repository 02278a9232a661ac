//! A checkpoint's tokens. Every id is read from its files: Whisper's variants number them differently.

use itertools::Itertools;
use serde::Deserialize;
use tokenizers::Tokenizer;

use crate::error::{Error, Result};
use crate::models::checkpoint::Checkpoint;

pub type Token = u32;

/// English-only checkpoints have one token fewer.
const MULTILINGUAL_TOKENS: usize = 51_865;

#[derive(Default, Deserialize)]
struct Generation {
    is_multilingual: Option<bool>,
    suppress_tokens: Option<Vec<Token>>,
    begin_suppress_tokens: Option<Vec<Token>>,
}

/// A language that the checkpoint knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Language {
    pub code: String,
    /// `None` for an English-only checkpoint, whose prompt names no language.
    pub token: Option<Token>,
}

pub struct Vocabulary {
    tokenizer: Tokenizer,
    pub start: Token,
    pub end: Token,
    pub no_speech: Token,
    transcribe: Token,
    no_timestamps: Token,
    pub languages: Vec<Language>,
    /// Never generated.
    pub suppressed: Vec<Token>,
    /// Not generated first.
    pub suppressed_first: Vec<Token>,
}

impl Vocabulary {
    /// `size` is the number of logits.
    pub fn load(checkpoint: &Checkpoint, size: usize) -> Result<Self> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("tokenizer.json of {}: {cause}", checkpoint.name()))
        };
        let tokenizer = Tokenizer::from_file(checkpoint.file("tokenizer.json")?)
            .map_err(|error| bad(&error))?;
        let token = |name: &str| {
            let found = tokenizer.token_to_id(name).filter(|&id| (id as usize) < size);
            found.ok_or_else(|| bad(&format_args!("it has no {name}")))
        };
        let generation: Generation = match checkpoint.optional_json("generation_config.json")? {
            Some(generation) => generation,
            None => checkpoint.json("config.json")?,
        };

        let (start, end) = (token("<|startoftranscript|>")?, token("<|endoftext|>")?);
        let languages = if generation.is_multilingual.unwrap_or(size >= MULTILINGUAL_TOKENS) {
            let language = |id| {
                let code = tokenizer.id_to_token(id)?.trim_matches(['<', '|', '>']).to_owned();
                Some(Language { code, token: Some(id) })
            };
            (start + 1..token("<|translate|>")?).filter_map(language).collect()
        } else {
            vec![Language { code: "en".into(), token: None }]
        };
        let in_range =
            |tokens: Vec<Token>| tokens.into_iter().filter(|&id| (id as usize) < size).collect();
        // `Ġ` is how byte-level BPE writes a space.
        let blank = tokenizer.token_to_id("Ġ").into_iter().chain([end]).collect();
        Ok(Self {
            start,
            end,
            no_speech: token("<|nospeech|>").or_else(|_| token("<|nocaptions|>"))?,
            transcribe: token("<|transcribe|>")?,
            no_timestamps: token("<|notimestamps|>")?,
            languages,
            suppressed: in_range(generation.suppress_tokens.unwrap_or_default()),
            suppressed_first: in_range(generation.begin_suppress_tokens.unwrap_or(blank)),
            tokenizer,
        })
    }

    pub fn language(&self, code: &str) -> Result<Language> {
        self.languages
            .iter()
            .find(|language| language.code.eq_ignore_ascii_case(code))
            .cloned()
            .ok_or_else(|| {
                let known = self.languages.iter().map(|language| &language.code).sorted().join(" ");
                Error::invalid(format!("unknown language '{code}'; this model has auto {known}"))
            })
    }

    /// What follows the start token in the prompt.
    pub fn prompt(&self, language: &Language) -> Vec<Token> {
        match language.token {
            Some(token) => vec![token, self.transcribe, self.no_timestamps],
            None => vec![self.no_timestamps],
        }
    }

    /// The text of `tokens`, decoded together because one character can span several.
    pub fn text(&self, tokens: &[Token]) -> Result<String> {
        let words: Vec<Token> = tokens.iter().copied().filter(|&token| token < self.end).collect();
        Ok(self.tokenizer.decode(&words, false).map_err(Error::internal)?.trim().to_owned())
    }
}
