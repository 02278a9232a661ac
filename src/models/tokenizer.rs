//! Text to a model's token ids.

use sentencepiece_rs::SentencePieceProcessor;

use crate::error::{Error, Result};
use crate::nn::{Checkpoint, ModelId, Precision};

/// SpeechT5's tokenizer, which has no `tokenizer.json`.
const SENTENCEPIECE: &str = "spm_char.model";

pub struct Tokenizer {
    pub id: ModelId,
    kind: Kind,
}

enum Kind {
    SentencePiece(Box<SentencePieceProcessor>),
    Json(Box<tokenizers::Tokenizer>),
}

impl Tokenizer {
    pub(super) fn open(checkpoint: &Checkpoint) -> Result<Self> {
        Ok(Self { id: checkpoint.id(Precision::F32), kind: Kind::open(checkpoint)? })
    }

    /// The ids of `text`, with the special tokens that the model wants around it. What looks like a
    /// special token within it is only text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(match &self.kind {
            Kind::SentencePiece(model) => model
                .encode_to_ids(text)
                .map_err(Error::data)?
                .into_iter()
                .map(|id| id as u32)
                .collect(),
            Kind::Json(tokenizer) => {
                tokenizer.encode(text, true).map_err(Error::data)?.get_ids().into()
            }
        })
    }
}

impl Kind {
    fn open(checkpoint: &Checkpoint) -> Result<Self> {
        let name = checkpoint.name();
        if let Some(file) = checkpoint.find(SENTENCEPIECE)? {
            let bad = |error| Error::invalid(format!("{SENTENCEPIECE} of {name}: {error}"));
            let mut model = SentencePieceProcessor::open(file).map_err(bad)?;
            model.set_encode_extra_options("eos").map_err(bad)?;
            return Ok(Self::SentencePiece(Box::new(model)));
        }
        let file = checkpoint.find("tokenizer.json")?;
        let file = file.ok_or_else(|| {
            Error::invalid(format!("the model {name} has no {SENTENCEPIECE} or tokenizer.json"))
        })?;
        let bad = |error| Error::invalid(format!("tokenizer.json of {name}: {error}"));
        let mut tokenizer = tokenizers::Tokenizer::from_file(file).map_err(bad)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(bad)?;
        tokenizer.set_encode_special_tokens(true);
        Ok(Self::Json(Box::new(tokenizer)))
    }
}
