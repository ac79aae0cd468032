//! What a program has appended to itself, and how that stays in reach when a segment is appended too.

use std::io;
use std::ops::Range;

use fs_err::os::unix::fs::FileExt;
use goblin::elf::program_header::PT_DYNAMIC;
use memchr::memmem;

use super::Elf;
use super::bytes::{Patch, index};
use super::headroom::SECTION_HEADER_SIZE;

/// Where `e_shoff` lies in the file header.
const SECTION_TABLE_FIELD: u64 = 40;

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

    /// What stays in place in an edit. That includes the payload only if the file has its offset
    /// as a number, by which the program may find it.
    pub(super) fn fixed_bytes(&self) -> &[u8] {
        let (end, low) = (self.end(), &self.end().to_le_bytes()[..4]);
        let forms =
            [low.to_vec(), low.iter().rev().copied().collect(), end.to_string().into_bytes()];
        let moves = self.payload().is_some()
            && forms.iter().all(|form| memmem::find(&self.bytes, form).is_none());
        if moves { &self.bytes[..index(end)] } else { &self.bytes }
    }

    /// Writes the file with `patches` to `file`, which must be readable too. Its payload ends it,
    /// right after the section headers if it followed them before.
    pub fn write_patched(&self, patches: Vec<Patch>, file: &fs_err::File) -> io::Result<()> {
        let fixed = self.fixed_bytes();
        file.write_all_at(fixed, 0)?;
        patches.into_iter().try_for_each(|(offset, bytes)| file.write_all_at(&bytes, offset))?;
        let (mut end, table) = (file.metadata()?.len(), self.section_table());
        let Some(payload) = self.payload() else { return Ok(()) };
        if end == fixed.len() as u64 {
            return file.write_all_at(payload, self.end());
        }
        if table.end == self.end() {
            let mut headers = vec![0; index(table.end - table.start)];
            file.read_exact_at(&mut headers, table.start)?;
            end = end.next_multiple_of(8);
            file.write_all_at(&end.to_le_bytes(), SECTION_TABLE_FIELD)?;
            file.write_all_at(&headers, end)?;
            end += headers.len() as u64;
        }
        file.write_all_at(payload, end)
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
