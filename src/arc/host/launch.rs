//! How an Ollama is started on this machine: by its service, or else from this shell.

use std::path::Path;

use super::{
    Choice, DEVICE, Devices, Gpu, Runner, SELECTOR, Service, Settings, System, Variables, value,
};
use crate::arc::Fault;

pub struct Launch {
    pub service: Option<Service>,
    /// The service's environment with its choice of GPU, or else our own.
    pub variables: Variables,
}

impl Launch {
    pub fn of(system: &System, program: Option<&Path>) -> Self {
        match Service::running(system, program) {
            Some(service) => {
                let mut variables = service.variables.clone();
                let choice = service.prestart.as_ref().filter(|choice| **choice != Choice::Best);
                if value(&variables, DEVICE).is_none() {
                    variables.extend(choice.map(|choice| (DEVICE.to_owned(), choice.to_string())));
                }
                Self { variables, service: Some(service) }
            }
            None => Self::by_hand(),
        }
    }

    pub fn by_hand() -> Self {
        Self { service: None, variables: crate::variables::inherited() }
    }

    /// The choice that the last `setup` wrote for the service, so that it outlasts the next.
    pub fn earlier_choice(&self, system: &System) -> Choice {
        let Some(service) = &self.service else { return Choice::Best };
        let is_ours = value(&service.own, SELECTOR).is_none();
        let by_index =
            || Choice::by_index(&service.variables, &Gpu::all(system)).filter(|_| is_ours);
        service.prestart.clone().or_else(by_index).unwrap_or_default()
    }

    /// The variables, with those that `setup` would add for `runner`.
    pub fn with_settings(&self, system: &System, runner: Runner) -> Result<Variables, Fault> {
        let choice = Choice::among(&self.variables, &Gpu::all(system))?.unwrap_or_default();
        let settings = Settings::new(runner, &Devices::expected(system, &choice)?);
        Ok(self.variables.clone().into_iter().chain(settings.under(&self.variables)).collect())
    }

    /// Those that the owner has set.
    pub fn own(&self) -> &Variables {
        self.service.as_ref().map_or(&self.variables, |service| &service.own)
    }
}
