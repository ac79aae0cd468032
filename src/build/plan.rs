//! Says what a build would do, without doing it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::roots::{Purpose, file_of, fingerprint};
use super::survey::survey;
use super::{Builder, Error, Origin, Target, is_named_by_pins, provenance, step_label};
use crate::fetch::{self, Fetcher, PinnedSource};
use crate::recipe::{Choices, Name};
use crate::store::{Area, Digest};

#[derive(Serialize)]
pub struct Plan {
    pub options: Choices,
    pub output: Name,
    pub key: Digest,
    pub file: String,
    pub from: Origin,
    /// The inputs that differ from those of the last build here; `None` if there was none.
    pub changed: Option<Vec<String>>,
    /// Empty unless the artifact has to be built.
    pub steps: Vec<StepPlan>,
    /// The recipes that it is built on, by the names of their sources. Empty as `steps` is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub recipes: BTreeMap<Name, Origin>,
    /// The most bytes of inputs that would be fetched.
    pub download: u64,
}

#[derive(Serialize)]
pub struct StepPlan {
    pub name: Name,
    /// `None` until its inputs are made; it may then turn out to be cached.
    pub key: Option<Digest>,
    pub from: Origin,
}

impl Builder<'_> {
    /// Uses the network only to ask the caches for their entries.
    pub fn plan(&self, target: &Target<'_>) -> Result<Plan, Error> {
        self.plan_counting(target, &mut BTreeMap::new())
    }

    /// `downloads` has the size of each file, so that recipes which share one count it once.
    fn plan_counting(
        &self,
        target: &Target<'_>,
        downloads: &mut BTreeMap<Digest, u64>,
    ) -> Result<Plan, Error> {
        let file = target.file_name();
        let from = if self.store().result(provenance::result_key(target)).is_some() {
            Origin::Store
        } else if self.caches.find(&file, target.key)?.is_some() {
            Origin::Cache
        } else {
            Origin::Build
        };
        let (mut steps, mut recipes) = (Vec::new(), BTreeMap::new());
        if from == Origin::Build {
            steps = self.plan_steps(target)?;
            downloads.extend(self.missing_downloads(target, &steps)?);
            for (name, nested) in target.nested()? {
                recipes.insert(name.clone(), self.plan_counting(&nested, downloads)?.from);
            }
        }
        Ok(Plan {
            options: target.pinned.recipe.choices.clone(),
            output: target.output.clone(),
            key: target.key,
            file,
            from,
            changed: self.changed(target)?,
            steps,
            recipes,
            download: downloads.values().sum(),
        })
    }

    fn plan_steps(&self, target: &Target<'_>) -> Result<Vec<StepPlan>, Error> {
        let offline = Fetcher::new(self.store(), true);
        let tree_of_source = |source: &PinnedSource<'_>| match offline.sources(&[*source]) {
            Ok(trees) => Ok(Some(trees[0])),
            // The second is a read-only store.
            Err(fetch::Error::Offline { .. } | fetch::Error::Store(_)) => Ok(None),
            Err(error) => Err(error.into()),
        };
        let mut origins = BTreeMap::new();
        let surveyed = survey(target.pinned, &target.needed, tree_of_source, |name, key| {
            let (origin, tree) = match self.store().result(key) {
                Some(tree) => (Origin::Store, Some(tree)),
                None => (
                    Origin::Cache,
                    self.caches.find(&step_label(name), key)?.map(|entry| entry.result()),
                ),
            };
            origins.extend(tree.map(|_| (name.clone(), origin)));
            Ok(tree)
        })?;
        let steps = surveyed.into_iter().map(|step| {
            let from = origins.get(&step.name).copied().unwrap_or(Origin::Build);
            StepPlan { name: step.name, key: step.key, from }
        });
        Ok(steps.collect())
    }

    /// A package set is fetched only for the output, or for a step that runs.
    fn missing_downloads(
        &self,
        target: &Target<'_>,
        steps: &[StepPlan],
    ) -> Result<BTreeMap<Digest, u64>, Error> {
        let (store, definition) = (self.store(), &target.pinned.recipe.definition);
        let running = steps.iter().filter(|step| step.from == Origin::Build);
        let wanted: BTreeSet<Name> = (running
            .flat_map(|step| definition.step[&step.name].all_inputs().cloned()))
        .chain(target.definition().inputs())
        .map(|input| input.value)
        .collect();
        let mut missing = BTreeMap::new();
        for source in target.pinned.sources(&target.needed)? {
            if (wanted.contains(source.name) || !is_named_by_pins(&source))
                && store.result(source.key()?).is_none()
            {
                let pins =
                    source.pins.iter().filter(|pin| store.result(pin.package_key()).is_none());
                missing.extend(pins.map(|pin| (pin.download_key(), pin.size)));
            }
        }
        missing.retain(|key, _| !store.path(Area::Downloads, *key).exists());
        Ok(missing)
    }

    /// Compares with this variant's last build, or else with the recipe's.
    fn changed(&self, target: &Target<'_>) -> Result<Option<Vec<String>>, Error> {
        let recipe = target.pinned.recipe;
        let mut earlier =
            self.store().root(Purpose::Artifact.root_name(recipe, Some(&target.output)));
        if earlier.is_none() {
            let file = file_of(recipe);
            earlier = self.store().roots()?.find(|root| {
                root.artifact.is_some()
                    && root.file == file
                    && root.recipe == recipe.definition.name.as_str()
            });
        }
        let Some(earlier) = earlier else { return Ok(None) };
        let (old, new) = (earlier.inputs, fingerprint(target)?);
        let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
        Ok(Some(
            names.into_iter().filter(|name| old.get(*name) != new.get(*name)).cloned().collect(),
        ))
    }
}
