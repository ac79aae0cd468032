//! Reads an ELF file as the loader does: by its program headers, touching only what is asked for.

mod appendix;
mod bytes;
mod demands;
mod edit;
mod headroom;
mod likeness;
mod payload;
mod pointers;
mod symbols;

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{
    DF_1_PIE, DT_FLAGS_1, DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, DT_SONAME, DT_STRSZ, DT_STRTAB,
};
use goblin::elf::header::{self, ELFMAG, ET_DYN, ET_EXEC};
use goblin::elf::program_header::{PT_DYNAMIC, PT_INTERP, PT_LOAD, PT_NOTE};
use goblin::elf::{Dyn, Header, ProgramHeader};
use memmap2::Mmap;

pub use bytes::Damage;
use bytes::{TRUNCATED, index, slice, text_at, u32_at, u64_at};
pub use symbols::{Import, Symbols};

const CONTEXT: Ctx = Ctx { container: Container::Big, le: Endian::Little };
const SEGMENT_HEADER_SIZE: usize = 56;
const DYNAMIC_ENTRY_SIZE: usize = 16;

pub const INTERPRETER: &str = "/lib64/ld-linux-x86-64.so.2";
/// The soname of the interpreter.
pub const LOADER: &str = "ld-linux-x86-64.so.2";
const PAGE_SIZE: u64 = 0x1000;

/// Why a file is neither a program nor a library here.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is a linker script, not an ELF file")]
    LinkerScript,
    /// The only kind that the loader's search skips.
    #[error("it is an ELF file for another machine or word size")]
    Foreign,
    #[error("it is a big-endian ELF file")]
    BigEndian,
    #[error("it is an object file, a core dump or debug information")]
    NoCode,
    #[error("it is a damaged ELF file: {}", .0.0)]
    Damaged(Damage),
}

impl From<Damage> for Unusable {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

/// The parts of a file that say where its libraries are, which relocation may change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linkage {
    pub interpreter: Option<String>,
    pub needed: Vec<String>,
    pub run_path: Option<RunPath>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunPath {
    pub entries: Vec<String>,
    /// `DT_RPATH` also serves the libraries that the file loads; `DT_RUNPATH` does not.
    pub inherited: bool,
}

pub struct Elf {
    bytes: Mmap,
    header: Header,
    segments: Vec<ProgramHeader>,
    dynamic: Vec<Dyn>,
    pub soname: Option<String>,
    pub linkage: Linkage,
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Result<Self, Unusable>> {
        let file = fs_err::File::open(path)?;
        let mut start = [0; 512];
        let length = file.file().read_at(&mut start, 0)?;
        if !start.starts_with(ELFMAG) {
            let has =
                |word: &str| memchr::memmem::find(&start[..length], word.as_bytes()).is_some();
            let is_script = ["GROUP", "INPUT", "ld script"].into_iter().any(has);
            return Ok(Err(if is_script { Unusable::LinkerScript } else { Unusable::NotElf }));
        }
        // SAFETY: the map is only read, and staged files do not change while they are packed.
        #[expect(unsafe_code)]
        let bytes = unsafe { Mmap::map(file.file()) }?;
        Ok(Self::parse(bytes))
    }

    fn parse(bytes: Mmap) -> Result<Self, Unusable> {
        let header = parse_header(&bytes)?;
        let (start, count) = (index(header.e_phoff), usize::from(header.e_phnum));
        let table = slice(&bytes, start, count * SEGMENT_HEADER_SIZE)?;
        let segments = ProgramHeader::parse(table, 0, count, CONTEXT).map_err(|_| TRUNCATED)?;
        let (dynamic, soname, linkage) = Default::default();
        let mut elf = Self { bytes, header, segments, dynamic, soname, linkage };
        // Separate debug information keeps the headers of its file, but not what they describe.
        if elf.segment(PT_DYNAMIC).is_some_and(|dynamic| dynamic.p_filesz == 0) {
            return Err(Unusable::NoCode);
        }
        if elf.segment(PT_LOAD).is_none() {
            return Err(Damage("it has no loadable segment").into());
        }
        for segment in elf.loads().filter(|segment| segment.p_filesz > 0) {
            elf.content(segment)?;
        }
        elf.dynamic = elf.read_dynamic()?;
        elf.soname = elf.tag(DT_SONAME).map(|offset| elf.text(offset)).transpose()?;
        elf.linkage = elf.read_linkage()?;
        Ok(elf)
    }

    fn read_dynamic(&self) -> Result<Vec<Dyn>, Damage> {
        let Some(segment) = self.segment(PT_DYNAMIC) else { return Ok(Vec::new()) };
        let entries = self.content(segment)?.chunks_exact(DYNAMIC_ENTRY_SIZE);
        entries
            .map(|entry| Ok(Dyn { d_tag: u64_at(entry, 0)?, d_val: u64_at(entry, 8)? }))
            .take_while(|entry| !matches!(entry, Ok(Dyn { d_tag: DT_NULL, .. })))
            .collect()
    }

    fn read_linkage(&self) -> Result<Linkage, Damage> {
        let interpreter = match self.segment(PT_INTERP) {
            Some(segment) => Some(text_at(self.content(segment)?, 0)?.to_owned()),
            None => None,
        };
        let needed = self.tags(DT_NEEDED).map(|name| self.text(name)).collect::<Result<_, _>>()?;
        // A file with both kinds has its DT_RPATH ignored.
        let run_path = match self.tag(DT_RUNPATH).or(self.tag(DT_RPATH)) {
            Some(offset) => {
                let text = self.text(offset)?;
                let entries = text.split(':').filter(|_| !text.is_empty()).map(str::to_owned);
                let inherited = self.tag(DT_RUNPATH).is_none();
                Some(RunPath { entries: entries.collect(), inherited })
            }
            None => None,
        };
        Ok(Linkage { interpreter, needed, run_path })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether the loader accepts it as a library.
    pub fn is_library(&self) -> bool {
        let is_pie = self.has_flag(DT_FLAGS_1, DF_1_PIE);
        self.header.e_type == ET_DYN && !is_pie && !self.dynamic.is_empty()
    }

    /// Older linkers do not mark a position-independent program, and some libraries can be run.
    pub fn is_program(&self) -> bool {
        !self.is_library() || (self.linkage.interpreter.is_some() && self.soname.is_none())
    }

    /// The linker's hash of its output, which edits leave alone.
    pub fn build_id(&self) -> Option<&[u8]> {
        const TYPE_AND_OWNER: &[u8] = b"\x03\0\0\0GNU\0";
        self.notes().find_map(|notes| {
            let found = memchr::memmem::find(notes, TYPE_AND_OWNER)?;
            let length = u32_at(notes, found.checked_sub(4)?).ok()?;
            slice(notes, found + TYPE_AND_OWNER.len(), index(length)).ok()
        })
    }

    /// The parts of the file that are loaded, which leaves out its debug information.
    pub fn loaded_ranges(&self) -> Vec<Range<u64>> {
        self.loads()
            .map(|load| load.p_offset..load.p_offset.saturating_add(load.p_filesz))
            .collect()
    }

    fn notes(&self) -> impl Iterator<Item = &[u8]> {
        let notes = self.segments.iter().filter(|segment| segment.p_type == PT_NOTE);
        notes.filter_map(|segment| self.content(segment).ok())
    }

    fn has_flag(&self, tag: u64, flag: u64) -> bool {
        self.tag(tag).is_some_and(|flags| flags & flag != 0)
    }

    fn segment(&self, kind: u32) -> Option<&ProgramHeader> {
        self.segments.iter().find(|segment| segment.p_type == kind)
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(|segment| segment.p_type == PT_LOAD)
    }

    fn content(&self, segment: &ProgramHeader) -> Result<&[u8], Damage> {
        slice(&self.bytes, index(segment.p_offset), index(segment.p_filesz))
    }

    fn tags(&self, tag: u64) -> impl Iterator<Item = u64> {
        self.dynamic.iter().filter(move |entry| entry.d_tag == tag).map(|entry| entry.d_val)
    }

    fn tag(&self, tag: u64) -> Option<u64> {
        self.tags(tag).last()
    }

    /// The file offset of the table that `tag` points to, and the bytes up to its segment's end.
    fn table(&self, tag: u64) -> Result<Option<(usize, &[u8])>, Damage> {
        let Some(address) = self.tag(tag) else { return Ok(None) };
        for segment in self.loads() {
            let within = address.checked_sub(segment.p_vaddr);
            if let Some(within) = within.filter(|within| *within < segment.p_filesz) {
                let bytes = &self.content(segment)?[index(within)..];
                return Ok(Some((index(segment.p_offset + within), bytes)));
            }
        }
        Err(TRUNCATED)
    }

    /// The file offset and the bytes of the dynamic string table.
    fn strings(&self) -> Result<(usize, &[u8]), Damage> {
        let (start, bytes) = self.table(DT_STRTAB)?.unwrap_or_default();
        Ok((start, slice(bytes, 0, index(self.tag(DT_STRSZ).unwrap_or_default()))?))
    }

    fn text(&self, offset: u64) -> Result<String, Damage> {
        text_at(self.strings()?.1, index(offset)).map(str::to_owned)
    }
}

fn parse_header(bytes: &[u8]) -> Result<Header, Unusable> {
    match slice(bytes, header::EI_CLASS, 2)? {
        [header::ELFCLASS64, header::ELFDATA2LSB] => {}
        [header::ELFCLASS64, header::ELFDATA2MSB] => return Err(Unusable::BigEndian),
        [header::ELFCLASS32, _] => return Err(Unusable::Foreign),
        _ => return Err(Damage("its word size or byte order is invalid").into()),
    }
    let header = goblin::elf::Elf::parse_header(bytes).map_err(|_| TRUNCATED)?;
    if header.e_machine != header::EM_X86_64 {
        Err(Unusable::Foreign)
    } else if !matches!(header.e_type, ET_EXEC | ET_DYN) {
        Err(Unusable::NoCode)
    } else if usize::from(header.e_phentsize) != SEGMENT_HEADER_SIZE {
        Err(Damage("its program headers have the wrong size").into())
    } else {
        Ok(header)
    }
}
