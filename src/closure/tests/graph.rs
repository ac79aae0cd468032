//! Generates library graphs. gcc runs once: each file is a template with its dynamic entries
//! filled in, by code that shares nothing with the editor under test.

use goblin::elf::dynamic::{DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, DT_SONAME};
use goblin::elf::program_header::PT_DYNAMIC;

use super::Random;
use super::fixture::Fixture;

const FOLDERS: [&str; 4] = ["bin", "lib", "lib/deep", "opt"];
const NAMES: [&str; 6] = ["lib1.so", "lib2.so", "lib3.so", "lib4.so", "lib5.so", "lib6.so"];

/// Its entry point calls `dlopen` from within the library.
const LIBRARY: &str = "void *dlopen(const char *, int);
    int open_here(const char *name) { return dlopen(name, 2) != 0; }";

/// Takes pairs of a caller's path and a name for it to open, and prints what is then loaded.
const PROGRAM: &str = r#"#include <dlfcn.h>
    #include <link.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    int main(int count, char **arguments) {
        struct link_map *program = dlopen(0, RTLD_NOW);
        for (struct link_map *map = program; map; map = map->l_next) {
            char *path = realpath(map == program ? "/proc/self/exe" : map->l_name, 0);
            if (!path) continue;
            puts(path);
            for (char **pair = arguments + 1; *pair; pair += 2) {
                if (strcmp(path, pair[0])) continue;
                int (*open_here)(const char *) =
                    (void *)(map->l_addr + ((ElfW(Ehdr) *)map->l_addr)->e_entry);
                if (map == program ? !dlopen(pair[1], RTLD_NOW) : !open_here(pair[1]))
                    return fputs(dlerror(), stderr), 1;
            }
        }
    }"#;

/// A file whose long soname is a pool for strings, and whose dynamic table has spare slots.
struct Template {
    bytes: Vec<u8>,
    entries: Vec<(u64, u64)>,
    entries_start: usize,
    strings_start: usize,
    pool: usize,
}

impl Template {
    fn new(source: &str, flags: &str) -> Self {
        let fixture = Fixture::new();
        let room = format!("--spare-dynamic-tags=16,-soname,{}", "x".repeat(900));
        let flags = format!("-s -Wl,-z,noseparate-code,--build-id=none,{room} {flags}");
        fixture.program("template", source, &flags);
        let bytes = fixture.read("template");
        let elf = goblin::elf::Elf::parse(&bytes).unwrap();
        let dynamic = elf.dynamic.unwrap();
        let kept = dynamic.dyns.iter().filter(|entry| !matches!(entry.d_tag, DT_NULL | DT_SONAME));
        let table = elf.program_headers.iter().find(|segment| segment.p_type == PT_DYNAMIC);
        Self {
            entries: kept.map(|entry| (entry.d_tag, entry.d_val)).collect(),
            entries_start: table.unwrap().file_range().start,
            strings_start: dynamic.info.strtab,
            pool: dynamic.info.soname,
            bytes,
        }
    }

    fn fill(&self, strings: &[(u64, String)]) -> Vec<u8> {
        let (mut bytes, mut entries) = (self.bytes.clone(), self.entries.clone());
        let mut next = self.pool;
        for (tag, text) in strings {
            entries.push((*tag, next as u64));
            let text = format!("{text}\0");
            bytes[self.strings_start + next..][..text.len()].copy_from_slice(text.as_bytes());
            next += text.len();
        }
        let words = entries.into_iter().flat_map(<[u64; 2]>::from).chain([DT_NULL, 0]);
        let table: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        bytes[self.entries_start..][..table.len()].copy_from_slice(&table);
        bytes
    }
}

pub struct Generator {
    program: Template,
    library: Template,
    /// Allows what no edit can fix: different files under one name, and needed paths.
    unruly: bool,
}

impl Generator {
    pub fn new(unruly: bool) -> Self {
        let library = Template::new(LIBRARY, "-shared -nostdlib -Wl,-e,open_here");
        Self { program: Template::new(PROGRAM, "-fPIE -pie"), library, unruly }
    }

    /// A tree with the program `bin/app`.
    pub fn generate(&self, random: &mut Random) -> Fixture {
        let mut fixture = Fixture::new();
        for folder in FOLDERS {
            fs_err::create_dir_all(fixture.path(&format!("tree/{folder}"))).unwrap();
        }
        fixture.link("tree/shortcut", "lib/deep");
        let mut strings = self.linkage(random, "bin");
        strings.push((DT_NEEDED, random.pick(&NAMES).to_owned()));
        fixture.write("tree/bin/app", self.program.fill(&strings));

        let mut files: Vec<String> = Vec::new();
        for name in NAMES {
            let first = random.below(FOLDERS.len());
            for copy in 0..=random.below(FOLDERS.len()) {
                let folder = FOLDERS[(first + copy) % FOLDERS.len()];
                let path = format!("{folder}/{name}");
                if copy > 0 && (!self.unruly || random.one_in(4)) {
                    let back = if self.unruly { random.below(files.len()) } else { 0 };
                    let target = up(folder) + &files[files.len() - 1 - back];
                    fixture.link(&format!("tree/{path}"), &target);
                } else {
                    fixture.write(&format!("tree/{path}"), self.library(random, folder, name));
                    files.push(path);
                }
            }
        }
        for caller in files.iter().map(String::as_str).chain(["bin/app"]) {
            if random.one_in(4) {
                fixture.dlopen(caller, random.pick(&NAMES));
            }
        }
        if random.one_in(4) {
            fixture.rules.library_path.push(random.pick(&FOLDERS).parse().unwrap());
        }
        fixture
    }

    fn library(&self, random: &mut Random, folder: &str, name: &str) -> Vec<u8> {
        let mut strings = self.linkage(random, folder);
        let soname = if self.unruly && random.one_in(5) { random.pick(&NAMES) } else { name };
        strings.extend((!random.one_in(4)).then(|| (DT_SONAME, soname.to_owned())));
        let mut bytes = self.library.fill(&strings);
        if self.unruly && random.one_in(8) {
            // Another class, or another machine.
            let (field, value) = random.pick(&[(4, 1), (18, 243)]);
            bytes[field] = value;
        }
        bytes
    }

    /// Needed names and run paths for a file in `folder`.
    fn linkage(&self, random: &mut Random, folder: &str) -> Vec<(u64, String)> {
        let mut strings = Vec::new();
        for _ in 0..random.below(3) {
            let by_path = self.unruly && random.one_in(12);
            let way = if by_path { place(random, folder) + "/" } else { String::new() };
            strings.push((DT_NEEDED, way + random.pick(&NAMES)));
        }
        let kinds: [&[u64]; 6] =
            [&[], &[DT_RPATH], &[DT_RPATH], &[DT_RPATH], &[DT_RUNPATH], &[DT_RPATH, DT_RUNPATH]];
        for &tag in random.pick(&kinds) {
            let places: Vec<_> = (0..2 + random.below(3)).map(|_| place(random, folder)).collect();
            strings.push((tag, places.join(":")));
        }
        strings
    }
}

/// Some folder, which may not exist, as a file in `folder` would name it.
fn place(random: &mut Random, folder: &str) -> String {
    let origin = random.pick(&["$ORIGIN", "${ORIGIN}"]);
    match random.below(8) {
        0 => origin.to_owned(),
        1 => format!("{origin}/{}", random.pick(&["..", "deep/", "absent/../../lib"])),
        2 => format!("{origin}/{}{}", up(folder), random.pick(&["shortcut", "shortcut/.."])),
        _ => format!("{origin}/{}{}", up(folder), random.pick(&FOLDERS)),
    }
}

fn up(folder: &str) -> String {
    "../".repeat(folder.split('/').count())
}
