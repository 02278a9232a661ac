//! `earrow completions` and `earrow man`, which are made from the definitions of the flags.

use std::path::PathBuf;

use clap::{Args, Command};
use clap_complete::Shell;

use super::print::to_stdout;
use crate::error::{About, Result};

#[derive(Args)]
pub struct CompletionsFlags {
    shell: Shell,
}

#[derive(Args)]
pub struct ManFlags {
    /// The folder to write them to, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completions(flags: &CompletionsFlags, mut earrow: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut earrow, "earrow", &mut script);
    to_stdout(&String::from_utf8_lossy(&script))
}

pub fn man(ManFlags { folder }: &ManFlags, earrow: Command) -> Result<()> {
    let write = |()| clap_mangen::generate_to(earrow, folder);
    std::fs::create_dir_all(folder).and_then(write).about(folder.display())
}
