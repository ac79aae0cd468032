//! What is a recipe's own, and what it borrows from this program.

use std::collections::BTreeSet;

use super::{Located, Name, Place, Recipe, Source};

impl Recipe {
    /// Every file and folder that this variant reads, with those of the recipes in it, but for
    /// what it borrows by way of `shipped:`.
    pub fn own_places(&self) -> BTreeSet<Place> {
        let is_own = |path: &Located<String>| !self.documents.is_borrowed(path);
        let sources = &self.definition.source;
        let folders = sources.values().filter_map(Source::path).cloned();
        let named = self.definition.text_files().map(|(file, _)| file).chain(folders);
        let named = named.filter(is_own).map(|path| self.documents.locate(&path));
        let nested =
            self.nested.iter().filter(|(name, _)| sources[*name].recipe().is_some_and(is_own));
        let nested = nested.flat_map(|(_, nested)| nested.recipe.own_places());
        self.documents.own_places().cloned().chain(named).chain(nested).collect()
    }

    /// Whether a source or an output is not borrowed by way of `shipped:`.
    pub fn is_own(&self, name: &Located<Name>) -> bool {
        !self.documents.origin(&name.span).1
    }

    /// Whether a source was first written in a file of this program, which then has its pins.
    pub fn is_shipped(&self, name: &Located<Name>) -> bool {
        matches!(self.documents.origin(&name.span).0, Place::Shipped(_))
    }
}
