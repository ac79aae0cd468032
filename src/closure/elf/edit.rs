//! Plans the bytes that give a file a new [`Linkage`]. No code or data is
//! moved: what does not fit in its place goes into one segment after the end.

use std::ops::Range;

use goblin::elf::Dyn;
use goblin::elf::dynamic::{
    DT_AUDIT, DT_CONFIG, DT_DEPAUDIT, DT_NEEDED, DT_RELACOUNT, DT_RPATH, DT_RUNPATH, DT_SONAME,
    DT_STRSZ, DT_STRTAB,
};
use goblin::elf::program_header::{PT_DYNAMIC, PT_INTERP};

use super::appendix::Appendix;
use super::bytes::{Damage, Patch, index, text_at, u32_at};
use super::{DYNAMIC_ENTRY_SIZE, Elf, Linkage, RunPath, Symbols};

const DT_AUXILIARY: u64 = 0x7fff_fffd;
const DT_FILTER: u64 = 0x7fff_ffff;
/// Beside the run paths, the dynamic entries whose value is a string.
const STRING_TAGS: [u64; 7] =
    [DT_NEEDED, DT_SONAME, DT_AUXILIARY, DT_FILTER, DT_AUDIT, DT_DEPAUDIT, DT_CONFIG];

impl Elf {
    /// `wanted` may change the interpreter and the run path, and cut folders off needed names.
    pub fn plan_edit(&self, wanted: &Linkage) -> Result<Vec<Patch>, Damage> {
        let symbols = Symbols::read(self)?;
        let (strings_start, strings) = self.strings()?;
        let mut editor = Editor {
            elf: self,
            strings: strings.to_vec(),
            dynamic: self.dynamic.clone(),
            patches: Vec::new(),
        };
        let mut retired = editor.shorten_needed(&wanted.needed, &symbols.library_fields)?;
        retired.extend(self.tags(DT_RPATH).chain(self.tags(DT_RUNPATH)).map(index));
        let mut kept = symbols.name_offsets()?;
        let named = editor.dynamic.iter().filter(|entry| STRING_TAGS.contains(&entry.d_tag));
        kept.extend(named.map(|entry| index(entry.d_val)));
        let freed = editor.erase(&retired, &kept)?;
        editor.set_run_path(wanted.run_path.as_ref(), &freed);

        // The old table is overwritten even when it moves, so that no stale path ships.
        editor.patches.push((strings_start as u64, editor.strings[..strings.len()].to_vec()));
        editor.finish(wanted.interpreter.as_deref(), strings_start..strings_start + strings.len())
    }
}

struct Editor<'a> {
    elf: &'a Elf,
    strings: Vec<u8>,
    dynamic: Vec<Dyn>,
    patches: Vec<Patch>,
}

impl Editor<'_> {
    /// Points each changed name at its own tail, and returns where the long names started.
    fn shorten_needed(
        &mut self,
        wanted: &[String],
        library_fields: &[usize],
    ) -> Result<Vec<usize>, Damage> {
        let mut retired = Vec::new();
        let entries = self.dynamic.iter_mut().filter(|entry| entry.d_tag == DT_NEEDED);
        for ((entry, old), new) in entries.zip(&self.elf.linkage.needed).zip(wanted) {
            let folder = old.strip_suffix(new).ok_or(Damage("a needed name cannot be replaced"))?;
            if folder.is_empty() {
                continue;
            }
            retired.push(index(entry.d_val));
            entry.d_val += folder.len() as u64;
            for &field in library_fields {
                if text_at(&self.strings, index(u32_at(self.elf.bytes(), field)?))? == old {
                    self.patches.push((field as u64, entry.d_val.to_le_bytes()[..4].to_vec()));
                }
            }
        }
        Ok(retired)
    }

    /// Blanks the `retired` strings and returns the room that this makes. Linkers store a string
    /// that ends another only once, so bytes that a `kept` string shares must stay.
    fn erase(&mut self, retired: &[usize], kept: &[usize]) -> Result<Vec<Range<usize>>, Damage> {
        let old = self.elf.strings()?.1;
        let mut freed = Vec::new();
        for &start in retired {
            let end = start + text_at(old, start)?.len() + 1;
            let whole = memchr::memrchr(0, &old[..start]).map_or(0, |nul| nul + 1)..end;
            let shared = kept.iter().copied().filter(|offset| whole.contains(offset)).min();
            // Offset zero is the empty name of every nameless symbol.
            let free = start.max(1)..shared.unwrap_or(end);
            if !free.is_empty() {
                self.strings[free.clone()].fill(0);
                freed.push(free);
            }
        }
        Ok(freed)
    }

    fn set_run_path(&mut self, run_path: Option<&RunPath>, freed: &[Range<usize>]) {
        self.dynamic.retain(|entry| !matches!(entry.d_tag, DT_RPATH | DT_RUNPATH));
        let Some(run_path) = run_path else { return };
        let text = nul_terminated(&run_path.entries.join(":"));
        let room = freed.iter().find(|room| room.len() >= text.len());
        let start = room.map_or(self.strings.len(), |room| room.start);
        self.strings.resize(self.strings.len().max(start + text.len()), 0);
        self.strings[start..start + text.len()].copy_from_slice(&text);
        let d_tag = if run_path.inherited { DT_RPATH } else { DT_RUNPATH };
        self.dynamic.push(Dyn { d_tag, d_val: start as u64 });
    }

    /// Writes each table in its place if it fits, and otherwise in the new segment.
    fn finish(
        mut self,
        interpreter: Option<&str>,
        old_strings: Range<usize>,
    ) -> Result<Vec<Patch>, Damage> {
        let room = |kind| self.elf.segment(kind).map(|segment| index(segment.p_filesz));
        let overflows = |kind, size| room(kind).is_some_and(|room| size > room);
        let dynamic_size = |entries: &[Dyn]| (entries.len() + 1) * DYNAMIC_ENTRY_SIZE;
        if overflows(PT_DYNAMIC, dynamic_size(&self.dynamic)) {
            // Code may reach the entries through `_DYNAMIC`, so they had better stay. This one
            // only saves the loader some time.
            self.dynamic.retain(|entry| entry.d_tag != DT_RELACOUNT);
        }
        let interpreter = interpreter.map(nul_terminated);
        let strings_grew = self.strings.len() > old_strings.len();
        let needs_room = strings_grew
            || overflows(PT_DYNAMIC, dynamic_size(&self.dynamic))
            || interpreter.as_ref().is_some_and(|text| overflows(PT_INTERP, text.len()));
        let mut appendix =
            needs_room.then(|| Appendix::after(self.elf, &mut self.dynamic)).transpose()?;
        if let Some(appendix) = appendix.as_mut().filter(|_| strings_grew) {
            let address = appendix.add(old_strings.start as u64, &self.strings)?.p_vaddr;
            for entry in &mut self.dynamic {
                match entry.d_tag {
                    DT_STRTAB => entry.d_val = address,
                    DT_STRSZ => entry.d_val = self.strings.len() as u64,
                    _ => {}
                }
            }
        }
        let entries = self.dynamic.iter().flat_map(|entry| [entry.d_tag, entry.d_val]);
        let dynamic = entries.flat_map(u64::to_le_bytes).chain([0; DYNAMIC_ENTRY_SIZE]).collect();
        let mut in_place = Vec::new();
        for (kind, bytes) in [(PT_DYNAMIC, Some(dynamic)), (PT_INTERP, interpreter)] {
            let (Some(segment), Some(mut bytes)) = (self.elf.segment(kind), bytes) else {
                continue;
            };
            let offset = appendix.as_ref().and_then(|appendix| appendix.offset_of(kind));
            if let Some(appendix) = appendix.as_mut().filter(|_| overflows(kind, bytes.len())) {
                appendix.move_segment(segment, &bytes)?;
                if kind == PT_DYNAMIC {
                    // Code may still reach the old entries through `_DYNAMIC`.
                    continue;
                }
                bytes.clear();
            }
            bytes.resize(index(segment.p_filesz), 0);
            in_place.push((offset.unwrap_or(segment.p_offset), bytes));
        }
        self.patches.extend(appendix.map(Appendix::finish).transpose()?.into_iter().flatten());
        self.patches.extend(in_place);
        Ok(self.patches)
    }
}

fn nul_terminated(text: &str) -> Vec<u8> {
    text.bytes().chain([0]).collect()
}
