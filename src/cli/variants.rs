//! Every variant that a selection leaves open, for the commands that cover them all.

use super::Context;
use super::selection::{Selected, Selection};
use crate::lock::Lockfile;
use crate::recipe::Recipe;

impl Selection {
    /// The default comes first. A variant is left out if it cannot build the chosen output, or
    /// would pin more on first use than the first does: nobody asked for that download.
    pub fn load_variants(&self, context: &Context) -> miette::Result<Vec<Selected>> {
        let family = self.family(context)?;
        let mut recipes = family.variants(&self.settings)?;
        let lacks_output = |recipe: &Recipe| recipe.choose_output(self.output.as_deref()).is_err();
        if self.output.is_some() || !recipes.iter().all(lacks_output) {
            recipes.retain(|recipe| !lacks_output(recipe));
        }
        let Some(first) = recipes.first() else {
            // Going on with the one selected gives the user the recipe's own reason.
            return Ok(vec![self.load(context)?]);
        };
        let lockfile = Lockfile::of_recipe(first)?;
        let first_uses =
            |recipe: &Recipe| lockfile.first_uses(recipe, &recipe.used_for(self.output.as_deref()));
        let asked_for = first_uses(first);
        recipes.retain(|recipe| first_uses(recipe).is_subset(&asked_for));
        let load = |recipe: Recipe| {
            let settings = recipe.choices.iter().map(|(name, value)| format!("{name}={value}"));
            self.pin(family.select(&settings.collect::<Vec<_>>(), &self.replacements)?, context)
        };
        recipes.into_iter().map(load).collect()
    }
}
