//! `bundle fetch`

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::Context;
use super::caches::{Addresses, Push};
use super::report::{Outcome, Report};
use super::selection::{Selected, Selection};
use crate::build::{bubblewrap, fetch, push_inputs, root_sources};
use crate::cache::{Address, Caches, Publisher, Pushed};
use crate::fetch::{Fetcher, PinnedSource};
use crate::progress;
use crate::recipe::Name;
use crate::store::Area;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    /// Write the inputs of every variant to this folder, for `build --offline --cache DIR`
    #[arg(long, value_name = "DIR", conflicts_with = "push")]
    export: Option<PathBuf>,

    #[command(flatten)]
    caches: Addresses,

    #[command(flatten)]
    push: Push,
}

#[derive(Serialize)]
struct Fetched {
    /// Each source's tree in the store.
    sources: BTreeMap<Name, PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed: Option<Pushed>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let selected = self.selection.load(context)?;
        let sources = self.sources_of(&selected)?;
        let caches = self.caches.open(context, Vec::new())?;
        let export = self.export.iter().cloned().map(Address::Folder).collect();
        let export = Caches::new(export, Vec::new(), context.offline);
        let publisher = if self.export.is_some() {
            refuse_unlocked(&selected)?;
            Some(Publisher::new(&export, true)?)
        } else {
            self.push.publisher(&caches)?
        };

        let store = context.store()?;
        let fetcher = Fetcher { mirror: Some(&caches), ..context.fetcher(&store) };
        let output = self.selection.output.as_ref().map(|_| selected.target()).transpose()?;
        root_sources(
            &store,
            &selected.recipe,
            output.as_ref().map(|target| &target.output),
            &sources,
        )?;
        let trees = fetch(&fetcher, &sources, context.jobs())?;
        let mut sandbox = vec![bubblewrap::pinned()?];
        let definition = &selected.recipe.definition;
        if definition.step.is_empty()
            && definition.check.is_empty()
            && selected.recipe.nested.is_empty()
        {
            sandbox.clear();
        }
        if bubblewrap::on_host().is_none() {
            fetch(&fetcher, &sandbox, context.jobs())?;
        }
        let pushed =
            publisher.map(|publisher| self.publish(context, &fetcher, &sandbox, publisher));

        let places = sources
            .iter()
            .zip(trees)
            .filter(|(source, _)| std::ptr::eq(source.recipe, &raw const selected.recipe))
            .map(|(source, tree)| (source.name.value.clone(), store.path(Area::Trees, tree)));
        context.finish(&Fetched { sources: places.collect(), pushed: pushed.transpose()? })
    }

    fn sources_of<'a>(&self, selected: &'a Selected) -> miette::Result<Vec<PinnedSource<'a>>> {
        Ok(match self.selection.output {
            Some(_) => selected.pinned().deep_sources(&selected.target()?.needed)?,
            None => selected.pinned().all_sources()?,
        })
    }

    /// The sandbox goes along, since the machine that builds may have none of its own.
    fn publish(
        &self,
        context: &Context,
        fetcher: &Fetcher<'_>,
        sandbox: &[PinnedSource<'_>],
        publisher: Publisher<'_>,
    ) -> miette::Result<Pushed> {
        let variants = self.selection.query().load_variants(&context.access(), false)?;
        let mut sources = sandbox.to_vec();
        for variant in &variants {
            sources.extend(self.sources_of(variant)?);
        }
        push_inputs(fetcher, &sources, &publisher)?;
        if let Some(folder) = &self.export
            && let Some(restricted) =
                sources.iter().find(|pinned| !pinned.source.may_redistribute())
        {
            let (folder, name) = (folder.display(), restricted.name);
            progress::warn(format_args!(
                "keep {folder} private: source `{name}` may not be redistributed"
            ));
        }
        Ok(publisher.finish())
    }
}

/// A pin made on first use is in this store alone, so the export would not be enough.
fn refuse_unlocked(selected: &Selected) -> Result<(), Usage> {
    let recipe = &selected.recipe;
    let is_unlocked = |request| selected.first_uses.contains(&request);
    match recipe
        .every_source()
        .into_iter()
        .find(|(_, source)| source.request().is_some_and(is_unlocked))
    {
        Some((name, source)) => Err(Usage::new(
            format!(
                "an export holds what a lockfile pins, and none pins {} {name}",
                if recipe.replaced.contains(name) { "--source" } else { "source" }
            ),
            if source.is_cargo_lock() && source.is_locked() {
                "run `bundle lock`"
            } else {
                "write the source into the recipe, without `lock = false` (`bundle init` copies a shipped one), and run `bundle lock`"
            },
        )),
        None => Ok(()),
    }
}

impl fmt::Display for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.sources.keys().map(|name| name.as_str().len()).max().unwrap_or_default();
        self.sources
            .iter()
            .try_for_each(|(name, tree)| writeln!(f, "{name:width$}  {}", tree.display()))
    }
}

impl Report for Fetched {}
