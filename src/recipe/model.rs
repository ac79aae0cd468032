//! What a recipe says once its options are chosen. The comments here are the JSON Schema's text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Device, DeviceSetup};
use super::options::RecipeOption;
use super::parts::Part;
use super::source::Source;
use super::values::{Destination, InputPath, Located, Name, OneOrMany, Variables, is_default};
use crate::closure::{Soname, Version};
use crate::store::RelativePath;

pub type Table<T> = BTreeMap<Located<Name>, T>;

/// A recipe for `bundle`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Definition {
    /// The version of the recipe format.
    pub schema: u32,
    pub name: Name,
    pub version: Name,
    pub description: Option<String>,
    /// The licence of what the recipe's own steps make.
    pub license: Option<String>,
    /// Who hands the artifact out, for its SBOM.
    pub supplier: Option<String>,
    /// The output to build when `--output` is not given. Needed when there are several.
    pub default_output: Option<Located<Name>>,
    /// Why this combination of options cannot be built.
    pub invalid: Option<Located<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub option: Table<RecipeOption>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "Table<super::source_keys::SourceKeys>")]
    pub source: Table<Source>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub step: Table<Step>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub output: Table<Output>,
    #[serde(default, skip_serializing)]
    pub check: Table<Check>,
    #[serde(default, skip_serializing)]
    pub device: BTreeMap<Device, DeviceSetup>,
    /// The outputs with no `files`, which are only there for others to extend.
    #[serde(skip)]
    pub bases: BTreeSet<Located<Name>>,
}

impl Definition {
    /// Each file that is read as text, and whether it is a patch.
    pub(super) fn text_files(&self) -> impl Iterator<Item = (Located<String>, bool)> {
        let scripts = self.step.values().map(|step| &step.script);
        let plain = scripts.chain(self.source.values().flat_map(Source::text_files));
        let patches = self.source.values().flat_map(Source::patch_files);
        plain.map(|file| (file.clone(), false)).chain(patches.map(|file| (file, true)))
    }
}

/// A bash script that turns input trees into one output tree, in the sandbox.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Step {
    /// What is at `/env`: "standard", or a conda source that holds bash and a sysroot.
    pub env: Located<Name>,
    /// Sources and steps, each at `/in/NAME`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: BTreeSet<Located<Name>>,
    pub script: Located<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: Variables,
    /// Runs the script once for each, with one job. Each is cached and scheduled alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Sets `MAKEFLAGS`, so that a make or ninja without `-j` takes the jobs that other steps free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jobserver: bool,
    /// Caps `$JOBS` by the memory that is available, as in "3GB".
    #[serde(skip_serializing)]
    #[schemars(with = "Option<String>")]
    pub memory_per_job: Option<ByteSize>,
    /// How long the step may print nothing, as in "20m".
    #[serde(default, skip_serializing, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub silence_limit: Option<Duration>,
    /// How long one source file may take to compile, as in "20m".
    #[serde(default, skip_serializing, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub compile_limit: Option<Duration>,
    /// How long the step may run, as in "12h".
    #[serde(default, skip_serializing, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// How much the step may print, as in "256MB".
    #[serde(skip_serializing)]
    #[schemars(with = "Option<String>")]
    pub log_limit: Option<ByteSize>,
}

impl Step {
    pub fn all_inputs(&self) -> impl Iterator<Item = &Located<Name>> {
        std::iter::once(&self.env).chain(&self.inputs)
    }
}

/// An artifact: files from inputs, and the libraries that they load.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Output {
    /// Why this output cannot be built with these options.
    pub invalid: Option<Located<String>>,
    /// The folder that the artifact owns, where its manifest and licences go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub home: RelativePath,
    /// Where collected libraries go; `lib` in `home` by default.
    pub libdir: Option<RelativePath>,
    /// Steps that must pass although no file is taken from them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: BTreeSet<Located<Name>>,
    /// The folders that libraries are collected from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub search: Vec<Located<InputPath>>,
    /// Folders that the artifact's own launcher puts on `LD_LIBRARY_PATH`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub library_path: Vec<RelativePath>,
    /// Each path in the artifact, and the `INPUT:PATH` that it comes from. An output without
    /// this key is only there for others to extend.
    #[serde(default)]
    pub files: BTreeMap<Located<Destination>, Located<OneOrMany<InputPath>>>,
    /// Files that are there at run time without being shipped, written as for `files`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provided: BTreeMap<Destination, Located<InputPath>>,
    /// For each caller, the libraries that it opens at run time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dlopen: BTreeMap<String, Vec<Soname>>,
    /// The plug-ins are opened with `RTLD_GLOBAL`, so they may use each other's symbols.
    #[serde(default, skip_serializing_if = "is_default")]
    pub global_plugins: bool,
    /// Ignore relocation and unresolved-symbol findings in files that match, and never rewrite them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept: Vec<Located<String>>,
    /// What may break in a move is an error too, and not only what is certain to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strict: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: Host,
    /// Facts for whoever installs the artifact, copied to its manifest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
}

impl Output {
    pub fn libdir(&self) -> RelativePath {
        self.libdir.clone().unwrap_or_else(|| self.home.join(&RelativePath::fixed("lib")))
    }

    /// Every source and step that the output names, with where it does.
    pub fn inputs(&self) -> Vec<Located<Name>> {
        let at = |span: &std::ops::Range<usize>, from: &InputPath| Located {
            value: from.input.clone(),
            span: span.clone(),
        };
        let files =
            self.files.values().flat_map(|list| list.0.iter().map(|from| at(&list.span, from)));
        let others =
            self.search.iter().chain(self.provided.values()).map(|from| at(&from.span, from));
        files.chain(others).chain(self.requires.iter().chain(&self.host.from).cloned()).collect()
    }
}

/// What the machine that runs the artifact must provide, beside glibc.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Host {
    /// The newest glibc that the artifact may need.
    pub glibc: Option<Version>,
    /// The newest `GLIBCXX` symbol version that the artifact may need.
    pub glibcxx: Option<Version>,
    /// The newest `CXXABI` symbol version that the artifact may need.
    pub cxxabi: Option<Version>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub libraries: BTreeSet<Soname>,
    /// A conda source with copies of the host's libraries, to prove and check against.
    pub from: Option<Located<Name>>,
}
