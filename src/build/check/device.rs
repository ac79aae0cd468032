//! The device that checks run on. What its name means is the caller's business, and the recipe's.

use std::fmt;

use crate::recipe::{self, DeviceSetup, Name, Recipe, list};

/// `DEVICE`, or `DEVICE:FAMILY`.
#[derive(Clone)]
pub struct DeviceChoice {
    pub device: Name,
    pub family: Option<String>,
    /// Every device that could have been chosen. A check for any other would never run.
    pub offered: &'static [&'static str],
}

impl DeviceChoice {
    /// What the recipe has for this device, with the family's variables.
    pub fn setup(&self, recipe: &Recipe) -> Result<DeviceSetup, recipe::Error> {
        let (device, definition) = (&self.device, &recipe.definition);
        let lists = definition.check.values().flat_map(|check| &check.device);
        let of_checks = lists.flat_map(|list| list.0.iter().map(|name| (name, &list.span)));
        let mut named = of_checks.chain(definition.device.keys().map(|it| (&it.value, &it.span)));
        if let Some((name, span)) = named.find(|(name, _)| !self.offered.contains(&name.as_str())) {
            let error = recipe.error(span, format!("there is no device `{name}`"));
            return Err(error.with_remedy(format!("the devices are: {}", list(self.offered))));
        }
        let mut setup = definition.device.get(device).cloned().unwrap_or_default();
        let is_chosen = |name: &&Name| {
            self.family.as_ref().is_some_and(|family| family.eq_ignore_ascii_case(name.as_str()))
        };
        if let Some(family) = setup.family.keys().find(is_chosen) {
            setup.vars.extend(setup.family[family].clone());
        } else if self.family.is_some() || !setup.family.is_empty() {
            let offered = setup.family.keys().map(|family| format!("{device}:{family}"));
            return Err(recipe::Error::usage(
                format!("{} has no device `{self}`", definition.name),
                format!("its families for --device {device} are: {}", list(offered)),
            ));
        }
        Ok(setup)
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.fmt(f)?;
        self.family.iter().try_for_each(|family| write!(f, ":{family}"))
    }
}
