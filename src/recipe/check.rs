//! A recipe's checks, and what it gives them on each device.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Located, Name, OneOrMany, Variables};

/// What `--device` calls a place where checks can run.
pub type Device = Located<Name>;

/// A program that `bundle check` runs against the unpacked artifact.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Check {
    /// Sources and steps, each at `/in/NAME`. The artifact is at `/artifact`.
    #[serde(default)]
    pub inputs: BTreeSet<Located<Name>>,
    /// The program and its arguments.
    pub run: Located<Vec<String>>,
    #[serde(default)]
    pub vars: Variables,
    /// As in "5m".
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// How long the check may print nothing, as in "5m".
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub silence_limit: Option<Duration>,
    /// Runs only with such a `--device`, and gets what the recipe has for it.
    pub device: Option<Located<OneOrMany<Name>>>,
    /// Runs only for these outputs.
    #[serde(default)]
    pub outputs: BTreeSet<Located<Name>>,
    /// Patterns for libraries that may be asked for and absent.
    #[serde(default)]
    pub optional: Vec<Located<String>>,
    /// What passing does not show.
    #[serde(default)]
    pub unverified: Vec<String>,
}

impl Check {
    pub fn is_for(&self, output: &Name) -> bool {
        self.outputs.is_empty() || self.outputs.contains(output)
    }

    /// The check as it runs on `device`, if it does.
    pub fn on(&self, device: &Name, setup: &DeviceSetup) -> Option<Self> {
        let optional = [setup.optional.clone(), self.optional.clone()].concat();
        let Some(devices) = &self.device else { return Some(Self { optional, ..self.clone() }) };
        devices.0.contains(device).then(|| Self {
            inputs: &setup.inputs | &self.inputs,
            vars: setup.vars.clone().into_iter().chain(self.vars.clone()).collect(),
            optional,
            unverified: [setup.unverified.clone(), self.unverified.clone()].concat(),
            ..self.clone()
        })
    }
}

/// What is added to each check that names a device.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceSetup {
    #[serde(default)]
    pub inputs: BTreeSet<Located<Name>>,
    #[serde(default)]
    pub vars: Variables,
    /// These also hold for the checks that name no device, since they run in the same root.
    #[serde(default)]
    pub optional: Vec<Located<String>>,
    #[serde(default)]
    pub unverified: Vec<String>,
    /// Further variables for each FAMILY of `--device DEVICE:FAMILY`.
    #[serde(default)]
    pub family: BTreeMap<Name, Variables>,
}
