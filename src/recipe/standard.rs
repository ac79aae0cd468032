//! The standard build environment, which any recipe may name or extend without defining it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::document::Documents;
use super::{CondaSpec, Definition, Error, Located, Name, Place, Request, Source, SourceKind};

pub const NAME: &str = "standard";

static SHIPPED: LazyLock<Source> = LazyLock::new(|| {
    let text = Place::shipped(NAME).read_text().expect("it is compiled in");
    let mut definition: Definition = toml::from_str(&text).expect("a test reads it");
    definition.source.pop_first().expect("it has one source").1
});

/// What the shipped lockfile pins for it.
pub fn request() -> Request {
    SHIPPED.request().expect("it is a conda source")
}

/// Writes out each use of it as a plain source, and returns the names of those sources.
pub fn expand(definition: &mut Definition, documents: &Documents) -> Result<BTreeSet<Name>, Error> {
    let mut expanded = BTreeSet::new();
    for (name, source) in &mut definition.source {
        let SourceKind::Conda { conda: specs, extends } = &mut source.kind else { continue };
        let Some(base) = extends.take() else { continue };
        if base.as_str() != NAME {
            let error = documents.error(&base.span, format!("a source cannot extend `{base}`"));
            return Err(error.with_remedy(format!("write `extends = \"{NAME}\"`")));
        }
        let own: BTreeSet<String> = specs.iter().map(CondaSpec::package).collect();
        if let SourceKind::Conda { conda: shipped, .. } = &SHIPPED.kind {
            specs.extend(shipped.iter().filter(|spec| !own.contains(&spec.package())).cloned());
        }
        // conda-forge's rustc starts a linker that finds its own libraries in no other way.
        let for_rust = "LD_LIBRARY_PATH".parse().ok().filter(|_| own.contains("rust"));
        let for_rust = for_rust.map(|name| (name, "/env/lib".to_owned()));
        source.vars =
            SHIPPED.vars.clone().into_iter().chain(for_rust).chain(source.vars.clone()).collect();
        source.add = SHIPPED.add.clone().into_iter().chain(source.add.clone()).collect();
        expanded.insert(name.value.clone());
    }
    let mut envs = definition.step.values().map(|step| &step.env);
    let named: Option<Located<Name>> = envs.find(|env| env.as_str() == NAME).cloned();
    if let Some(name) = named.filter(|name| !definition.source.contains_key(name)) {
        expanded.insert(name.value.clone());
        definition.source.insert(name, SHIPPED.clone());
    }
    Ok(expanded)
}
