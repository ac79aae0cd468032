//! What a file asks for beside its libraries and symbols: a processor, a stack, files by name.

use std::collections::BTreeSet;

use goblin::elf::dynamic::{DF_1_NOOPEN, DF_STATIC_TLS, DT_FLAGS, DT_FLAGS_1};
use goblin::elf::program_header::{PF_X, PT_GNU_STACK, PT_TLS};
use memchr::memmem;

use super::Elf;
use super::bytes::{index, u32_at};
use crate::closure::ProcessorLevel;

/// The type `GNU_PROPERTY_X86_ISA_1_NEEDED`, and the size of its value.
const ISA_NEEDED: &[u8] = b"\x02\x80\0\xc0\x04\0\0\0";
/// glibc keeps 1,664 bytes, and what alignment leaves over, for all that is opened later.
const SPARE_STATIC_TLS: u64 = 2048;
const MAX_FILE_NAME: usize = 255;

impl Elf {
    /// The level that it is marked with, below which glibc refuses to load it.
    pub fn processor_level(&self) -> Option<ProcessorLevel> {
        let levels = self.notes().find_map(|notes| {
            u32_at(notes, memmem::find(notes, ISA_NEEDED)? + ISA_NEEDED.len()).ok()
        });
        ProcessorLevel::highest_in(levels?)
    }

    /// A file that does not say gets one.
    pub fn has_executable_stack(&self) -> bool {
        self.segment(PT_GNU_STACK).is_none_or(|stack| stack.p_flags & PF_X != 0)
    }

    /// Why it loads only as a program starts.
    pub fn why_not_openable(&self) -> Option<&'static str> {
        let is_large = self.segment(PT_TLS).is_some_and(|tls| tls.p_memsz > SPARE_STATIC_TLS);
        if self.has_flag(DT_FLAGS_1, DF_1_NOOPEN) {
            Some("is linked with `-z nodlopen`")
        } else {
            (is_large && self.has_flag(DT_FLAGS, DF_STATIC_TLS))
                .then_some("needs more static thread-local storage than glibc keeps")
        }
    }

    /// Each library's file name that ends one of its own strings, and whether a folder precedes it.
    pub fn named_libraries(&self) -> BTreeSet<(&str, bool)> {
        let (start, table) = self.strings().unwrap_or_default();
        let loaders_own = start..start + table.len();
        let mut names = BTreeSet::new();
        for part in self.loaded_ranges() {
            let offset = index(part.start);
            let bytes = self.bytes().get(offset..index(part.end)).unwrap_or_default();
            let found = memmem::find_iter(bytes, ".so");
            let found = found.filter(|at| !loaders_own.contains(&(offset + at)));
            names.extend(found.filter_map(|at| name_around(bytes, at)));
        }
        names
    }
}

/// The name whose `.so` is at `at`.
fn name_around(bytes: &[u8], at: usize) -> Option<(&str, bool)> {
    let (before, after) = (&bytes[..at], &bytes[at + ".so".len()..]);
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._+-".contains(byte);
    let stem = before.iter().rev().take(MAX_FILE_NAME).take_while(in_name).count();
    let in_number = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let number = after.iter().take(MAX_FILE_NAME).take_while(in_number).count();
    let name = str::from_utf8(&bytes[at - stem..at + ".so".len() + number]).ok()?;
    (stem > 0 && after.get(number) == Some(&0)).then(|| (name, before[..at - stem].ends_with(b"/")))
}
