//! What can be wrong with a recipe, and how it is pointed out.

use std::fmt::Display;
use std::ops::Range;

use miette::{NamedSource, SourceSpan};

use crate::store::{self, from_io_error};
use crate::usage::Usage;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// A fault in a file, shown with the value underlined.
    #[error("{message}")]
    At {
        message: String,
        #[source_code]
        file: NamedSource<String>,
        #[label]
        span: SourceSpan,
        #[help]
        remedy: Option<String>,
    },

    /// The command line asks for something that the recipe does not offer.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Usage(#[from] Usage),

    #[error("{file} is over the limit of {} MiB", limit >> 20)]
    #[diagnostic(help("check that it is the right file; bulky data belongs in a source"))]
    TooLarge { file: String, limit: u64 },

    #[error("{0} is not UTF-8 text")]
    #[diagnostic(help("save it with the UTF-8 encoding"))]
    NotText(String),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);

impl Error {
    pub fn usage(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Usage::new(message, remedy).into()
    }

    pub fn with_remedy(mut self, text: impl Into<String>) -> Self {
        if let Self::At { remedy, .. } = &mut self {
            *remedy = Some(text.into());
        }
        self
    }

    /// A syntax or type error in a TOML file that stands alone.
    pub fn in_toml(name: impl Display, text: &str, error: &toml::de::Error) -> Self {
        Self::at(name, text, error.span().unwrap_or_default(), error.message().to_owned())
    }

    pub fn at(name: impl Display, text: &str, span: Range<usize>, message: String) -> Self {
        let file = NamedSource::new(name.to_string(), text.to_owned());
        Self::At { message, file, span: span.into(), remedy: None }
    }
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
