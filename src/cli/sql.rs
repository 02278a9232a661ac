//! `earrow sql`.

use std::io::{BufRead, IsTerminal, Read, Write};

use datafusion::sql::parser::DFParser;

use super::DONE;
use super::console::Console;
use super::flags::{Format, Sql};
use super::print::print;
use crate::error::{About, Error, Result};
use crate::session::Session;
use crate::sources::record::decode_text;

pub async fn run(flags: Sql, console: &Console) -> Result<u8> {
    let session = flags.machine.session()?;
    let script = match (flags.query, &flags.file) {
        (Some(query), _) => query,
        (None, Some(file)) => {
            decode_text(&std::fs::read(file).about(file.display())?).about(file.display())?
        }
        (None, None) if std::io::stdin().is_terminal() => {
            return shell(&session, flags.format, console).await;
        }
        (None, None) => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes)?;
            decode_text(&bytes).about("standard input")?
        }
    };
    execute(&session, &script, flags.format).await.map(|()| DONE)
}

async fn execute(session: &Session, script: &str, format: Format) -> Result<()> {
    let context = session.context();
    for statement in DFParser::parse_sql(script)? {
        let plan = context.state().statement_to_plan(statement).await?;
        let rows = context.execute_logical_plan(plan).await?;
        // Statements such as SET have no columns, and print nothing.
        if !rows.schema().fields().is_empty() {
            print(rows.execute_stream().await?, format).await?;
        }
    }
    Ok(())
}

/// Runs each statement as its `;` is typed, until the input ends.
async fn shell(session: &Session, format: Format, console: &Console) -> Result<u8> {
    console.say("End a statement with ; and leave with Ctrl-D.");
    let mut script = String::new();
    loop {
        console.forget_warnings();
        write!(
            std::io::stderr(),
            "{}",
            if script.trim().is_empty() { "earrow> " } else { "     -> " }
        )?;
        if std::io::stdin().lock().read_line(&mut script).map_err(Error::from)? == 0 {
            return Ok(DONE);
        }
        if script.trim_end().ends_with(';')
            && let Err(error) = execute(session, &std::mem::take(&mut script), format).await
        {
            console.say(format_args!("error: {error}"));
        }
    }
}
