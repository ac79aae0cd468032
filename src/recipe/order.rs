//! An order in which a recipe's steps can run.

use std::collections::{BTreeMap, BTreeSet};

use super::document::Documents;
use super::{Definition, Error, Located, Name, list};

pub fn order_steps(definition: &Definition, documents: &Documents) -> Result<Vec<Name>, Error> {
    let mut waiting_for: BTreeMap<&Located<Name>, usize> = BTreeMap::new();
    let mut users: BTreeMap<&Located<Name>, Vec<&Located<Name>>> = BTreeMap::new();
    for (name, step) in &definition.step {
        for input in step.inputs.iter().filter(|input| definition.step.contains_key(*input)) {
            *waiting_for.entry(name).or_default() += 1;
            users.entry(input).or_default().push(name);
        }
    }
    let mut ready: BTreeSet<&Located<Name>> =
        definition.step.keys().filter(|name| !waiting_for.contains_key(name)).collect();
    let mut order = Vec::new();
    while let Some(name) = ready.pop_first() {
        order.push(name.value.clone());
        for user in users.remove(name).unwrap_or_default() {
            waiting_for.entry(user).and_modify(|count| *count -= 1);
            if waiting_for[user] == 0 {
                waiting_for.remove(user);
                ready.insert(user);
            }
        }
    }
    match waiting_for.keys().next() {
        Some(first) => Err(documents.error(
            &first.span,
            format!("these steps wait for each other: {}", list(waiting_for.keys())),
        )),
        None => Ok(order),
    }
}
