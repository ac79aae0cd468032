//! The one segment that an edit may add to a file. It opens with what had to make way for its
//! program header or, if nothing can, with all the program headers.

use std::ops::Range;

use goblin::elf::dynamic::{DT_GNU_HASH, DT_HASH, DT_SYMTAB};
use goblin::elf::program_header::{PF_R, PF_W, PT_DYNAMIC, PT_LOAD, PT_PHDR};
use goblin::elf::{Dyn, ProgramHeader};

use super::bytes::{Damage, Patch, index, slice};
use super::{Elf, PAGE_SIZE, SEGMENT_HEADER_SIZE};

/// Where `e_phoff` and `e_phnum` lie in the file header, and `sh_addr` in a section's.
const SEGMENT_TABLE_FIELD: u64 = 32;
const SEGMENT_COUNT_FIELD: u64 = 56;
const SECTION_ADDRESS_FIELD: u64 = 16;
const ADDRESS_SPACE: u64 = 1 << 48;
/// How far a program may grow to reach the end of its own zero-filled memory.
const MAX_PADDING: u64 = 1 << 30;

pub struct Appendix<'a> {
    elf: &'a Elf,
    segments: Vec<ProgramHeader>,
    /// The bytes that make way for the new program header.
    displaced: Option<Range<u64>>,
    content: Vec<u8>,
    flags: u32,
    /// Of the bytes that come before it.
    fixed_length: u64,
    patches: Vec<Patch>,
}

impl<'a> Appendix<'a> {
    /// Points the entries of `dynamic` at the tables that move.
    pub fn after(elf: &'a Elf, dynamic: &mut [Dyn]) -> Result<Self, Damage> {
        let (segments, displaced) = (elf.segments.clone(), elf.headroom());
        let (content, patches) = Default::default();
        let fixed_length = elf.fixed_bytes().len() as u64;
        let mut appendix =
            Self { elf, segments, displaced, content, flags: PF_R, fixed_length, patches };
        match appendix.displaced.clone() {
            Some(block) => appendix.displace(&block, dynamic)?,
            None => appendix.content.resize(appendix.headers_size(), 0),
        }
        Ok(appendix)
    }

    fn displace(&mut self, block: &Range<u64>, dynamic: &mut [Dyn]) -> Result<(), Damage> {
        let length = index(block.end - block.start);
        self.content.extend(slice(self.elf.bytes(), index(block.start), length)?);
        self.patches.push((block.start, vec![0; length]));
        let (offset, address) = self.start()?;
        let moved = |old: u64| (offset + (old - block.start), address + (old - block.start));
        for segment in self.segments.iter_mut().filter(|it| block.contains(&it.p_offset)) {
            (segment.p_offset, segment.p_vaddr) = moved(segment.p_offset);
            segment.p_paddr = segment.p_vaddr;
        }
        for (at, section) in self.elf.sections() {
            if block.contains(&section.sh_offset) {
                let (offset, address) = moved(section.sh_offset);
                let fields = [address, offset].map(u64::to_le_bytes).concat();
                self.patches.push((at + SECTION_ADDRESS_FIELD, fields));
            }
        }
        for entry in dynamic.iter_mut() {
            if matches!(entry.d_tag, DT_GNU_HASH | DT_HASH | DT_SYMTAB)
                && let Some((old, _)) = self.elf.table(entry.d_tag)?
                && block.contains(&(old as u64))
            {
                entry.d_val = moved(old as u64).1;
            }
        }
        Ok(())
    }

    /// Where a segment's bytes are now.
    pub fn offset_of(&self, kind: u32) -> Option<u64> {
        Some(self.segments.iter().find(|segment| segment.p_type == kind)?.p_offset)
    }

    /// Takes the new bytes of the table that was at `old_offset`, and says where they will be.
    pub fn add(&mut self, old_offset: u64, bytes: &[u8]) -> Result<ProgramHeader, Damage> {
        self.content.resize(self.content.len().next_multiple_of(8), 0);
        let place = self.place(self.content.len(), bytes.len())?;
        self.content.extend(bytes);
        if let Some((at, _)) = self.elf.sections().iter().find(|(_, it)| it.sh_offset == old_offset)
        {
            let fields = [place.p_vaddr, place.p_offset, place.p_filesz];
            self.patches.push((at + SECTION_ADDRESS_FIELD, fields.map(u64::to_le_bytes).concat()));
        }
        Ok(place)
    }

    pub fn move_segment(&mut self, old: &ProgramHeader, bytes: &[u8]) -> Result<(), Damage> {
        let place = self.add(old.p_offset, bytes)?;
        self.repoint(old.p_type, &place);
        if old.p_type == PT_DYNAMIC {
            // The loader writes to these entries.
            self.flags |= PF_W;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Patch>, Damage> {
        let whole = self.place(0, self.content.len())?;
        let size = self.headers_size();
        let table = if self.displaced.is_some() {
            for segment in self.segments.iter_mut().filter(|segment| segment.p_type == PT_PHDR) {
                (segment.p_filesz, segment.p_memsz) = (size as u64, size as u64);
            }
            self.elf.header.e_phoff
        } else {
            self.repoint(PT_PHDR, &self.place(0, size)?);
            whole.p_offset
        };
        self.patches.push((whole.p_offset, self.content));
        // Loadable segments must stay in address order.
        let last_load = self.segments.iter().rposition(|segment| segment.p_type == PT_LOAD);
        self.segments.insert(last_load.map_or(0, |last| last + 1), whole);
        let count = u16::try_from(self.segments.len()).map_err(|_| Damage("too many segments"))?;
        self.patches.extend([
            (table, self.segments.iter().flat_map(encode).collect()),
            (SEGMENT_TABLE_FIELD, table.to_le_bytes().to_vec()),
            (SEGMENT_COUNT_FIELD, count.to_le_bytes().to_vec()),
        ]);
        Ok(self.patches)
    }

    fn headers_size(&self) -> usize {
        (self.elf.segments.len() + 1) * SEGMENT_HEADER_SIZE
    }

    /// The header of `size` bytes that lie `within` the appendix.
    fn place(&self, within: usize, size: usize) -> Result<ProgramHeader, Damage> {
        let (offset, address) = self.start()?;
        Ok(ProgramHeader {
            p_type: PT_LOAD,
            p_flags: self.flags,
            p_offset: offset + within as u64,
            p_vaddr: address + within as u64,
            p_paddr: address + within as u64,
            p_filesz: size as u64,
            p_memsz: size as u64,
            p_align: PAGE_SIZE,
        })
    }

    /// The first file offset and the first address on pages that the file does not use.
    fn start(&self) -> Result<(u64, u64), Damage> {
        let ends = self.elf.loads().map(|load| load.p_vaddr.saturating_add(load.p_memsz));
        let end = ends.max().filter(|end| *end < ADDRESS_SPACE);
        let end = end.ok_or(Damage("a segment lies outside the address space"))?;
        let address = end.next_multiple_of(PAGE_SIZE);
        let offset = self.fixed_length.next_multiple_of(PAGE_SIZE);
        if !self.elf.is_program() || self.displaced.is_some() {
            return Ok((offset, address));
        }
        // Before 5.18, Linux takes a program's headers to be as far from its first segment in
        // memory as they are in the file.
        let first = self.elf.segment(PT_LOAD);
        let base = first.and_then(|first| first.p_vaddr.checked_sub(first.p_offset));
        let base = base.ok_or(Damage("its first segment has no valid address"))?;
        let padded = offset.max(address - base);
        if padded - offset > MAX_PADDING {
            return Err(Damage("it has over 1 GiB of zero-filled data to pad past"));
        }
        Ok((padded, base + padded))
    }

    fn repoint(&mut self, kind: u32, place: &ProgramHeader) {
        for segment in self.segments.iter_mut().filter(|segment| segment.p_type == kind) {
            let ProgramHeader { p_type, p_flags, p_align, .. } = *segment;
            *segment = ProgramHeader { p_type, p_flags, p_align, ..*place };
        }
    }
}

fn encode(segment: &ProgramHeader) -> Vec<u8> {
    let ProgramHeader { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align } =
        *segment;
    let kind = u64::from(p_type) | u64::from(p_flags) << 32;
    [kind, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align].map(u64::to_le_bytes).concat()
}
