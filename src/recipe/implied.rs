//! What an output takes from its inputs without saying so.

use std::collections::BTreeSet;

use super::{InputPath, Located, Name, Recipe};
use crate::store::RelativePath;

impl Recipe {
    /// An output that does not say otherwise takes its libraries from the recipes and the
    /// standard environments that it was built with, and runs on the glibc of the latter.
    pub(super) fn fill_outputs(&mut self, standard: &BTreeSet<Name>) {
        if standard.is_empty() && self.nested.is_empty() {
            return;
        }
        let names: Vec<Located<Name>> = self.definition.output.keys().cloned().collect();
        for name in names {
            let needed = self.needed_by(&name);
            let at = |input: &Name| Located { value: input.clone(), span: name.span.clone() };
            let libraries = |input: &Name| Located {
                value: InputPath { input: input.clone(), path: RelativePath::fixed("lib") },
                span: name.span.clone(),
            };
            let env = needed.intersection(standard).next();
            let search = self.nested_among(&needed).map(|(input, _)| input).chain(env);
            let search = search.map(libraries).collect();
            let output = self.definition.output.get_mut(&name).expect("it is listed");
            if output.search.is_empty() {
                output.search = search;
            }
            output.host.from = output.host.from.take().or(env.map(at));
        }
    }
}
