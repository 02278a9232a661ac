//! Text to a model's token ids.

use std::collections::HashMap;

use itertools::Itertools;
use prost::Message;
use tokenizers::normalizers::Precompiled;

use super::checkpoint::Checkpoint;
use super::{ModelId, Precision};
use crate::error::{About, Error, Result};

const CHARACTERS: &str = "spm_char.model";
/// How SentencePiece writes the boundary before a word.
const BOUNDARY: char = '▁';

pub struct Tokenizer {
    pub id: ModelId,
    kind: Kind,
}

enum Kind {
    /// SpeechT5's.
    Characters(Characters),
    /// Any `tokenizer.json`.
    General(Box<tokenizers::Tokenizer>),
}

impl Tokenizer {
    pub(super) fn open(checkpoint: &Checkpoint) -> Result<Self> {
        let (name, revision) = (checkpoint.name().into(), checkpoint.revision().into());
        Ok(Self {
            id: ModelId { name, revision, precision: Precision::F32 },
            kind: Kind::open(checkpoint)?,
        })
    }

    /// With the tokens that the model wants around a text. What looks like one within it is only text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        match &self.kind {
            Kind::Characters(characters) => Ok(characters.encode(text)),
            Kind::General(tokenizer) => {
                Ok(tokenizer.encode(text, true).map_err(Error::data)?.get_ids().into())
            }
        }
    }
}

impl Kind {
    fn open(checkpoint: &Checkpoint) -> Result<Self> {
        let name = checkpoint.name();
        if let Some(file) = checkpoint.find(CHARACTERS)? {
            let characters = Characters::parse(&std::fs::read(&file).about(file.display())?);
            return characters.map(Self::Characters).about(format_args!("{CHARACTERS} of {name}"));
        }
        let file = checkpoint.find("tokenizer.json")?;
        let file = file.ok_or_else(|| {
            Error::invalid(format!("the model {name} has no {CHARACTERS} or tokenizer.json"))
        })?;
        let bad = |error| Error::invalid(format!("tokenizer.json of {name}: {error}"));
        let mut tokenizer = tokenizers::Tokenizer::from_file(file).map_err(bad)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(bad)?;
        tokenizer.set_encode_special_tokens(true);
        Ok(Self::General(Box::new(tokenizer)))
    }
}

/// A SentencePiece model whose pieces are characters.
struct Characters {
    ids: HashMap<char, u32>,
    unknown: u32,
    end: u32,
    normalizer: Option<Precompiled>,
}

impl Characters {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let model = SentencePiece::decode(bytes).map_err(Error::invalid)?;
        let pieces = || model.pieces.iter().zip(0..);
        let find = |is_wanted: fn(&Piece) -> bool| pieces().find(|(piece, _)| is_wanted(piece));
        let (Some((_, unknown)), Some((_, end)), Some(Trainer { model_type: Trainer::CHARACTERS })) = (
            find(|piece| piece.kind == Some(Piece::UNKNOWN)),
            find(|piece| piece.text == "</s>"),
            &model.trainer,
        ) else {
            return Err(Error::invalid("it is not a model of characters with <unk> and </s>"));
        };
        let rules = model
            .normalizer
            .as_ref()
            .map(|normalizer| &normalizer.rules)
            .filter(|rules| !rules.is_empty());
        Ok(Self {
            ids: pieces()
                .filter_map(|(piece, id)| Some((piece.text.chars().exactly_one().ok()?, id)))
                .collect(),
            normalizer: rules
                .map(|rules| Precompiled::from(rules))
                .transpose()
                .map_err(Error::invalid)?,
            unknown,
            end,
        })
    }

    fn encode(&self, text: &str) -> Vec<u32> {
        let text = self
            .normalizer
            .as_ref()
            .map_or_else(|| text.into(), |rules| rules.normalize_string(text));
        let words = text.split(' ').filter(|word| !word.is_empty());
        let characters = words.flat_map(|word| std::iter::once(BOUNDARY).chain(word.chars()));
        let ids =
            characters.map(|character| self.ids.get(&character).copied().unwrap_or(self.unknown));
        ids.dedup_by(|a, b| a == b && *a == self.unknown).chain([self.end]).collect()
    }
}

// The part of `sentencepiece_model.proto` that is read, with its tags.

#[derive(Message)]
struct SentencePiece {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(int32, optional, tag = "3")]
    kind: Option<i32>,
}

impl Piece {
    const UNKNOWN: i32 = 2;
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, tag = "3")]
    model_type: i32,
}

impl Trainer {
    const CHARACTERS: i32 = 4;
}

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = "2")]
    rules: Vec<u8>,
}
