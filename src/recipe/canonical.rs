//! A recipe cut down to what decides one artifact's bytes, in the one way of writing it.
//! The result is itself a recipe, whose canonical form is the same.

use std::collections::BTreeMap;

use super::model::Definition;
use super::options::RecipeOption;
use super::values::{Located, Name};
use super::{Error, RECIPE_FILE, RECIPES_FOLDER, Recipe, Source, SourceKind};
use crate::store::RelativePath;

#[derive(Clone, Debug)]
pub struct Canonical {
    /// The recipe, and the scripts, patches and other texts that it names.
    pub texts: BTreeMap<RelativePath, String>,
    /// Where each `path` source with `embed` belongs among them.
    pub embedded: BTreeMap<RelativePath, Name>,
}

impl Canonical {
    /// Where the recipe of a `recipe` source lies among the texts.
    pub fn nested_folder(name: &Name) -> RelativePath {
        RelativePath::fixed(RECIPES_FOLDER).join(&name.as_path())
    }
}

impl Recipe {
    /// With one value for each option.
    pub(super) fn chosen_definition(&self) -> Definition {
        let mut definition = self.definition.clone();
        for (name, option) in &mut definition.option {
            let values = vec![self.choices[name].clone()];
            *option = RecipeOption { values, ..RecipeOption::default() };
        }
        definition
    }

    pub fn canonical(&self, output: &Name) -> Result<Canonical, Error> {
        let used = self.needed_by(output);
        let mut canonical = Canonical { texts: BTreeMap::new(), embedded: BTreeMap::new() };
        let mut definition =
            Definition { description: None, default_output: None, ..self.chosen_definition() };
        definition.output.retain(|name, _| **name == *output);
        definition.source.retain(|name, _| used.contains(name));
        if definition.supplier.is_none() && !definition.source.values().any(Source::needs_schema_3)
        {
            definition.schema = definition.schema.min(2);
        }
        definition.step.retain(|name, _| used.contains(name));
        let mut carry = |file: &Located<String>, place: String| -> Result<String, Error> {
            let place: RelativePath = place.parse().map_err(crate::store::Error::from)?;
            canonical.texts.insert(place.clone(), self.text(file).to_owned());
            Ok(place.to_string())
        };
        for (name, step) in &mut definition.step {
            step.script = carry(&step.script, format!("steps/{name}.sh"))?.into();
        }
        for (name, source) in &mut definition.source {
            for patch in &mut source.patches {
                let carried = patch.forms().map(|file| {
                    let file_name = file.rsplit('/').next().unwrap_or_default();
                    carry(&file, format!("patches/{name}/{file_name}"))
                });
                patch.value.files = carried.collect::<Result<_, _>>()?;
            }
            for (path, file) in source.text_files_mut() {
                *file = carry(file, format!("files/{name}/{path}"))?.into();
            }
            if let SourceKind::Path { path, sha256 } = &mut source.kind {
                let place = RelativePath::fixed("sources").join(&name.as_path());
                *path = place.to_string().into();
                *sha256 = Some(self.local_tree(name)?.1.digest());
                if source.embed {
                    canonical.embedded.insert(place, name.value.clone());
                }
            }
        }
        for (name, nested) in self.nested_among(&used) {
            let folder = Canonical::nested_folder(name);
            let texts = nested.recipe.canonical(&nested.output)?.texts;
            canonical
                .texts
                .extend(texts.into_iter().map(|(path, text)| (folder.join(&path), text)));
            // What it carries has one output, and one value for each option.
            let source = definition.source.get_mut(name).expect("it is used");
            let recipe = folder.to_string().into();
            source.kind = SourceKind::Recipe { recipe, output: None, with: BTreeMap::new() };
        }
        let text = toml::to_string(&definition).expect("a recipe is plain data");
        canonical.texts.insert(RelativePath::fixed(RECIPE_FILE), text);
        Ok(canonical)
    }
}
