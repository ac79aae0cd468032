//! What Ollama's log says of the devices that it found, and of where it put a model.

use std::collections::BTreeSet;
use std::fmt;

use super::Fault;
use super::server::SEE_THE_LOG;

/// A device that Ollama found when it started.
pub struct Listed {
    pub name: String,
    pub description: String,
    library: String,
    available: String,
}

impl Listed {
    pub fn all_in(log: impl Iterator<Item: AsRef<str>>) -> Vec<Self> {
        let read = |line: &str| {
            let [name, description, library, available] =
                ["name", "description", "library", "available"]
                    .map(|key| field(line, key).to_owned());
            Self { name, description, library, available }
        };
        let lines = log.filter(|line| line.as_ref().contains("msg=\"inference compute\""));
        lines.map(|line| read(line.as_ref())).collect()
    }

    /// A line for each SYCL device, of which there must be one.
    pub fn describe_sycl(listed: &[Self]) -> Result<String, Fault> {
        // A newer Ollama puts the description in `library`, for a backend that it does not know.
        let sycl =
            listed.iter().filter(|one| one.library == "SYCL" || one.name.starts_with("SYCL"));
        let lines: Vec<String> = sycl
            .map(|one| {
                format!(
                    "Ollama lists {}: {}, {} available",
                    one.name, one.description, one.available
                )
            })
            .collect();
        if lines.is_empty() {
            let found: Vec<&str> = listed.iter().map(|one| one.library.as_str()).collect();
            let problem =
                format!("Ollama does not use the SYCL device; it lists: {}", found.join(", "));
            return Err(Fault::new(problem, SEE_THE_LOG));
        }
        Ok(lines.join("\n"))
    }
}

/// How the last model was loaded, by any of Ollama's engines.
#[derive(Default)]
pub struct Loaded {
    /// Those that hold weights, but for the CPU, which always holds some.
    pub devices: BTreeSet<String>,
    pub has_weights: bool,
    pub layers: Option<Layers>,
    pub splits: Option<Splits>,
    /// What Ollama gave `llama-server` after its port. Empty before Ollama 0.30.
    pub server_flags: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Layers {
    pub offloaded: usize,
    pub total: usize,
    /// Offloaded ones whose experts did not fit, and stay on the CPU.
    pub overflowing: usize,
}

/// Into how many pieces the scheduler cuts a graph, each of which runs on one device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Splits {
    pub prompt: usize,
    pub token: usize,
}

impl Loaded {
    pub fn in_log(log: impl Iterator<Item: AsRef<str>>) -> Self {
        let (mut loaded, mut overflowing) = (Self::default(), 0);
        for line in log {
            let line = line.as_ref();
            if line.contains("msg=\"starting llama-server\"") {
                // Ollama may try again, with a smaller context.
                let flags = field(line, "cmd").rsplit_once(" --port ").unwrap_or_default().1;
                let server_flags = flags.split(' ').skip(1).map(str::to_owned).collect();
                (loaded, overflowing) = (Self { server_flags, ..Self::default() }, 0);
            } else if let Some(buffer) = weights_buffer(line) {
                loaded.has_weights = true;
                if !buffer.starts_with("CPU")
                    && !buffer.starts_with("AMX")
                    && !buffer.ends_with("_Host")
                {
                    loaded.devices.insert(buffer.to_owned());
                }
            } else if let Some((before, _)) = line.split_once(" overflowing)") {
                overflowing += before.rsplit('(').next().and_then(number).unwrap_or_default();
            } else if let Some((offloaded, total)) = offloaded(line) {
                loaded.layers = Some(Layers { offloaded, total, overflowing });
            } else if line.contains("msg=\"compute graph\" nodes=") {
                // Ollama's own engine has a line for each graph, the prompt's first.
                loaded.splits = number(field(line, "splits")).map(|token| Splits {
                    prompt: loaded.splits.map_or(token, |earlier| earlier.token),
                    token,
                });
            } else if let Some(splits) = Splits::in_line(line) {
                loaded.splits = Some(splits);
            }
        }
        loaded
    }

    /// The value that `llama-server` got for a flag.
    pub fn server_flag(&self, flag: &str) -> Option<&str> {
        self.server_flags.iter().skip_while(|word| *word != flag).nth(1).map(String::as_str)
    }
}

impl Layers {
    pub fn are_whole(self) -> bool {
        self.offloaded >= self.total && self.overflowing == 0
    }
}

impl fmt::Display for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.offloaded.saturating_sub(self.overflowing), self.total)
    }
}

impl Splits {
    /// Reads llama.cpp's summary of a model's graph. The tests list its forms.
    pub fn in_line(line: &str) -> Option<Self> {
        let (before, counts) = line.split_once(" splits = ")?;
        let is_summary =
            before.ends_with(" graph") || before.contains(" graph:") || before.contains(" graph (");
        // An image encoder's line has the nodes last.
        if !is_summary || counts.contains("nodes") {
            return None;
        }
        let prompt = number(counts)?;
        let rest = counts.trim_start_matches(|c: char| c.is_ascii_digit());
        let second = rest.strip_prefix(" / ").or_else(|| Some(rest.split_once("), ")?.1));
        Some(Self { prompt, token: second.and_then(number).unwrap_or(prompt) })
    }

    pub fn most(self) -> usize {
        self.prompt.max(self.token)
    }
}

/// The number that `text` starts with.
fn number(text: &str) -> Option<usize> {
    text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Reads `offloaded 20/29 layers to GPU`.
fn offloaded(line: &str) -> Option<(usize, usize)> {
    let counts = line.split_once(" layers to GPU")?.0.rsplit_once("offloaded ")?.1;
    let (offloaded, total) = counts.split_once('/')?;
    number(offloaded).zip(number(total))
}

fn weights_buffer(line: &str) -> Option<&str> {
    if line.contains("msg=\"model weights\" device=") {
        return Some(field(line, "device"));
    }
    line.split_once(" model buffer size")?.0.split_whitespace().last()
}

/// The value of `key=value` or `key="some value"` in a log line.
fn field<'a>(line: &'a str, key: &str) -> &'a str {
    let rest = line.split_once(&format!(" {key}=")).unwrap_or_default().1;
    let (rest, end) = rest.strip_prefix('"').map_or((rest, ' '), |quoted| (quoted, '"'));
    rest.split(end).next().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use super::{Loaded, Splits};

    #[test]
    fn every_form_of_the_splits_line_gives_both_counts() {
        let tail = "input objects = 4, input tensors = 9";
        let own_engine =
            |splits| format!("level=DEBUG msg=\"compute graph\" nodes=9 splits={splits}");
        for (log, prompt, token) in [
            ("llama_context: graph splits = 2".to_owned(), 2, 2),
            ("sched_reserve: graph splits = 2 (with bs=512), 14 (with bs=1)".to_owned(), 2, 14),
            (format!("sched_reserve: graph: nodes = 939, splits = 2, {tail}"), 2, 2),
            (
                format!(
                    "x: graph (pp bs=512, tg bs=1): nodes = 217 / 217, splits = 62 / 3, {tail}"
                ),
                62,
                3,
            ),
            (format!("{}\n{}", own_engine(40), own_engine(2)), 40, 2),
        ] {
            let log = log
                + "\nwarmup: graph splits = 1, nodes = 863"
                + "\nx: graph reallocation: nodes = 9 (changed = 1), splits = 5, n_same = 0";
            assert_eq!(Loaded::in_log(log.lines()).splits, Some(Splits { prompt, token }), "{log}");
        }
    }

    #[test]
    fn the_last_load_counts_and_neither_host_buffers_nor_overflowing_layers_are_a_devices() {
        let log = r#"load_tensors: SYCL0 model buffer size = 1 MiB
level=INFO msg="starting llama-server" cmd="/my ollama/llama-server --model m --port 9 -c 4096 -np 1"
common_params_fit_impl:   - Vulkan0 (Intel(R) Arc(TM)): 29 layers ( 9 overflowing),   7000 MiB used
load_tensors: offloaded 29/29 layers to GPU
load_tensors:   CPU_Mapped model buffer size =   121.71 MiB
load_tensors:  Vulkan_Host model buffer size =    21.00 MiB
load_tensors:      Vulkan0 model buffer size =   372.65 MiB"#;
        let loaded = Loaded::in_log(log.lines());
        let layers = loaded.layers.unwrap();
        assert_eq!((layers.to_string().as_str(), layers.are_whole()), ("20/29", false));
        assert_eq!(
            [loaded.server_flag("-c"), loaded.server_flag("-np")],
            [Some("4096"), Some("1")]
        );
        assert_eq!(Vec::from_iter(loaded.devices), ["Vulkan0"]);
    }
}
