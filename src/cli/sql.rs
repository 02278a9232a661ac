//! `earrow sql`.

use std::io::{IsTerminal, Read};

use super::flags::Sql;
use super::print::{print, to_stdout};
use super::{Host, help, shell};
use crate::error::{About, Result};
use crate::query::parameters::plain_value;
use crate::session::Session;
use crate::sources::record::decode_text;

pub async fn run(flags: Sql, host: &Host) -> Result<()> {
    if flags.reference {
        return to_stdout(&help::reference());
    }
    let session = host.session(&flags.machine)?;
    #[cfg(feature = "cluster")]
    if let Some(address) = &flags.cluster {
        let cluster = crate::cluster::Client::new(address, host.stop.clone())?;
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
            return shell::run(&session, flags.format, &values, &host.console).await;
        }
        (None, None) => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes)?;
            decode_text(bytes).about("standard input")?
        }
    };
    // A query on a cluster would go on without its client.
    #[cfg(feature = "cluster")]
    flags.cluster.map(|_| host.listen_for_signals(|| true)).transpose()?;
    for statement in Session::parse(&script, &values)? {
        let rows = session.execute(statement).await?;
        // Statements such as SET have no columns, and print nothing.
        if !rows.schema().fields().is_empty() {
            print(rows.execute_stream().await?, flags.format).await?;
        }
    }
    Ok(())
}
