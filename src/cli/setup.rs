//! `earrow setup`.

use super::flags::Setup;
use super::print::to_stdout;
use crate::error::{ErrorKind, Result};
use crate::home::folder as cache_folder;
use crate::models::{Models, Room, kernels};
use crate::workers::Pool;

pub fn run(flags: &Setup) -> Result<()> {
    let (precision, pool) = (flags.arithmetic.settings()?.precision, Pool::new(1)?);
    // A cluster's login node has the network but no GPU, so here a missing one is no error.
    let (models, missing) =
        match Models::new(flags.arithmetic.device()?, pool.workers().clone(), Room::unlimited()) {
            Err(why) if why.kind() == ErrorKind::Model => {
                tracing::warn!("{why}; fetching what a machine with a GPU needs all the same");
                (Models::for_absent_card(pool.workers().clone())?, Some(why))
            }
            models => (models?, None),
        };
    let opened = flags.model.iter().map(|name| Ok((name, models.any(name, precision)?)));
    let opened = opened.collect::<Result<Vec<_>>>()?;

    let show =
        |name: &str, value: &dyn std::fmt::Display| to_stdout(&format!("{name:<20}{value}\n"));
    show("earrow cache", &cache_folder()?.display())?;
    show("Hugging Face cache", &hf_hub::resolve_cache_dir().display())?;
    let runtime = models.runtime()?;
    show("ONNX Runtime", &runtime.path().display())?;
    if runtime.load_cuda_provider()? {
        show("CUDA provider", &"loaded")?;
    }
    match &missing {
        None => show("device", &models.device()?)?,
        Some(_) => show("device", &"none")?,
    }
    show("int8 kernels", &kernels()?.map_or("none", |cpu| cpu.name()))?;
    show("VAD", &models.silero()?)?;
    for (name, model) in opened {
        let Some(model) = model else {
            show("tokenizer", name)?;
            continue;
        };
        let graphs = model.build()?;
        if missing.is_none() {
            model.load()?;
        }
        show("model", model.id())?;
        show("graphs", &graphs.display())?;
    }
    // It is small, and `normalize_text` would otherwise be the one thing that needs a network.
    let _ = models.english();
    Ok(())
}
