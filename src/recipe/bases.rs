//! Bases: the outputs with no `files`, which are only there for others to extend.

use std::collections::{BTreeMap, BTreeSet};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Documents, RawValue};
use super::family::MAX_EXTENDS;
use super::{Error, Located, Name, Output};

fn section<'t, 'a>(table: &'t mut DeTable<'a>, name: &str) -> Option<&'t mut DeTable<'a>> {
    if let DeValue::Table(section) = table.get_mut(name)?.get_mut() { Some(section) } else { None }
}

fn is_base(output: &RawValue<'_>) -> bool {
    output.get_ref().get("files").is_none()
}

impl Documents {
    /// Takes them out of a merged recipe.
    pub(super) fn take_bases(
        &self,
        merged: &mut RawValue<'_>,
    ) -> Result<BTreeSet<Located<Name>>, Error> {
        let mut bases = BTreeSet::new();
        let DeValue::Table(table) = merged.get_mut() else { return Ok(bases) };
        let Some(outputs) = section(table, "output") else { return Ok(bases) };
        for (name, output) in std::mem::take(outputs) {
            if is_base(&output) {
                // A slip in it is still reported.
                self.parse::<Output>(output)?;
                bases.insert(
                    self.parse(Spanned::new(name.span(), DeValue::String(name.into_inner())))?,
                );
            } else {
                outputs.insert(name, output);
            }
        }
        Ok(bases)
    }
}

/// What each output `extends`, before that key is merged away.
pub fn parents_of_outputs(table: &DeTable<'_>) -> BTreeMap<String, String> {
    let outputs = table.get("output").and_then(|it| it.get_ref().as_table()).into_iter().flatten();
    let parents = outputs.filter_map(|(name, output)| {
        Some((
            name.get_ref().to_string(),
            output.get_ref().get("extends")?.get_ref().as_str()?.trim().to_owned(),
        ))
    });
    parents.collect()
}

/// In a check's `outputs`, a base stands for those that extend it. A check that is left with none goes.
pub fn check_heirs_of_bases(table: &mut DeTable<'_>, parents: &BTreeMap<String, String>) {
    let outputs = section(table, "output").into_iter().flat_map(|all| all.iter());
    let outputs: BTreeMap<String, bool> =
        outputs.map(|(name, it)| (name.get_ref().to_string(), is_base(it))).collect();
    let extends = |name: &String, base: &str| {
        std::iter::successors(parents.get(name), |it| parents.get(*it))
            .take(MAX_EXTENDS)
            .any(|it| it == base)
    };
    let Some(checks) = section(table, "check") else { return };
    for (name, mut check) in std::mem::take(checks) {
        if let DeValue::Table(keys) = check.get_mut()
            && let Some(DeValue::Array(listed)) = keys.get_mut("outputs").map(Spanned::get_mut)
            && !listed.is_empty()
        {
            let meant = listed.iter().flat_map(|item| match item.get_ref().as_str() {
                Some(base) if outputs.get(base) == Some(&true) => (outputs.iter())
                    .filter(|(name, is_base)| !**is_base && extends(name, base))
                    .map(|(name, _)| {
                        Spanned::new(item.span(), DeValue::String(name.clone().into()))
                    })
                    .collect(),
                _ => vec![item.clone()],
            });
            *listed = meant.collect();
            if listed.is_empty() {
                continue;
            }
        }
        checks.insert(name, check);
    }
}
