//! Finds room for one more program header where the table is. `strip` and older kernels expect it
//! there, so what follows it moves instead, if nothing but headers points to that.

use std::ops::Range;

use goblin::elf::SectionHeader;
use goblin::elf::program_header::{PT_INTERP, PT_LOAD, PT_PHDR};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_GNU_HASH, SHT_HASH, SHT_NOBITS, SHT_NOTE};

use super::bytes::{index, slice};
use super::{CONTEXT, Elf, SEGMENT_HEADER_SIZE};

pub(super) const SECTION_HEADER_SIZE: usize = 64;

impl Elf {
    /// Each section that has bytes in the file, with the offset of its header. Only tools read
    /// these, and a file may have none.
    pub(super) fn sections(&self) -> Vec<(u64, SectionHeader)> {
        let (start, count) = (index(self.header.e_shoff), index(self.header.e_shnum));
        let parsed = slice(&self.bytes, start, count * SECTION_HEADER_SIZE)
            .ok()
            .filter(|table| !table.is_empty())
            .and_then(|table| SectionHeader::parse_from(table, 0, count, CONTEXT).ok());
        let offsets = (self.header.e_shoff..).step_by(SECTION_HEADER_SIZE);
        let sections = parsed.into_iter().flatten().zip(offsets).map(|(it, at)| (at, it));
        sections.filter(|(_, it)| it.sh_size > 0 && it.sh_type != SHT_NOBITS).collect()
    }

    /// The whole sections and segments that lie where another program header would. `None` if
    /// one of them cannot move.
    pub(super) fn headroom(&self) -> Option<Range<u64>> {
        let end = self.header.e_phoff + (self.segments.len() * SEGMENT_HEADER_SIZE) as u64;
        let sections = self.sections();
        let span = |start: u64, size: u64| start..start.saturating_add(size);
        let inner = self.segments.iter().filter(|it| !matches!(it.p_type, PT_LOAD | PT_PHDR));
        let spans: Vec<Range<u64>> = (inner.map(|it| span(it.p_offset, it.p_filesz)))
            .chain(sections.iter().map(|(_, it)| span(it.sh_offset, it.sh_size)))
            .collect();
        let mut block = span(end, SEGMENT_HEADER_SIZE as u64);
        while let Some(further) =
            (spans.iter()).find(|other| other.start < block.end && other.end > block.end)
        {
            block.end = further.end;
        }

        let interpreter = self.segment(PT_INTERP).map(|it| it.p_offset);
        let can_move = |section: &SectionHeader| {
            section.sh_addralign <= 8
                && (matches!(section.sh_type, SHT_NOTE | SHT_HASH | SHT_GNU_HASH | SHT_DYNSYM)
                    || Some(section.sh_offset) == interpreter)
        };
        let mut inside = sections.iter().filter(|(_, it)| block.contains(&it.sh_offset));
        let first = self.segment(PT_LOAD)?;
        let is_free = !sections.is_empty()
            // Go's linker puts the section headers here.
            && self.header.e_shoff >= block.end
            && end.is_multiple_of(8)
            && first.p_offset == 0
            && block.end <= first.p_filesz
            && spans.iter().all(|other| other.start >= end || other.end <= end)
            && inside.all(|(_, section)| can_move(section));
        is_free.then_some(block)
    }
}
