//! `--device`: which GPUs to use. The runner's `select.cpp` reads a choice by the same rules.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use super::{Gpu, System, Variables, value};
use crate::arc::Fault;

/// What the runner reads a [`Choice`] from.
pub const DEVICE: &str = "OLLAMA_SYCL_DEVICE";
pub const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
/// With any of these set, the runner leaves the choice to Intel's libraries.
pub const FILTERS: [&str; 3] = [SELECTOR, "ZE_AFFINITY_MASK", "SYCL_DEVICE_ALLOWLIST"];
const PCI_ORDER: &str = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Choice {
    /// As [`Choice::Discrete`], else the integrated GPU.
    #[default]
    Best,
    /// The card with the most memory, and any others of its model.
    Discrete,
    Cards,
    Integrated,
    All,
    Addresses(Vec<String>),
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.replace(char::is_whitespace, "").to_ascii_lowercase();
        let address = |text: &str| match &*text.replace(|c: char| c.is_ascii_hexdigit(), "0") {
            "00:00.0" => Ok(format!("0000:{text}")),
            "0000:00:00.0" => Ok(text.to_owned()),
            _ => Err(
                "give discrete, cards, integrated, all, or PCI addresses such as 03:00.0,08:00.0",
            ),
        };
        let mut named =
            [Self::Best, Self::Discrete, Self::Cards, Self::Integrated, Self::All].into_iter();
        match named.find(|choice| choice.to_string() == text) {
            Some(choice) => Ok(choice),
            None => text.split(',').map(address).collect::<Result<_, _>>().map(Self::Addresses),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Best => "",
            Self::Discrete => "discrete",
            Self::Cards => "cards",
            Self::Integrated => "integrated",
            Self::All => "all",
            Self::Addresses(addresses) => return f.write_str(&addresses.join(",")),
        })
    }
}

impl Choice {
    /// The one that an environment makes, if it makes one by address.
    pub fn among(variables: &Variables, gpus: &[Gpu]) -> Result<Option<Self>, Fault> {
        let Some(text) = value(variables, DEVICE) else {
            return Ok(Self::by_index(variables, gpus));
        };
        let unreadable = |remedy| Fault::new(format!("{DEVICE}={text} names no GPU"), remedy);
        text.parse().map(Some).map_err(unreadable)
    }

    /// What is meant by an index in the order of the bus, as release 0.1 wrote it. No current
    /// driver counts so. That release's default was the first card.
    pub fn by_index(variables: &Variables, gpus: &[Gpu]) -> Option<Self> {
        value(variables, PCI_ORDER).filter(|order| *order == "1")?;
        let index = value(variables, SELECTOR)?.strip_prefix("level_zero:")?;
        if index == "gpu" {
            return Some(Self::All);
        }
        let counted: Vec<&Gpu> =
            gpus.iter().filter(|gpu| gpu.render_node.is_some() && !gpu.lacks_driver).collect();
        let index: usize = index.parse().ok()?;
        Some(match counted.get(index)? {
            gpu if !gpu.discrete => Self::Integrated,
            _ if counted.iter().position(|gpu| gpu.discrete) == Some(index) => Self::Best,
            gpu => Self::Addresses(vec![gpu.address.clone()]),
        })
    }

    /// None at all stands for whatever GPUs there will be.
    pub fn pick<'a>(&self, gpus: &'a [Gpu]) -> Result<Vec<&'a Gpu>, Fault> {
        // With nothing else to take, one that is out of reach is chosen, and `doctor` says why.
        let has_any = gpus.iter().any(|gpu| !gpu.is_elsewhere);
        let here = || gpus.iter().filter(|gpu| !(has_any && gpu.is_elsewhere));
        let best = here().min_by_key(|gpu| (!gpu.discrete, Reverse(gpu.memory)));
        let is_best = |gpu: &&Gpu| best.is_some_and(|best| best.id == gpu.id);
        let (picked, least): (Vec<&Gpu>, usize) = match self {
            Self::Best => (here().filter(is_best).collect(), 0),
            Self::All => (here().collect(), 0),
            Self::Discrete => (here().filter(is_best).filter(|gpu| gpu.discrete).collect(), 1),
            Self::Cards => (here().filter(|gpu| gpu.discrete).collect(), 1),
            Self::Integrated => (here().filter(|gpu| !gpu.discrete).collect(), 1),
            Self::Addresses(wanted) => (
                gpus.iter().filter(|gpu| wanted.contains(&gpu.address)).collect(),
                wanted.iter().collect::<std::collections::BTreeSet<_>>().len(),
            ),
        };
        if picked.len() >= least {
            return Ok(picked);
        }
        let listed: Vec<String> = gpus.iter().map(ToString::to_string).collect();
        let remedy = if listed.is_empty() {
            "this machine has no Intel GPU; leave --device out".to_owned()
        } else {
            format!("give --device one of these:\n{}", listed.join("\n"))
        };
        Err(Fault::new(format!("no GPU matches --device {self}"), remedy))
    }
}

/// What a choice comes to on a machine, as far as Ollama's settings depend on it.
#[derive(Clone, Default)]
pub struct Devices {
    pub choice: Choice,
    /// None in WSL2, whose bus does not show them.
    pub chosen: Vec<Gpu>,
    /// The cards of other vendors.
    pub others: Vec<String>,
    pub host_memory: u64,
}

impl Devices {
    /// By what the bus shows, before any driver is asked.
    pub fn expected(system: &System, choice: &Choice) -> Result<Self, Fault> {
        Self::among(system, choice, &Gpu::all(system))
    }

    pub fn among(system: &System, choice: &Choice, gpus: &[Gpu]) -> Result<Self, Fault> {
        let chosen =
            if gpus.is_empty() && system.is_wsl() { Vec::new() } else { choice.pick(gpus)? };
        let facts = system.read("proc/meminfo");
        let kibibytes = facts.split_whitespace().skip_while(|word| *word != "MemTotal:").nth(1);
        Ok(Self {
            choice: choice.clone(),
            chosen: chosen.into_iter().cloned().collect(),
            others: Gpu::of_other_vendors(system),
            host_memory: kibibytes.and_then(|size| size.parse::<u64>().ok()).unwrap_or(0) << 10,
        })
    }

    pub fn has_integrated(&self) -> bool {
        self.chosen.iter().any(|gpu| !gpu.discrete)
    }

    /// Ollama takes an integrated GPU for a card with much memory, and so prefers it to a real one.
    pub fn displaces_a_card(&self) -> Option<Fault> {
        let card =
            self.others.first().filter(|_| self.choice == Choice::Best && self.has_integrated())?;
        Some(Fault::new(
            format!("the only Intel GPU is integrated, and Ollama would prefer it to {card}"),
            "Ollama keeps that card as it is; `bundle setup --device integrated` uses both",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::{Choice, Gpu, PCI_ORDER, SELECTOR, Variables};

    /// An integrated GPU, a small card, and two large ones of which the last is a guest's.
    fn gpus() -> Vec<Gpu> {
        let gpu = |bus: u8, id: &str, memory| Gpu {
            address: format!("0000:0{bus}:00.0"),
            id: id.to_owned(),
            discrete: bus > 0,
            memory,
            render_node: Some(String::new()),
            is_elsewhere: bus == 9,
            ..Gpu::default()
        };
        vec![
            gpu(0, "i", 64),
            gpu(3, "small", 4),
            gpu(5, "large", 16),
            gpu(7, "large", 16),
            gpu(9, "huge", 32),
        ]
    }

    #[test]
    fn each_choice_picks_by_memory_model_and_address() {
        let buses = |text: &str| {
            let gpus = gpus();
            let picked = text.parse::<Choice>().unwrap().pick(&gpus).ok()?;
            Some(picked.iter().map(|gpu| &gpu.address[6..7]).collect::<String>())
        };
        for (text, expected) in [
            ("", "57"),
            (" Discrete\r\n", "57"),
            ("cards", "357"),
            ("integrated", "0"),
            ("all", "0357"),
            ("07:00.0, 0000:03:00.0,07:00.0", "37"),
        ] {
            assert_eq!(buses(text).unwrap(), expected, "{text}");
        }
        assert_eq!(buses("03:00.0,04:00.0"), None);
        assert!(
            ["1", "03:00.0,", "cards,integrated"]
                .iter()
                .all(|text| text.parse::<Choice>().is_err())
        );
    }

    #[test]
    fn an_index_of_the_last_release_is_read_as_it_was_meant() {
        for (index, meant) in
            [("0", "integrated"), ("1", ""), ("2", "0000:05:00.0"), ("gpu", "all")]
        {
            let pairs = [(SELECTOR, format!("level_zero:{index}")), (PCI_ORDER, "1".to_owned())];
            let variables = Variables::from(pairs.map(|(name, value)| (name.to_owned(), value)));
            assert_eq!(Choice::by_index(&variables, &gpus()).unwrap().to_string(), meant);
            // It did not count a GPU that the driver does not know.
            let old =
                Gpu { render_node: Some(String::new()), lacks_driver: true, ..Gpu::default() };
            let with_old = [vec![old], gpus()].concat();
            assert_eq!(Choice::by_index(&variables, &with_old).unwrap().to_string(), meant);
        }
    }
}
