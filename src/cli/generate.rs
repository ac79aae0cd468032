//! `bundle generate`

use std::fmt::{self, Write};

use clap::CommandFactory;
use serde::Serialize;

use super::report::{Outcome, Report, file_error};
use super::{Cli, Context};
use crate::recipe::json_schema;
use crate::variables::{self, Variable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    what: Document,
}

#[derive(clap::Subcommand)]
enum Document {
    /// Completions for a shell
    Completions { shell: clap_complete::Shell },
    /// The man page
    Man,
    /// The command reference, as Markdown
    Reference,
    /// The JSON Schema of a recipe, for editors
    Schema,
}

#[derive(Serialize)]
struct Generated {
    text: String,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let mut bytes = Vec::new();
        match self.what {
            Document::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "bundle", &mut bytes);
            }
            Document::Man => man_page(&mut bytes).map_err(file_error)?,
            Document::Reference => bytes = reference().into_bytes(),
            Document::Schema => {
                let mut schema = json_schema();
                schema.sort_all_objects();
                bytes = format!("{schema:#}\n").into_bytes();
            }
        }
        context.finish(&Generated { text: String::from_utf8_lossy(&bytes).into_owned() })
    }
}

/// Each command's name and help, without the global options that they all share.
fn helps(parent: &clap::Command, name: &str) -> Vec<(String, String)> {
    let each = parent.get_subcommands().flat_map(|command| {
        let name = format!("{name} {}", command.get_name());
        let mut shown = command
            .clone()
            .bin_name(&name)
            .term_width(100)
            .disable_help_flag(true)
            .disable_help_subcommand(true);
        // A command's own subcommands are added when it is first rendered.
        let help = shown.render_help().to_string();
        std::iter::once((name.clone(), help)).chain(helps(&shown, &name))
    });
    each.collect()
}

fn reference() -> String {
    let mut text = "# Commands\n\n`bundle generate reference` writes this page.\n".to_owned();
    let top = Cli::command().term_width(100).render_help().to_string();
    for (name, help) in
        std::iter::once(("bundle".to_owned(), top)).chain(helps(&Cli::command(), "bundle"))
    {
        let lines: Vec<&str> = help.lines().map(str::trim_end).collect();
        let _ = write!(text, "\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"));
    }
    text.push_str("\n## Environment variables\n\nAn empty variable is unset.\n\n");
    text.push_str("| variable | meaning |\n|---|---|\n");
    for Variable { name, help } in variables::ALL {
        let _ = writeln!(text, "| `{name}` |{help} |");
    }
    for (names, help) in variables::OF_LIBRARIES {
        let _ = writeln!(text, "| {names} | {help} |");
    }
    text + "\n" + include_str!("json-fields.md")
}

/// One page for every command, so that there is one file to install.
fn man_page(page: &mut Vec<u8>) -> std::io::Result<()> {
    use clap_mangen::roff::{Roff, roman};
    let top = clap_mangen::Man::new(Cli::command());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_options_section(page)?;
    let mut commands = Roff::new();
    commands.control("SH", ["COMMANDS"]);
    for (name, help) in helps(&Cli::command(), "bundle") {
        commands
            .control("SS", [name.as_str()])
            .control("nf", [])
            .text([roman(help)])
            .control("fi", []);
    }
    commands.to_writer(page)?;
    top.render_version_section(page)
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Report for Generated {}
