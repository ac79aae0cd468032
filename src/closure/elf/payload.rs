//! What a program has appended to itself, and how that stays in reach when a segment is appended too.

use std::ops::Range;

use goblin::elf::program_header::PT_DYNAMIC;

use super::Elf;
use super::bytes::index;
use super::headroom::SECTION_HEADER_SIZE;

/// Where `e_shoff` lies in the file header.
pub const SECTION_TABLE_FIELD: u64 = 40;

impl Elf {
    fn section_table(&self) -> Range<u64> {
        let size = u64::from(self.header.e_shnum) * SECTION_HEADER_SIZE as u64;
        self.header.e_shoff..self.header.e_shoff.saturating_add(size)
    }

    /// Where all that its headers describe ends.
    fn end(&self) -> u64 {
        let segments = self.segments.iter().map(|it| it.p_offset.saturating_add(it.p_filesz));
        let sections =
            self.sections().into_iter().map(|(_, it)| it.sh_offset.saturating_add(it.sh_size));
        segments.chain(sections).fold(self.section_table().end, u64::max)
    }

    /// What follows that, unless it is only padding.
    pub fn payload(&self) -> Option<&[u8]> {
        self.bytes.get(index(self.end())..).filter(|rest| rest.iter().any(|byte| *byte != 0))
    }

    /// The section headers, if a program may take their end for the start of its payload.
    pub fn section_table_before_payload(&self) -> Option<Range<u64>> {
        Some(self.section_table()).filter(|table| table.end == self.end())
    }

    /// The file range of its last segment, if that comes after all its other content, as the one
    /// that an edit adds does.
    fn appendix(&self) -> Option<Range<u64>> {
        self.loaded_ranges().pop().filter(|last| {
            last.end == self.end() || last.end.next_multiple_of(8) == self.header.e_shoff
        })
    }

    /// For an edited file: whether its payload has moved.
    pub fn has_moved_payload(&self) -> bool {
        self.payload().is_some() && self.appendix().is_some()
    }

    /// For an edited file: whether its own code knows only an old table as `_DYNAMIC`.
    pub fn has_appended_dynamic(&self) -> bool {
        let dynamic = self.segment(PT_DYNAMIC).zip(self.appendix());
        dynamic.is_some_and(|(dynamic, appendix)| appendix.contains(&dynamic.p_offset))
    }
}
