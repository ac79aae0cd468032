//! The rules of an output's closure, from its own keys and those of the sources that it searches.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Inputs;
use crate::build::Error;
use crate::build::exec::SYSROOT;
use crate::closure::{AbiVersions, HostPolicy, Layout, Plugins, Rules, Soname};
use crate::recipe::{InputPath, Output, Recipe, Source};
use crate::store::Entry;

impl Inputs<'_> {
    pub fn rules(&self, shipped: &Layout) -> Result<Rules, Error> {
        let Output { search, dlopen, library_path, host, .. } = self.output;
        let source = |folder: &InputPath| self.recipe.definition.source.get(&folder.input);
        // These are searched by default, and may hold headers or programs alone.
        let may_lack = |source: &Source| source.libraries || source.recipe().is_some();
        for folder in search.iter().filter(|it| !source(it).is_some_and(may_lack)) {
            let tree = &self.folders[&folder.input].tree;
            if tree
                .resolve(&folder.path)
                .is_none_or(|real| tree.get(&real) != Some(&Entry::Directory))
            {
                return Err(self.nothing_at(folder, &folder.span));
            }
        }
        let mut all_dlopen = opened_by_searched(self.recipe, self.output);

        let optional_callers = all_dlopen.keys().cloned().collect();
        all_dlopen.extend(dlopen.clone());
        Ok(Rules {
            libdir: self.output.libdir(),
            dlopen: all_dlopen,
            optional_callers,
            dlopen_anywhere: Vec::new(),
            provided: self.provided(|path| shipped.contains_key(path))?,
            library_path: library_path.clone(),
            host: HostPolicy {
                libraries: host.libraries.clone(),
                ceiling: AbiVersions {
                    glibc: host.glibc.clone(),
                    glibcxx: host.glibcxx.clone(),
                    cxxabi: host.cxxabi.clone(),
                },
                reference: self.host_folders(),
            },
            trust_absent_host: false,
            plugins: Plugins {
                host_program: Vec::new(),
                are_global: self.output.global_plugins,
                unused: (self.output.accept.iter())
                    .map(|pattern| self.recipe.glob(pattern, &pattern.span))
                    .collect::<Result<_, _>>()?,
            },
        })
    }

    /// Where `host.from` keeps its copies of the host's libraries.
    pub fn host_folders(&self) -> Vec<PathBuf> {
        let Some(name) = &self.output.host.from else { return Vec::new() };
        let root = &self.folders[name].root;
        vec![root.join(SYSROOT).join("lib64"), root.join("lib")]
    }
}

/// The `dlopen` rules of the sources that `output` searches, and of the recipes among those whose
/// libraries it searches.
fn opened_by_searched(recipe: &Recipe, output: &Output) -> BTreeMap<String, Vec<Soname>> {
    let mut rules = BTreeMap::new();
    for folder in &output.search {
        if let Some(nested) = recipe.nested.get(&folder.input) {
            let below = &nested.recipe.definition.output[&nested.output];
            if below.libdir() == folder.path {
                rules.extend(
                    opened_by_searched(&nested.recipe, below)
                        .into_iter()
                        .chain(below.dlopen.clone()),
                );
            }
        }
        rules.extend(
            recipe
                .definition
                .source
                .get(&folder.input)
                .into_iter()
                .flat_map(|it| it.dlopen.clone()),
        );
    }
    rules
}
