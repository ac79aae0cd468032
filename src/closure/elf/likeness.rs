//! Tells copies of one library that differ only in their run path.

use std::collections::BTreeSet;

use goblin::elf::program_header::{PT_DYNAMIC, PT_INTERP};
use goblin::elf::section_header::{SHT_FINI_ARRAY, SHT_INIT_ARRAY, SHT_PROGBITS, SHT_RELA};

use super::bytes::u32_at;
use super::{Elf, Symbols};

impl Elf {
    pub fn is_same_library(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
            || (self.soname == other.soname
                && self.linkage.needed == other.linkage.needed
                && self.interface().is_some_and(|own| Some(own) == other.interface())
                && self.has_content_of(other))
    }

    fn interface(&self) -> Option<impl PartialEq> {
        let symbols = Symbols::read(self).ok()?;
        let imports = symbols.imports().ok()?.into_iter();
        let imports: Vec<_> = imports.map(|it| (it.name, it.version.map(|it| it.name))).collect();
        Some((symbols.exports().ok()?, imports, symbols.version_definitions))
    }

    /// The address and the bytes of each section of code or data.
    fn program_sections(&self) -> Option<Vec<(u64, &[u8])>> {
        let interpreter = self.segment(PT_INTERP).map(|it| it.p_offset);
        let mut sections = self.sections();
        sections.retain(|(_, it)| {
            matches!(it.sh_type, SHT_PROGBITS | SHT_RELA | SHT_INIT_ARRAY | SHT_FINI_ARRAY)
                && it.is_alloc()
                && Some(it.sh_offset) != interpreter
        });
        // patchelf moves some of them.
        sections.sort_by_key(|(_, it)| it.sh_name);
        sections
            .iter()
            .map(|(_, it)| Some((it.sh_addr, self.bytes.get(it.file_range()?)?)))
            .collect()
    }

    /// A run path can push sections to other addresses. Then, and only by that much, the
    /// addresses and distances in them may differ.
    fn has_content_of(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.program_sections(), other.program_sections()) else {
            return false;
        };
        let dynamic = |elf: &Self| elf.segment(PT_DYNAMIC).map_or(0, |it| it.p_vaddr);
        let moves = own.iter().zip(&others).map(|(own, other)| own.0.wrapping_sub(other.0));
        let moves: BTreeSet<u64> =
            moves.chain([0, dynamic(self).wrapping_sub(dynamic(other))]).collect();
        let is_shift = |first: u32, second: u32| {
            let difference = i64::from(first.wrapping_sub(second).cast_signed()).cast_unsigned();
            moves.iter().any(|from| moves.contains(&from.wrapping_add(difference)))
        };
        let is_alike = |first: &[u8], second: &[u8]| {
            let mut differing = (0..first.len()).filter(|at| first[*at] != second[*at]);
            differing.all(|at| {
                let mut words =
                    (at.saturating_sub(3)..=at).map(|at| (u32_at(first, at), u32_at(second, at)));
                words.any(|pair| matches!(pair, (Ok(first), Ok(second)) if is_shift(first, second)))
            })
        };
        let mut pairs = own.iter().zip(&others).map(|(own, other)| (own.1, other.1));
        !own.is_empty()
            && own.len() == others.len()
            && pairs.all(|(first, second)| {
                first == second || first.len() == second.len() && is_alike(first, second)
            })
    }
}
