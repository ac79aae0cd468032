//! `bundle publish`

use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::Context;
use super::caches::Trusted;
use super::report::{Outcome, Report, size};
use super::selection::Selection;
use crate::arc::image::DriverPackage;
use crate::arc::publish::{Added, Failed, Finished, Publishing};
use crate::cache::{Indexer, Publisher, SecretKey};
use crate::recipe::list;

const LONGEST_LIFE: Duration = Duration::from_hours(24 * 3660);

#[derive(clap::Args)]
#[command(mut_arg("cache", |cache| {
    cache.required(true).help("The cache whose index gets it: a folder, or an s3:// or oci:// address")
}))]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    /// Publish each of the N newest releases that the index lacks, by their git tags
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "5")]
    new: Option<NonZeroUsize>,

    #[command(flatten)]
    caches: Trusted,

    /// Sign the index with the key in this file
    #[arg(long, value_name = "SECRETKEY")]
    sign: String,

    /// How long the index holds; each `publish` starts that time anew
    #[arg(long, value_name = "TIME", default_value = "30days", value_parser = lifetime)]
    valid_for: Duration,

    /// For the simulated GPUs, the driver's packages, each a .deb file or `URL#sha256=HASH`; by default the image's
    #[arg(long, value_name = "DEB", num_args = 1..)]
    driver: Vec<DriverPackage>,
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    (time.filter(|time| !time.is_zero() && *time <= LONGEST_LIFE))
        .ok_or("give a time of up to ten years, such as 30days")
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let signer = SecretKey::load(&self.sign)?;
        let supplier = self.caches.supplier(context, Some(&signer))?;
        let (publisher, store) = (Publisher::new(&supplier.caches, false)?, context.store()?);
        let valid_for = self.valid_for;
        let indexer = Indexer { publisher: &publisher, store: &store, signer: &signer, valid_for };
        let publishing = Publishing { supplier: &supplier, indexer, driver: &self.driver };
        let query = self.selection.query();
        context.finish(&match self.new {
            Some(count) => publishing.recent(&query, count.get())?,
            None => publishing.one(&query)?,
        })
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Added { file, checks, size: bytes, in_wheels, .. } in &self.published {
            writeln!(f, "published {file}")?;
            writeln!(f, "          {}, and {} in vendors' wheels", size(*bytes), size(*in_wheels))?;
            match list(checks.iter().map(|passed| &passed.device)) {
                _ if checks.is_empty() => writeln!(f, "          not checked: it has no checks")?,
                devices => writeln!(f, "          checked on {devices}")?,
            }
        }
        if !self.present.is_empty() {
            writeln!(f, "present   {}", list(&self.present))?;
        }
        for Failed { release, message, help } in &self.failed {
            writeln!(f, "FAILED    {release}")?;
            let mut lines = [message].into_iter().chain(help).flat_map(|text| text.lines());
            lines.try_for_each(|line| writeln!(f, "          {line}"))?;
        }
        Ok(())
    }
}

impl Report for Finished {
    fn succeeded(&self) -> bool {
        self.failed.is_empty()
    }
}
