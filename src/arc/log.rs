//! What Ollama's log says of the devices that it found, and of where it put a model.

use std::collections::BTreeSet;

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

/// How the last model was loaded, by either of Ollama's engines.
#[derive(Default)]
pub struct Loaded {
    /// Those that hold weights, but for the CPU, which always holds some.
    pub devices: BTreeSet<String>,
    pub has_weights: bool,
    /// Those off the CPU, such as `31/31`.
    pub layers: Option<String>,
    pub splits: Option<usize>,
}

impl Loaded {
    pub fn in_log(log: impl Iterator<Item: AsRef<str>>) -> Self {
        let mut loaded = Self::default();
        for line in log {
            let line = line.as_ref();
            let after = |mark| line.split_once(mark)?.1.split(' ').next();
            if let Some(buffer) = weights_buffer(line) {
                loaded.has_weights = true;
                if !buffer.starts_with("CPU")
                    && !buffer.starts_with("AMX")
                    && !buffer.ends_with("_Host")
                {
                    loaded.devices.insert(buffer.to_owned());
                }
            } else if line.contains(" layers to GPU") {
                let layers = after("offloaded ").map(str::to_owned);
                loaded.layers = layers.or(loaded.layers);
            } else if line.contains("msg=\"compute graph\" nodes=") {
                loaded.splits = field(line, "splits").parse().ok();
            } else if let Some(count) = after("graph splits = ") {
                loaded.splits = count.parse().ok();
            }
        }
        loaded
    }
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
    use super::Loaded;

    #[test]
    fn host_buffers_are_no_device_and_the_prompts_splits_count() {
        let log = "load_tensors: offloaded 20/29 layers to GPU
load_tensors:   CPU_Mapped model buffer size =   121.71 MiB
load_tensors:  Vulkan_Host model buffer size =    21.00 MiB
load_tensors:      Vulkan0 model buffer size =   372.65 MiB
llama_context: graph splits = 112 (with bs=512), 38 (with bs=1)";
        let loaded = Loaded::in_log(log.lines());
        assert_eq!(Vec::from_iter(loaded.devices), ["Vulkan0"]);
        assert_eq!((loaded.layers.as_deref(), loaded.splits), (Some("20/29"), Some(112)));
    }
}
