//! The error for a command line that is at fault, wherever that is found out.

use miette::Diagnostic;

/// Bad usage that the argument parser cannot see. A command that ends with it exits 2.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
#[diagnostic(code(usage))]
pub struct Usage {
    pub message: String,
    #[help]
    pub remedy: String,
}

impl Usage {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: remedy.into() }
    }

    /// An error that wraps this one transparently hides its type, but passes on its code.
    pub fn caused(error: &miette::Report) -> bool {
        let code = |error: &dyn Diagnostic| error.code().map(|code| code.to_string());
        code(error.as_ref()) == code(&Self::new("", ""))
    }
}
