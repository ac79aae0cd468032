//! `--device`: which GPUs to use.

use std::str::FromStr;

use super::{Driver, Gpu, Variables};
use crate::arc::Fault;

pub const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
pub const PCI_ORDER: &str = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Choice {
    /// The discrete GPU if there is one.
    #[default]
    Best,
    Discrete,
    Integrated,
    All,
    Address(String),
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let shape = text.replace(|c: char| c.is_ascii_hexdigit(), "0");
        match (text.as_str(), shape.as_str()) {
            ("discrete", _) => Ok(Self::Discrete),
            ("integrated", _) => Ok(Self::Integrated),
            ("all", _) => Ok(Self::All),
            (_, "00:00.0") => Ok(Self::Address(format!("0000:{text}"))),
            (_, "0000:00:00.0") => Ok(Self::Address(text)),
            _ => Err("give discrete, integrated, all, or a PCI address such as 03:00.0"),
        }
    }
}

impl Choice {
    /// `None` stands for whatever GPUs there are, or will be.
    pub fn pick<'a>(&self, gpus: &'a [Gpu]) -> Result<Option<&'a Gpu>, Fault> {
        let found = match self {
            Self::All => return Ok(None),
            Self::Best => {
                return Ok(gpus
                    .iter()
                    .min_by_key(|gpu| (!gpu.discrete, gpu.render_node.is_none())));
            }
            Self::Discrete => gpus.iter().find(|gpu| gpu.discrete),
            Self::Integrated => gpus.iter().find(|gpu| !gpu.discrete),
            Self::Address(address) => gpus.iter().find(|gpu| gpu.address == *address),
        };
        found.map(Some).ok_or_else(|| {
            let listed: Vec<String> = gpus.iter().map(ToString::to_string).collect();
            let remedy = if listed.is_empty() {
                "this machine has no Intel GPU; leave --device out".to_owned()
            } else {
                format!("the Intel GPUs are:\n{}", listed.join("\n"))
            };
            Fault::new("no GPU matches --device", remedy)
        })
    }

    /// The choice that gave these variables, so that it outlasts the next `setup`.
    pub fn behind(variables: &Variables, gpus: &[Gpu], driver: Driver) -> Self {
        let each = gpus.iter().map(|gpu| Self::Address(gpu.address.clone()));
        let gave_them = |choice: &Self| {
            choice.on_host(gpus, driver).is_ok_and(|devices| {
                variables.get(SELECTOR) == Some(&devices.selector)
                    && variables.contains_key(PCI_ORDER) == devices.among_others
            })
        };
        [Self::Best, Self::All].into_iter().chain(each).find(gave_them).unwrap_or_default()
    }

    /// As `--device` takes it.
    pub fn argument(&self) -> Option<&str> {
        match self {
            Self::Best => None,
            Self::Discrete => Some("discrete"),
            Self::Integrated => Some("integrated"),
            Self::All => Some("all"),
            Self::Address(address) => Some(address),
        }
    }

    /// What the choice comes to for an Ollama that runs on this host.
    pub fn on_host(&self, gpus: &[Gpu], driver: Driver) -> Result<Devices, Fault> {
        let chosen = self.pick(gpus)?;
        // Level Zero counts only the GPUs that it can drive. The chosen one will be among them
        // once `doctor` passes.
        let is_chosen = |gpu: &Gpu| chosen.is_some_and(|chosen| chosen.address == gpu.address);
        let counted: Vec<&Gpu> = (gpus.iter())
            .filter(|gpu| is_chosen(gpu) || (gpu.render_node.is_some() && driver.supports(gpu)))
            .collect();
        let mut devices =
            if *self == Self::All { Devices::all(&counted) } else { Devices::only(chosen) };
        if let Some(index) = counted.iter().position(|gpu| is_chosen(gpu)) {
            devices.selector = format!("level_zero:{index}");
        }
        Ok(Devices { among_others: counted.len() > 1, ..devices })
    }
}

/// The GPUs that Ollama is to use, as far as its settings depend on them.
#[expect(clippy::struct_excessive_bools)]
pub struct Devices {
    pub selector: String,
    /// Level Zero sees other GPUs too, so its order matters.
    pub among_others: bool,
    pub are_several: bool,
    /// One of them is known to be discrete.
    pub has_card: bool,
    pub hide_free_memory: bool,
}

impl Devices {
    /// The one GPU that Level Zero sees, which may be unknown.
    pub fn only(gpu: Option<&Gpu>) -> Self {
        Self { selector: "level_zero:0".to_owned(), ..Self::all(gpu.as_slice()) }
    }

    pub fn all(gpus: &[&Gpu]) -> Self {
        Self {
            selector: "level_zero:gpu".to_owned(),
            among_others: false,
            are_several: gpus.len() > 1,
            has_card: gpus.iter().any(|gpu| gpu.discrete),
            hide_free_memory: gpus.iter().any(|gpu| gpu.discrete && gpu.module() == Some("i915")),
        }
    }
}
