//! A checkpoint's tokens. Every id is read from its files: Whisper's variants number them differently.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{AddedToken, Tokenizer};

use super::config::Generation;
use super::options::{Task, Timestamps};
use crate::error::{Error, Result};
use crate::models::checkpoint::Checkpoint;

pub type Token = u32;

/// English-only checkpoints have one token fewer.
const MULTILINGUAL_TOKENS: usize = 51_865;
/// The step between timestamps, and between the encoder's positions.
pub const TICKS_PER_SECOND: usize = 50;
const TIMESTAMPS: Token = 30 * TICKS_PER_SECOND as Token + 1;
/// Languages that are written without spaces between words.
const UNSPACED: [&str; 7] = ["zh", "yue", "ja", "th", "lo", "my", "km"];

/// A language that the checkpoint knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Language {
    pub code: String,
    /// `None` for an English-only checkpoint, whose prompt names no language.
    pub token: Option<Token>,
}

impl Language {
    /// Whether what `task` makes of this language has spaces between its words.
    pub fn is_spaced(&self, task: Task) -> bool {
        task == Task::Translate || !UNSPACED.contains(&self.code.as_str())
    }
}

pub struct Vocabulary {
    tokenizer: Tokenizer,
    pub start: Token,
    pub end: Token,
    pub no_speech: Token,
    pub no_timestamps: Token,
    previous: Token,
    transcribe: Token,
    translate: Token,
    pub timestamps: Range<Token>,
    pub languages: Vec<Language>,
    /// Never generated.
    pub suppressed: Vec<Token>,
    /// Not generated first.
    pub suppressed_first: Vec<Token>,
}

impl Vocabulary {
    /// `size` is the number of logits.
    pub fn load(checkpoint: &Checkpoint, generation: &Generation, size: usize) -> Result<Self> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("the tokenizer of {}: {cause}", checkpoint.name()))
        };
        let tokenizer = tokenizer(checkpoint)?.map_err(|error| bad(&error))?;
        let token = |name: &str| {
            let found = tokenizer.token_to_id(name).filter(|&id| (id as usize) < size);
            found.ok_or_else(|| bad(&format_args!("it has no {name}")))
        };
        let (start, end) = (token("<|startoftranscript|>")?, token("<|endoftext|>")?);
        let (translate, no_timestamps) = (token("<|translate|>")?, token("<|notimestamps|>")?);
        let timestamps = no_timestamps + 1..no_timestamps + 1 + TIMESTAMPS;
        if timestamps.end as usize > size || start + 1 >= translate {
            return Err(bad(&format_args!("it is not for a model of {size} tokens")));
        }

        let languages = if generation.is_multilingual.unwrap_or(size >= MULTILINGUAL_TOKENS) {
            let language = |id| {
                let code = tokenizer.id_to_token(id)?.trim_matches(['<', '|', '>']).to_owned();
                Some(Language { code, token: Some(id) })
            };
            (start + 1..translate).filter_map(language).collect()
        } else {
            vec![Language { code: "en".into(), token: None }]
        };
        let in_range =
            |tokens: &[Token]| tokens.iter().copied().filter(|&id| (id as usize) < size).collect();
        // `Ġ` is how byte-level BPE writes a space.
        let blank = tokenizer.token_to_id("Ġ").into_iter().chain([end]).collect();
        Ok(Self {
            start,
            end,
            no_speech: token("<|nospeech|>").or_else(|_| token("<|nocaptions|>"))?,
            no_timestamps,
            previous: token("<|startofprev|>")?,
            transcribe: token("<|transcribe|>")?,
            translate,
            timestamps,
            languages,
            suppressed: in_range(generation.suppress_tokens.as_deref().unwrap_or_default()),
            suppressed_first: in_range(generation.begin_suppress_tokens.as_ref().unwrap_or(&blank)),
            tokenizer,
        })
    }

    pub fn is_multilingual(&self) -> bool {
        self.languages.iter().all(|language| language.token.is_some())
    }

    /// A region, as in `zh-CN` or `pt_BR`, is ignored.
    pub fn language(&self, tag: &str) -> Result<Language> {
        let code = tag.split(['-', '_']).next().unwrap_or(tag);
        let found = self.languages.iter().find(|language| language.code.eq_ignore_ascii_case(code));
        found.cloned().ok_or_else(|| {
            let known = self.languages.iter().map(|language| &language.code).sorted().join(" ");
            Error::invalid(format!("unknown language '{tag}'; this model has auto {known}"))
        })
    }

    /// `text` as what was said before the audio. What looks like a special token in it is only text.
    pub fn prompt(&self, text: &str) -> Result<Vec<Token>> {
        if text.trim().is_empty() {
            return Ok(Vec::new());
        }
        let mut plain = Tokenizer::new(self.tokenizer.get_model().clone());
        plain.with_pre_tokenizer(Some(ByteLevel::default()));
        let words = plain.encode(text.trim(), false).map_err(Error::internal)?;
        Ok([&[self.previous], words.get_ids()].concat())
    }

    /// The tokens that say what to decode.
    pub fn task(&self, language: &Language, task: Task, timestamps: Timestamps) -> Vec<Token> {
        let task = if task == Task::Translate { self.translate } else { self.transcribe };
        let mut tokens = vec![self.start];
        tokens.extend(language.token.into_iter().flat_map(|language| [language, task]));
        tokens.extend((timestamps == Timestamps::None).then_some(self.no_timestamps));
        tokens
    }

    /// The time that `token` stands for, if it is a timestamp.
    pub fn ticks(&self, token: Token) -> Option<usize> {
        self.timestamps.contains(&token).then(|| (token - self.timestamps.start) as usize)
    }

    /// The tokens that a fine-tune has added come after the timestamps.
    pub fn is_text(&self, token: Token) -> bool {
        token < self.end || token >= self.timestamps.end
    }

    /// The text of `tokens`, decoded together because one character can span several.
    pub fn text(&self, tokens: &[Token]) -> Result<String> {
        let words = tokens.iter().copied().filter(|&token| self.is_text(token)).collect_vec();
        self.tokenizer.decode(&words, false).map_err(Error::internal)
    }
}

/// Many fine-tunes have only the files of transformers' slow tokenizer.
fn tokenizer(checkpoint: &Checkpoint) -> Result<tokenizers::Result<Tokenizer>> {
    if let Some(file) = checkpoint.find("tokenizer.json")? {
        return Ok(Tokenizer::from_file(file));
    }
    let Some(vocabulary) = checkpoint.find("vocab.json")? else {
        return Err(Error::invalid(format!(
            "the model {} has no tokenizer.json; copy that of the model that it was tuned from",
            checkpoint.name()
        )));
    };
    let merges = checkpoint.file("merges.txt")?;
    let added: HashMap<String, Token> = checkpoint.json("added_tokens.json")?;
    let assemble = || {
        let model = BPE::from_file(&vocabulary.to_string_lossy(), &merges.to_string_lossy());
        let mut tokenizer = Tokenizer::new(model.build()?);
        let in_order = added.iter().sorted_by_key(|(_, id)| **id);
        tokenizer
            .add_tokens(&in_order.map(|(name, _)| AddedToken::from(name, false)).collect_vec());
        tokenizer.with_decoder(Some(ByteLevel::default()));
        match added.iter().all(|(name, &id)| tokenizer.token_to_id(name) == Some(id)) {
            true => Ok(tokenizer),
            false => Err("added_tokens.json does not follow on from vocab.json".into()),
        }
    };
    Ok(assemble())
}
