//! One variant as a single file, which can stand beside the recipe's own.

use std::path::{Component, Path, PathBuf};

use toml::{Table, Value};

use super::place::SHIPPED;
use super::{Error, Family, Located, Place, Recipe, SourceKind};

/// In the order of a build.
const SECTIONS: [&str; 6] = ["option", "source", "step", "output", "check", "device"];

impl Family {
    pub fn show(&self, recipe: &Recipe) -> Result<Table, Error> {
        let mut definition = recipe.chosen_definition();
        for source in definition.source.values_mut() {
            if let SourceKind::Path { path, .. } | SourceKind::Recipe { recipe: path, .. } =
                &mut source.kind
            {
                path.value = recipe.way_to(path);
            }
            for (_, file) in source.text_files_mut() {
                file.value = recipe.way_to(file);
            }
            for patch in &mut source.patches {
                patch.value.files = patch.forms().map(|file| recipe.way_to(&file)).collect();
            }
        }
        // A definition writes only what decides the bytes, which leaves out checks and limits.
        let mut shown: Table = self.documents.parse(self.merged(&recipe.choices)?)?;
        for (name, step) in &definition.step {
            shown["step"][name.as_str()]["script"] = recipe.way_to(&step.script).into();
        }
        definition.step.clear();
        shown.extend(Table::try_from(definition).expect("a recipe is plain data"));
        Ok(shown)
    }
}

pub fn render(shown: &Table) -> String {
    let rank = |key: &str| SECTIONS.iter().position(|section| *section == key);
    let part = |wanted| {
        let entries = shown.iter().filter(|(key, _)| rank(key) == wanted);
        let entries: std::collections::BTreeMap<&String, &Value> = entries.collect();
        toml::to_string_pretty(&entries).ok().filter(|text| !text.is_empty())
    };
    let ranks = [None].into_iter().chain((0..SECTIONS.len()).map(Some));
    ranks.filter_map(part).collect::<Vec<_>>().join("\n")
}

impl Recipe {
    /// A path that any of its files names, from the folder of the first.
    fn way_to(&self, path: &Located<String>) -> String {
        let [from, to] = [self.place.clone(), self.documents.locate(path)].map(|it| it.real());
        let (Place::Disk(from) | Place::Shipped(from)) = from;
        let (Place::Disk(to) | Place::Shipped(to)) = to;
        if self.documents.is_borrowed(path) {
            return format!("{SHIPPED}{}", to.display());
        }
        let mut above = from.ancestors().skip(1).enumerate();
        let way = above.find_map(|(up, folder)| Some((up, to.strip_prefix(folder).ok()?)));
        let (up, down) = way.filter(|_| !path.starts_with('/')).unwrap_or((0, Path::new(&**path)));
        let way: PathBuf =
            std::iter::repeat_n(Component::ParentDir, up).chain(down.components()).collect();
        if way.as_os_str().is_empty() { ".".to_owned() } else { way.display().to_string() }
    }
}
