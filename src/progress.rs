//! Progress on stderr: bars on a terminal, plain lines anywhere else.

use std::fmt::Display;
use std::io::Write;
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// How often a running task prints a line when there is no terminal.
const PLAIN_INTERVAL: Duration = Duration::from_secs(30);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static VERBOSITY: OnceLock<Verbosity> = OnceLock::new();

/// Results, warnings and errors are printed at every level.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub fn set_verbosity(verbosity: Verbosity) {
    if VERBOSITY.set(verbosity).is_ok() && verbosity == Verbosity::Quiet {
        BARS.set_draw_target(ProgressDrawTarget::hidden());
    }
}

pub fn shows(level: Verbosity) -> bool {
    *VERBOSITY.get().unwrap_or(&Verbosity::Normal) >= level
}

/// Prints a line such as `    Building backend`.
pub fn say(verb: &str, subject: impl Display) {
    if shows(Verbosity::Normal) {
        print(console::style(format!("{verb:>12}")).for_stderr().green().bold(), subject);
    }
}

/// As [`say`], with `--verbose` only.
pub fn detail(verb: &str, subject: impl Display) {
    if shows(Verbosity::Verbose) {
        print(console::style(format!("{verb:>12}")).for_stderr().dim(), subject);
    }
}

pub fn warn(message: impl Display) {
    print(console::style("warning:").for_stderr().yellow().bold(), message);
}

fn print(label: impl Display, text: impl Display) {
    // One write, so that two commands' lines do not mix.
    let line = crate::text::mask_secrets(&format!("{label} {text}\n"));
    // A closed stderr is no reason to give up a build.
    let _ = BARS.suspend(|| std::io::stderr().write_all(line.as_bytes()));
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A bar that counts bytes, and goes when dropped.
/// The first few items, and a count of the rest.
pub fn some_of(items: &[impl Display]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<String> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub fn transfer(name: &str, total: Option<u64>) -> ProgressBar {
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    show(bar, "{bar:24.cyan} {bytes:>10} / {total_bytes:10} {wide_msg}")
        .with_message(name.to_owned())
}

/// A bar that counts steps, and goes when dropped.
pub fn steps(name: &str, total: usize) -> ProgressBar {
    show(ProgressBar::new(total as u64), "{bar:24.cyan} {pos:>3} / {len:3} {wide_msg}")
        .with_message(name.to_owned())
}

fn show(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}

/// `40 s`, `6 min`.
pub fn roughly(seconds: f64) -> String {
    if seconds < 180.0 {
        format!("{:.0} s", seconds.max(1.0))
    } else {
        format!("{:.0} min", seconds / 60.0)
    }
}

fn expected(estimate: Option<Duration>) -> String {
    estimate.map(|time| format!(" (about {})", roughly(time.as_secs_f64()))).unwrap_or_default()
}

/// The live status of a long task.
pub struct Task {
    name: String,
    spinner: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Task {
    pub fn start(verb: &str, name: impl Display) -> Self {
        Self::expecting(verb, name, None)
    }

    /// `estimate` is what it took last time.
    pub fn expecting(verb: &str, name: impl Display, estimate: Option<Duration>) -> Self {
        say(verb, format_args!("{name}{}", expected(estimate)));
        Self::quiet(name, estimate)
    }

    /// Shows on a terminal only.
    pub fn quiet(name: impl Display, estimate: Option<Duration>) -> Self {
        let template = "{spinner:>12.cyan} {elapsed} {prefix:.bold} {wide_msg}";
        let spinner = show(ProgressBar::new_spinner(), template)
            .with_prefix(format!("{name}{}", expected(estimate)));
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Self { name: name.to_string(), spinner, last_line: Mutex::new(Instant::now()) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn status(&self, status: &str) {
        self.spinner.set_message(status.to_owned());
        if self.spinner.is_hidden()
            && let Ok(mut last_line) = self.last_line.lock()
            && last_line.elapsed() >= PLAIN_INTERVAL
        {
            *last_line = Instant::now();
            say(
                "Running",
                format_args!("{} for {} s: {status}", self.name, self.spinner.elapsed().as_secs()),
            );
        }
    }

    pub fn finish(self) {
        say(
            "Finished",
            format_args!("{} in {:.1} s", self.name, self.spinner.elapsed().as_secs_f64()),
        );
    }
}
