//! `earrow sql`.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use clap::Args;

use super::flags::{MachineFlags, OutputFormat};
use super::print::{print, to_stdout};
use super::status::{DONE, Exit};
use super::{help, shell};
use crate::api::console::Console;
use crate::api::{Machine, values};
use crate::error::{About, Result};
use crate::query::parameters::plain_value;
use crate::session::Session;
use crate::sources::text_file::decode_text;

#[derive(Args)]
pub struct SqlFlags {
    /// Statements, with ; between them
    #[arg(conflicts_with = "file")]
    query: Option<String>,
    /// Read the statements from a file
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Give $NAME a value: a number, true, false or NULL if it looks like one, and otherwise text
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = values::assignment)]
    parameters: Vec<(String, String)>,
    /// Run the queries on the executors of this scheduler
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "df://HOST:PORT")]
    cluster: Option<String>,
    /// Print the reference of earrow's functions, as Markdown
    #[arg(long, exclusive = true)]
    reference: bool,
    #[arg(long, default_value = "table")]
    format: OutputFormat,
    #[command(flatten)]
    pub machine: MachineFlags,
}

pub async fn run(flags: SqlFlags, console: &Console) -> Exit {
    let machine = flags.machine.parse()?;
    #[cfg(feature = "cluster")]
    machine.check(flags.cluster.is_some()).map_err(super::status::wrong_usage)?;
    match flags.reference {
        true => to_stdout(&help::reference())?,
        false => execute(flags, &machine, console).await?,
    }
    Ok(DONE)
}

async fn execute(flags: SqlFlags, machine: &Machine, console: &Console) -> Result<()> {
    let session = machine.session(None)?;
    #[cfg(feature = "cluster")]
    let stop = tokio_util::sync::CancellationToken::new();
    #[cfg(feature = "cluster")]
    if let Some(address) = &flags.cluster {
        let cluster = crate::cluster::Client::new(address, stop.clone())?;
        crate::cluster::distribute(session.context(), session.engine(), cluster);
    }
    let values = flags.parameters.into_iter();
    let values =
        values.map(|(name, text)| (name, plain_value(&text).unwrap_or(text.into()))).collect();
    let script = match (flags.query, &flags.file) {
        (Some(query), _) => query,
        (None, Some(file)) => {
            decode_text(std::fs::read(file).about(file.display())?).about(file.display())?
        }
        (None, None) if std::io::stdin().is_terminal() => {
            return shell::run(&session, flags.format, &values, console).await;
        }
        (None, None) => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes)?;
            decode_text(bytes).about("standard input")?
        }
    };
    // A query on a cluster would go on without its client.
    #[cfg(feature = "cluster")]
    flags
        .cluster
        .map(|_| super::signals::Signals::listen(stop, console.clone(), || true))
        .transpose()?;
    for statement in Session::parse(&script, &values)? {
        let rows = session.execute(statement).await?;
        // Statements such as SET have no columns, and print nothing.
        if !rows.schema().fields().is_empty() {
            print(rows.execute_stream().await?, flags.format).await?;
        }
    }
    Ok(())
}
