//! The dynamic symbols of a file: what it imports, what it exports, and their versions.

use std::collections::{BTreeMap, HashSet};

use goblin::elf::dynamic::{
    DF_1_NOW, DF_BIND_NOW, DT_BIND_NOW, DT_FLAGS, DT_FLAGS_1, DT_GNU_HASH, DT_HASH, DT_JMPREL,
    DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_SYMTAB, DT_VERDEF, DT_VERNEED, DT_VERSYM,
};
use goblin::elf::reloc::{R_X86_64_COPY, R_X86_64_JUMP_SLOT};
use goblin::elf::sym::{STB_GLOBAL, STB_LOCAL, st_bind};
use goblin::elf::symver::{VER_FLG_BASE, VER_FLG_WEAK, VERSYM_HIDDEN, VERSYM_VERSION};

use super::Elf;
use super::bytes::{Damage, TRUNCATED, index, slice, text_at, u16_at, u32_at};

const SYMBOL_SIZE: usize = 24;
const RELOCATION_SIZE: usize = 24;
/// Indexes below this one mean "no version" or the file's oldest version.
const FIRST_LATER_VERSION: u16 = 3;

/// A strong symbol that another file must define.
#[derive(Clone, Copy, Debug)]
pub struct Import<'a> {
    pub name: &'a str,
    pub version: Option<VersionNeed<'a>>,
}

impl Import<'_> {
    /// Equal to the key that [`Symbols::for_each_export`] gives a symbol of this name.
    pub fn key(&self) -> u32 {
        key_of(self.name)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct VersionNeed<'a> {
    /// The needed library that has to define it.
    pub library: &'a str,
    pub name: &'a str,
    pub weak: bool,
}

pub struct Symbols<'a> {
    elf: &'a Elf,
    table: &'a [u8],
    strings: &'a [u8],
    version_indexes: Option<&'a [u8]>,
    /// Both by version index.
    pub version_needs: BTreeMap<u16, VersionNeed<'a>>,
    pub version_definitions: BTreeMap<u16, &'a str>,
    /// The file offsets of the fields that name a version's library.
    pub(super) library_fields: Vec<usize>,
    /// Where each version's name starts in the string table.
    version_names: Vec<usize>,
}

impl<'a> Symbols<'a> {
    pub fn read(elf: &'a Elf) -> Result<Self, Damage> {
        let mut symbols = Self {
            elf,
            table: elf.table(DT_SYMTAB)?.unwrap_or_default().1,
            strings: elf.strings()?.1,
            version_indexes: elf.table(DT_VERSYM)?.map(|(_, bytes)| bytes),
            version_needs: BTreeMap::new(),
            version_definitions: BTreeMap::new(),
            library_fields: Vec::new(),
            version_names: Vec::new(),
        };
        symbols.read_version_needs()?;
        symbols.read_version_definitions()?;
        Ok(symbols)
    }

    fn read_version_needs(&mut self) -> Result<(), Damage> {
        let Some((start, table)) = self.elf.table(DT_VERNEED)? else { return Ok(()) };
        for file in linked_records(table, 0, 12)? {
            self.library_fields.push(start + file + 4);
            let library = text_at(self.strings, index(u32_at(table, file + 4)?))?;
            for need in linked_records(table, file + index(u32_at(table, file + 8)?), 12)? {
                let name = self.version_name(u32_at(table, need + 8)?)?;
                let weak = u16_at(table, need + 4)? & VER_FLG_WEAK != 0;
                let number = u16_at(table, need + 6)? & VERSYM_VERSION;
                self.version_needs.insert(number, VersionNeed { library, name, weak });
            }
        }
        Ok(())
    }

    fn read_version_definitions(&mut self) -> Result<(), Damage> {
        let Some((_, table)) = self.elf.table(DT_VERDEF)? else { return Ok(()) };
        for definition in linked_records(table, 0, 16)? {
            let names = definition + index(u32_at(table, definition + 12)?);
            let name = self.version_name(u32_at(table, names)?)?;
            // The base definition only repeats the soname.
            if u16_at(table, definition + 2)? & VER_FLG_BASE == 0 {
                self.version_definitions.insert(u16_at(table, definition + 4)?, name);
            }
        }
        Ok(())
    }

    fn version_name(&mut self, offset: u32) -> Result<&'a str, Damage> {
        if self.version_names.len() > usize::from(VERSYM_VERSION) {
            return Err(Damage("it has more symbol versions than can be numbered"));
        }
        self.version_names.push(index(offset));
        text_at(self.strings, index(offset))
    }

    /// Whether the loader lets a user of `version` load this library. It lets any version pass
    /// when the library has a version table but defines none.
    pub fn offers_version(&self, version: &str) -> bool {
        (self.version_definitions.is_empty() && self.version_indexes.is_some())
            || self.version_definitions.values().any(|name| *name == version)
    }

    /// Only what a relocation refers to: the loader never looks the other symbols up.
    pub fn imports(&self) -> Result<Vec<Import<'a>>, Damage> {
        let mut wanted = Vec::new();
        self.for_each_relocation(|symbol, kind| {
            let (binding, is_defined) = self.state(symbol)?;
            // A program defines the variables that it copies out of its libraries.
            if binding == STB_GLOBAL && (!is_defined || kind == R_X86_64_COPY) {
                wanted.push(symbol);
            }
            Ok(())
        })?;
        wanted.sort_unstable();
        wanted.dedup();
        let import = |symbol| {
            let version = self.version_needs.get(&(self.version_index(symbol)? & VERSYM_VERSION));
            Ok(Import { name: self.name(symbol)?, version: version.copied() })
        };
        wanted.into_iter().map(import).collect()
    }

    /// The names that the loader binds only when they are first called.
    pub fn lazy_imports(&self) -> Result<HashSet<&'a str>, Damage> {
        if self.elf.tag(DT_BIND_NOW).is_some()
            || self.elf.has_flag(DT_FLAGS, DF_BIND_NOW)
            || self.elf.has_flag(DT_FLAGS_1, DF_1_NOW)
        {
            return Ok(HashSet::new());
        }
        let (mut called, mut at_once) = (HashSet::new(), HashSet::new());
        self.for_each_relocation(|symbol, kind| {
            if kind == R_X86_64_JUMP_SLOT { &mut called } else { &mut at_once }.insert(symbol);
            Ok(())
        })?;
        called.difference(&at_once).map(|symbol| self.name(*symbol)).collect()
    }

    /// Gives the key and the index of each symbol in the file's hash table. A GNU table holds
    /// the keys ready-made, so no name is read.
    pub fn for_each_export(
        &self,
        mut visit: impl FnMut(u32, usize) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        if let Some((_, table)) = self.elf.table(DT_GNU_HASH)? {
            let (buckets_size, first) = (index(u32_at(table, 0)?) * 4, index(u32_at(table, 4)?));
            let buckets_start = 16 + index(u32_at(table, 8)?) * 8;
            let (buckets, _) = slice(table, buckets_start, buckets_size)?.as_chunks();
            let last_chain = buckets.iter().map(|bucket| u32::from_le_bytes(*bucket)).max();
            let Some(last_chain) = last_chain.filter(|start| *start != 0) else { return Ok(()) };
            let (last_chain, mut symbol) = (index(last_chain), first);
            for hash in table[buckets_start + buckets_size..].as_chunks().0 {
                let hash = u32::from_le_bytes(*hash);
                visit(hash >> 1, symbol)?;
                if symbol >= last_chain && hash & 1 == 1 {
                    return Ok(());
                }
                symbol += 1;
            }
            return Err(TRUNCATED);
        }
        if let Some((_, table)) = self.elf.table(DT_HASH)? {
            for symbol in 1..index(u32_at(table, 4)?) {
                visit(key_of(self.name(symbol)?), symbol)?;
            }
        }
        Ok(())
    }

    /// Whether the loader would bind `import` to this file's `symbol`.
    pub fn satisfies(&self, symbol: usize, import: &Import) -> Result<bool, Damage> {
        let (binding, is_defined) = self.state(symbol)?;
        if binding == STB_LOCAL || !is_defined || self.name(symbol)? != import.name {
            return Ok(false);
        }
        let version = self.version_index(symbol)?;
        let (number, is_default) = (version & VERSYM_VERSION, version & VERSYM_HIDDEN == 0);
        let Some(wanted) = import.version else {
            return Ok(is_default || number < FIRST_LATER_VERSION);
        };
        let copied = || self.version_needs.get(&number).map(|need| need.name);
        let offered = self.version_definitions.get(&number).copied().or_else(copied);
        Ok(offered.map_or(is_default, |offered| offered == wanted.name))
    }

    /// The name and the size of each symbol that it exports.
    pub fn exports(&self) -> Result<Vec<(&'a str, &'a [u8])>, Damage> {
        let mut exports = Vec::new();
        self.for_each_export(|_, symbol| {
            exports.push((self.name(symbol)?, slice(self.table, symbol * SYMBOL_SIZE + 16, 8)?));
            Ok(())
        })?;
        Ok(exports)
    }

    /// Where the name of each symbol and version starts in the string table.
    pub(super) fn name_offsets(&self) -> Result<Vec<usize>, Damage> {
        let mut last = 0;
        let mut reach = |symbol: usize| {
            last = symbol.max(last);
            Ok(())
        };
        self.for_each_export(|_, symbol| reach(symbol))?;
        self.for_each_relocation(|symbol, _| reach(symbol))?;
        let names = (1..=last).map(|symbol| u32_at(self.table, symbol * SYMBOL_SIZE).map(index));
        names.chain(self.version_names.iter().copied().map(Ok)).collect()
    }

    /// Gives the symbol and the type of each relocation that has a symbol.
    fn for_each_relocation(
        &self,
        mut visit: impl FnMut(usize, u32) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        let number = |tag| index(self.elf.tag(tag).unwrap_or_default());
        // Most relocations have no symbol; the linker puts those first, and counts them.
        let tables = [(DT_RELA, DT_RELASZ, number(DT_RELACOUNT)), (DT_JMPREL, DT_PLTRELSZ, 0)];
        for (tag, size, relative) in tables.into_iter().filter(|table| number(table.1) > 0) {
            let table = slice(self.elf.table(tag)?.unwrap_or_default().1, 0, number(size))?;
            for relocation in table.as_chunks::<RELOCATION_SIZE>().0.iter().skip(relative) {
                let symbol = u32_at(relocation, 12)?;
                if symbol != 0 {
                    visit(index(symbol), u32_at(relocation, 8)?)?;
                }
            }
        }
        Ok(())
    }

    /// A symbol's binding, and whether this file defines it.
    fn state(&self, symbol: usize) -> Result<(u8, bool), Damage> {
        let entry = slice(self.table, symbol * SYMBOL_SIZE, SYMBOL_SIZE)?;
        Ok((st_bind(entry[4]), entry[6] != 0 || entry[7] != 0))
    }

    fn name(&self, symbol: usize) -> Result<&'a str, Damage> {
        text_at(self.strings, index(u32_at(self.table, symbol * SYMBOL_SIZE)?))
    }

    fn version_index(&self, symbol: usize) -> Result<u16, Damage> {
        self.version_indexes.map_or(Ok(0), |indexes| u16_at(indexes, symbol * 2))
    }
}

/// The GNU hash without its last bit, which a table uses to end a chain.
fn key_of(name: &str) -> u32 {
    goblin::elf64::gnu_hash::hash(name) >> 1
}

/// The offsets of records that each hold, at `next_field`, the distance to the next one.
fn linked_records(table: &[u8], first: usize, next_field: usize) -> Result<Vec<usize>, Damage> {
    let (mut records, mut record) = (Vec::new(), first);
    loop {
        records.push(record);
        match u32_at(table, record + next_field)? {
            0 => return Ok(records),
            distance => record += index(distance),
        }
    }
}
