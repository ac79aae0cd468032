//! How an Ollama is started on this machine: by its service, or else from this shell.

use std::path::Path;

use super::{Service, System, Variables};

pub struct Launch {
    pub service: Option<Service>,
    /// The service's environment, or else our own.
    pub variables: Variables,
}

impl Launch {
    pub fn of(system: &System, program: Option<&Path>) -> Self {
        match Service::running(system, program) {
            Some(service) => Self { variables: service.variables.clone(), service: Some(service) },
            None => Self::by_hand(),
        }
    }

    pub fn by_hand() -> Self {
        Self { service: None, variables: crate::variables::inherited() }
    }

    /// A shell is taken to pass `settings` on. A service has only what its unit says.
    pub fn given(mut self, settings: &Variables) -> Self {
        if self.service.is_none() {
            self.variables.extend(settings.clone());
        }
        self
    }
}
