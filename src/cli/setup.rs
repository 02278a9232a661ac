//! `earrow setup`.

use super::DONE;
use super::flags::Setup;
use super::print::to_stdout;
use crate::error::Result;
use crate::models::{Models, cache_folder, runtime_path};

pub fn run(flags: &Setup) -> Result<u8> {
    let (precision, models) = (flags.arithmetic.settings()?.precision, Models::default());
    let whispers = flags
        .model
        .iter()
        .map(|name| models.whisper(name, precision, &[]))
        .collect::<Result<Vec<_>>>()?;
    let show =
        |name: &str, value: &dyn std::fmt::Display| to_stdout(&format!("{name:<20}{value}\n"));
    show("earrow cache", &cache_folder()?.display())?;
    show("Hugging Face cache", &hf_hub::resolve_cache_dir().display())?;
    show("ONNX Runtime", &runtime_path()?.display())?;
    show("device", &"cpu")?;
    show("VAD", &models.silero()?)?;
    for whisper in whispers {
        whisper.load()?;
        show("model", whisper.id())?;
    }
    Ok(DONE)
}
