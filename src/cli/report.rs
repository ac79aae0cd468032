//! Results on stdout, as text or as one JSON document; errors on stderr; and the exit code.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use bytesize::ByteSize;
use miette::{MietteHandlerOpts, ReportHandler};
use serde::Serialize;
use serde_json::json;

use crate::store;
use crate::text::mask_secrets;
use crate::usage::Usage;

pub type Outcome = miette::Result<Exit>;

/// How a command ends. Scripts rely on these numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Success = 0,
    /// A job or a check failed.
    Failure = 1,
    Usage = 2,
}

impl Exit {
    pub fn success_if(succeeded: bool) -> Self {
        if succeeded { Self::Success } else { Self::Failure }
    }

    pub fn after(error: &miette::Report) -> Self {
        if Usage::caused(error) { Self::Usage } else { Self::Failure }
    }
}

/// A command's result. `Display` is the text form, every line ended.
pub trait Report: Serialize + Display {
    fn succeeded(&self) -> bool {
        true
    }
}

/// Makes a file error one that `?` can return, remedy included.
pub fn file_error(error: io::Error) -> store::Error {
    error.into()
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub fn print(result: &impl Report, as_json: bool) -> Outcome {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let written = if as_json {
        serde_json::to_writer_pretty(&mut stdout, result)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(stdout))
    } else {
        write!(stdout, "{result}")
    };
    match written.and_then(|()| stdout.flush()) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(file_error(error).into()),
        _ => Ok(Exit::success_if(result.succeeded())),
    }
}

pub fn failure(error: &miette::Report, as_json: bool) -> Exit {
    // Unwrapped lines keep paths and commands whole for copying.
    let handler = MietteHandlerOpts::new()
        .wrap_lines(false)
        .unicode(true)
        .color(console::colors_enabled_stderr())
        .build();
    let rendered = std::fmt::from_fn(|f| handler.debug(error.as_ref(), f));
    let _ = write!(io::stderr(), "{}", mask_secrets(&rendered.to_string()));
    if as_json {
        let causes: Vec<String> = error.chain().map(ToString::to_string).collect();
        print_json_error(
            &causes.join(": "),
            error.help().map(|remedy| remedy.to_string()).as_deref(),
        );
    }
    Exit::after(error)
}

pub fn exit_with_usage(error: &clap::Error) -> ! {
    if !error.use_stderr() {
        error.exit()
    }
    // The parser repeats a bad value, and any part of an address may be secret.
    let arguments: Vec<String> = std::env::args_os().map(|it| it.display().to_string()).collect();
    let addresses =
        arguments.iter().filter_map(|it| Some(it.split_once("://")?.1)).filter(|it| !it.is_empty());
    let said = error.to_string();
    let hidden = addresses.fold(said.clone(), |said, it| said.replace(&format!("://{it}"), "://…"));
    if arguments.iter().any(|argument| argument == "--json") {
        print_json_error(hidden.trim(), None);
    }
    if hidden == said {
        error.exit()
    }
    let _ = write!(io::stderr(), "{hidden}");
    std::process::exit(Exit::Usage as i32)
}

fn print_json_error(message: &str, remedy: Option<&str>) {
    let (message, remedy) = (mask_secrets(message), remedy.map(mask_secrets));
    let _ =
        writeln!(io::stdout(), "{:#}", json!({ "error": { "message": message, "help": remedy } }));
}
