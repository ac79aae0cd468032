//! Results on stdout, as text or as one JSON document; errors on stderr; and the exit code.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use bytesize::ByteSize;
use miette::{MietteHandlerOpts, ReportHandler};
use serde::Serialize;
use serde_json::json;

use crate::store;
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
    let _ = write!(io::stderr(), "{rendered}");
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
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        print_json_error(error.to_string().trim(), None);
    }
    error.exit()
}

fn print_json_error(message: &str, remedy: Option<&str>) {
    let _ =
        writeln!(io::stdout(), "{:#}", json!({ "error": { "message": message, "help": remedy } }));
}
