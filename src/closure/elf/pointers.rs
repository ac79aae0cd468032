//! Tells whether a string can be changed: whether anything points into the middle of it.

use std::collections::{BTreeMap, BTreeSet};

use goblin::elf::header::ET_EXEC;
use goblin::elf::program_header::PF_X;

use super::Elf;

impl Elf {
    /// Of the offsets and lengths in `strings`, the offsets of those that code or data may point into.
    /// A linker stores `1.2` as the end of `/opt/app-1.2`, and a compiler copies a string in pieces.
    pub fn pointed_into(&self, strings: &[(u64, usize)]) -> BTreeSet<u64> {
        let address = |offset: u64| {
            let load = self.loads().find(|it| offset.wrapping_sub(it.p_offset) < it.p_filesz)?;
            load.p_vaddr.checked_add(offset - load.p_offset)
        };
        let starts: BTreeMap<u64, (u64, usize)> =
            strings.iter().filter_map(|&(at, length)| Some((address(at)?, (at, length)))).collect();
        let mut found = BTreeSet::new();
        let mut note = |target: u64| {
            let before = starts.range(..target).next_back();
            found.extend(
                before
                    .filter(|(start, (_, length))| target - **start < *length as u64)
                    .map(|(_, it)| it.0),
            );
        };
        for load in self.loads() {
            let bytes = self.content(load).unwrap_or_default();
            // A table of pointers, or the relocations that fill one in.
            bytes.as_chunks().0.iter().for_each(|word| note(u64::from_le_bytes(*word)));
            let code = if load.p_flags & PF_X == 0 { &[] } else { bytes };
            for (end, &[mode, operand @ ..]) in (5..).zip(code.array_windows::<5>()) {
                // The operand that is relative to the next instruction.
                if mode & 0xc7 == 0x05 {
                    note(
                        load.p_vaddr
                            .wrapping_add(end)
                            .wrapping_add_signed(i32::from_le_bytes(operand).into()),
                    );
                } else if self.header.e_type == ET_EXEC {
                    note(u32::from_le_bytes(operand).into());
                }
            }
        }
        found
    }
}
