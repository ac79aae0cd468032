//! `bundle check`

use std::fmt;

use serde::Serialize;

use super::Context;
use super::caches::Trusted;
use super::report::{Outcome, Report};
use super::selection::Selection;
use crate::arc::image::DriverPackage;
use crate::arc::testbed::{DEVICES, Facts, SIMULATED, Testbed};
use crate::build::{CheckReport, DeviceChoice};
use crate::recipe::Name;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    /// Where kernels run: `cpu`, `gpu`, or `sim:FAMILY` for Intel's driver posing as a GPU
    #[arg(long, default_value = "cpu", value_parser = device_choice)]
    device: DeviceChoice,

    /// For `sim`, the driver's packages, each a .deb file or `URL#sha256=HASH`; by default the image's
    #[arg(long, value_name = "DEB", num_args = 1..)]
    driver: Vec<DriverPackage>,

    #[command(flatten)]
    caches: Trusted,
}

fn device_choice(text: &str) -> Result<DeviceChoice, &'static str> {
    let text = text.to_ascii_lowercase();
    let (device, family) = match text.split_once(':') {
        Some((device, family)) => (device, Some(family.trim().to_owned())),
        None => (text.as_str(), None),
    };
    let device = device.trim().parse().ok().filter(|name: &Name| DEVICES.contains(&name.as_str()));
    Ok(DeviceChoice {
        device: device.ok_or("give cpu, gpu or sim:FAMILY")?,
        family,
        offered: &DEVICES,
    })
}

#[derive(Serialize)]
struct Checked {
    #[serde(flatten)]
    report: CheckReport,
    #[serde(flatten)]
    facts: Facts,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        if !self.driver.is_empty() && self.device.device.as_str() != SIMULATED {
            let remedy = "add --device sim:FAMILY; --device gpu uses this machine's own driver";
            return Err(Usage::new("--driver is for a simulated GPU", remedy).into());
        }
        let selected = self.selection.load(context)?;
        let target = selected.target()?;
        // A slip in the family's name must not cost the driver's download.
        self.device.setup(&selected.recipe)?;
        let (store, caches) = (context.store()?, self.caches.open(context, None)?);
        let builder = self.caches.builder(context, &store, &caches)?;
        let Testbed { root, facts } =
            Testbed::prepare(&self.device.device, &builder.fetcher, &self.driver)?;
        context.finish(&Checked { report: builder.check(&target, &self.device, &root)?, facts })
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { report, facts } = self;
        write!(f, "{report}")?;
        let Some(driver) = &facts.driver else { return Ok(()) };
        let file = report.artifact.file_name().unwrap_or_default().display();
        writeln!(f, "\nSummary, for a bug report:\n  bundle    {}", env!("CARGO_PKG_VERSION"))?;
        writeln!(f, "  artifact  {file} ({})", report.digest.short())?;
        writeln!(f, "  device    {}, driver {driver}", report.device)?;
        if let Some(host) = &facts.host {
            writeln!(f, "  GPUs      {}\n  system    {}", host.gpus, host.system)?;
        }
        report.checks.iter().try_for_each(|check| {
            let verdict = if check.passed { "ok" } else { "FAILED" };
            let (name, seconds) = (&check.name, check.seconds);
            writeln!(f, "  {name:9} {verdict} in {seconds:.0} s: {}", check.last_line())
        })
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for check in &self.checks {
            if check.passed {
                writeln!(f, "ok      {}: {}", check.name, check.last_line())?;
                continue;
            }
            writeln!(
                f,
                "FAILED  {}: {}",
                check.name,
                check.failure.as_deref().unwrap_or("a library is absent")
            )?;
            for absent in &check.absent {
                writeln!(
                    f,
                    "        {} wanted {}, which is absent",
                    absent.wanted_by, absent.library
                )?;
            }
            check.output_tail.lines().try_for_each(|line| writeln!(f, "        | {line}"))?;
            writeln!(f, "        the whole log is {}", check.log.display())?;
        }
        self.not_run
            .iter()
            .try_for_each(|name| writeln!(f, "not run {name}: it is for another --device"))?;
        if !self.unverified.is_empty() {
            writeln!(f, "\nNot verified:")?;
            self.unverified.iter().try_for_each(|what| writeln!(f, "  {what}"))?;
        }
        if !self.never_opened.is_empty() {
            writeln!(f, "\nShipped, and never opened by a check:")?;
            self.never_opened
                .iter()
                .try_for_each(|file| writeln!(f, "  {}: {}", file.path, file.reason))?;
        }
        Ok(())
    }
}

impl Report for Checked {
    fn succeeded(&self) -> bool {
        self.report.passed
    }
}
