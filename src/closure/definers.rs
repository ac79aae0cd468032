//! Finds which files define each imported symbol, in one pass over all imports and all exports.

use std::collections::{HashMap, HashSet};

use super::Error;
use super::elf::{Import, Symbols};
use super::stage::malformed;

/// The members whose definitions a file can see.
pub type Scope = HashSet<usize>;

/// Most exports are imported by nobody; a table of this many flags turns them away cheaply.
const FILTER_SIZE: usize = 1 << 20;

/// A file whose symbols count: one of the tree's, or a reference copy of one of the host's.
pub struct Member<'a> {
    pub label: String,
    pub symbols: Symbols<'a>,
    /// Empty for a file that is not shipped, whose needs are not ours to prove.
    pub imports: Vec<Import<'a>>,
}

/// For each name and version that is imported, the members that define it.
pub struct Definers<'a>(HashMap<u32, Vec<(Import<'a>, Vec<usize>)>>);

impl<'a> Definers<'a> {
    pub fn find(members: &[Member<'a>]) -> Result<Self, Error> {
        let mut wanted: HashMap<u32, Vec<(Import, Vec<usize>)>> = HashMap::new();
        let mut filter = vec![false; FILTER_SIZE];
        for import in members.iter().flat_map(|member| &member.imports) {
            let key = import.key();
            filter[key as usize % FILTER_SIZE] = true;
            let alike = wanted.entry(key).or_default();
            if !alike.iter().any(|(other, _)| binds_alike(import, other)) {
                alike.push((*import, Vec::new()));
            }
        }
        for (index, Member { label, symbols, .. }) in members.iter().enumerate() {
            let offer = |key: u32, symbol| {
                if filter[key as usize % FILTER_SIZE] {
                    for (import, definers) in wanted.get_mut(&key).into_iter().flatten() {
                        if symbols.satisfies(symbol, import)? {
                            definers.push(index);
                        }
                    }
                }
                Ok(())
            };
            symbols.for_each_export(offer).map_err(|damage| malformed(label, damage))?;
        }
        Ok(Self(wanted))
    }

    pub fn of(&self, import: &Import) -> &[usize] {
        let mut alike = self.0.get(&import.key()).into_iter().flatten();
        alike.find(|(other, _)| binds_alike(import, other)).map_or(&[], |(_, definers)| definers)
    }
}

/// The loader matches a version by its name, whichever library defines it.
fn binds_alike(first: &Import, second: &Import) -> bool {
    first.name == second.name
        && first.version.map(|need| need.name) == second.version.map(|need| need.name)
}
