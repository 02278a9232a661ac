//! What a function says about itself: the shell's help, and the reference in `docs/functions.md`.

use std::fmt::Write;

/// An option's name, its default and its meaning.
pub type OptionDoc = (&'static str, &'static str, &'static str);

pub const SEED: OptionDoc = ("seed", "0", "Another gives other draws");
pub const KEY: OptionDoc =
    ("key", "by the values", "What a row's draws depend on, beside the seed. It may be a column");

/// A function's entry in the reference. The texts are Markdown.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub syntax: &'static str,
    pub description: &'static str,
    pub options: &'static [OptionDoc],
    pub example: &'static str,
}

impl Page {
    pub fn name(&self) -> &'static str {
        self.syntax.split('(').next().unwrap_or(self.syntax)
    }

    pub fn option_names(&self) -> Vec<&'static str> {
        self.options.iter().map(|(name, ..)| *name).collect()
    }

    pub fn to_markdown(self) -> String {
        let mut text =
            format!("### {}\n\n`{}`\n\n{}\n\n", self.name(), self.syntax, self.description);
        if !self.options.is_empty() {
            text += "| Option | Default | Meaning |\n|---|---|---|\n";
            for (name, default, meaning) in self.options {
                let _ = writeln!(text, "| `{name}` | {default} | {meaning} |");
            }
            text += "\n";
        }
        text + &format!("```sql\n{}\n```\n", self.example)
    }
}
