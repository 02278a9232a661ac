//! Between Whisper's tokens and text.
//!
//! Building a tokenizer takes a tenth of the time of transcribing a short file, and only a prompt
//! needs one. So until then, just the names of the tokens are read.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{Decoder, Tokenizer};

use crate::error::{Error, Result};
use crate::nn::Checkpoint;
use crate::nn::Lazy;

pub type Token = u32;

/// The name of each token, and the tokenizer that is built from those when a prompt needs it.
pub struct TokenTable {
    /// Spelled in byte-level BPE's alphabet.
    names: HashMap<Token, String>,
    files: Files,
    tokenizer: Lazy<Tokenizer>,
}

enum Files {
    Fast(PathBuf),
    /// Many fine-tunes have only the files of transformers' slow tokenizer.
    Slow {
        vocabulary: PathBuf,
        merges: PathBuf,
    },
}

impl TokenTable {
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let (files, ids, added): (_, _, HashMap<String, Token>);
        if let Some(file) = checkpoint.find("tokenizer.json")? {
            let TokenizerJson { model, added_tokens } = checkpoint.json("tokenizer.json")?;
            (files, ids) = (Files::Fast(file), model.vocab);
            added = added_tokens.into_iter().map(|token| (token.content, token.id)).collect();
        } else if let Some(vocabulary) = checkpoint.find("vocab.json")? {
            files = Files::Slow { vocabulary, merges: checkpoint.file("merges.txt")? };
            (ids, added) = (checkpoint.json("vocab.json")?, checkpoint.json("added_tokens.json")?);
        } else {
            return Err(Error::invalid(format!(
                "the model {} has no tokenizer.json; copy that of the model that it was tuned from",
                checkpoint.name()
            )));
        }
        let names = ids.into_iter().chain(added).map(|(name, id)| (id, name)).collect();
        Ok(Self { names, files, tokenizer: Lazy::new() })
    }

    pub fn name(&self, token: Token) -> Option<&str> {
        self.names.get(&token).map(String::as_str)
    }

    pub fn token(&self, name: &str) -> Option<Token> {
        self.names.iter().filter(|(_, other)| *other == name).map(|(&token, _)| token).max()
    }

    /// The text of `tokens`. They are decoded together, because one character can span several.
    pub fn decode(&self, tokens: impl Iterator<Item = Token>) -> Result<String> {
        let names = tokens.filter_map(|token| self.name(token)).map(String::from).collect();
        ByteLevel::default().decode(names).map_err(Error::internal)
    }

    /// The tokens of `text` after a space. What looks like a special token in it is only text.
    pub fn encode(&self, text: &str) -> Result<Vec<Token>> {
        let unreadable = |error| Error::invalid(format!("the model's tokenizer: {error}"));
        let tokenizer = self.tokenizer.get_or_load(|| self.files.read().map_err(unreadable))?;
        Ok(tokenizer.encode(text, false).map_err(Error::internal)?.get_ids().into())
    }
}

impl Files {
    /// The tokenizer in these files, without its special tokens.
    fn read(&self) -> tokenizers::Result<Tokenizer> {
        let mut tokenizer = match self {
            Self::Fast(file) => Tokenizer::new(Tokenizer::from_file(file)?.get_model().clone()),
            Self::Slow { vocabulary, merges } => Tokenizer::new(
                BPE::from_file(&vocabulary.to_string_lossy(), &merges.to_string_lossy()).build()?,
            ),
        };
        tokenizer.with_pre_tokenizer(Some(ByteLevel::default()));
        Ok(tokenizer)
    }
}

#[derive(Deserialize)]
struct TokenizerJson {
    model: ModelJson,
    added_tokens: Vec<AddedToken>,
}

#[derive(Deserialize)]
struct ModelJson {
    vocab: HashMap<String, Token>,
}

#[derive(Deserialize)]
struct AddedToken {
    id: Token,
    content: String,
}
