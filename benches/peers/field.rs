//! The folder, downloads and server that both sides of a race are given, and the clock.

use std::collections::BTreeMap;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use crate::races::{COLD_NEWEST, Race, Side};
use crate::server::Server;

const BUNDLE: &str = env!("CARGO_BIN_EXE_bundle");
const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const PRELUDE: &str = r#"shopt -s nullglob; for file in "$SCRIPTS"/*.sh; do source "$file"; done"#;

#[derive(Deserialize)]
struct Lockfile {
    input: Vec<Input>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Input {
    kind: String,
    request: Vec<String>,
    used_by: Vec<String>,
    pins: Vec<Pin>,
}

#[derive(Deserialize)]
struct Pin {
    file: String,
    digest: String,
}

pub struct Field {
    work: tempfile::TempDir,
    server: Server,
    variables: BTreeMap<&'static str, PathBuf>,
    /// The sides that take too long to run twice.
    measured: BTreeMap<Side, Duration>,
}

pub struct Measured {
    /// Our median, and theirs.
    pub times: [Duration; 2],
    /// By our side, in a round.
    pub downloaded: ByteSize,
}

impl Field {
    pub fn prepare() -> Result<Self> {
        let in_cache = || dirs::cache_dir().unwrap_or_default().join("bundle");
        let store = std::env::var_os("BUNDLE_STORE").map_or_else(in_cache, PathBuf::from);
        fs_err::create_dir_all(&store)?;
        // Beside the store, so that downloads can be linked.
        let work = tempfile::tempdir_in(store.with_file_name(""))?;
        let peers = Path::new(CHECKOUT).join("benches/peers");
        let server = Server::start(work.path().join("served"))?;
        let variables = [
            ("CHECKOUT", CHECKOUT.into()),
            ("BUNDLE", BUNDLE.into()),
            ("BUNDLE_STORE", store.clone()),
            ("WORK", work.path().to_owned()),
            ("RESULTS", results()),
            ("FARM_TOOLS", Path::new(CHECKOUT).join("tests/tools/farm")),
            ("SCRIPTS", peers.join("scripts")),
            ("TOOLS", peers.join("tools")),
            ("DNNL_PACKAGE", Path::new(CHECKOUT).join("recipes/base/sycl/cmake")),
            ("SERVER", server.address.clone().into()),
        ];
        let field = Self { variables: variables.into(), work, server, measured: BTreeMap::new() };
        let folder = field.work.path().to_owned();
        field.shell(&folder, r#"require_peers; mkdir -p "$RESULTS"; fetch_inputs"#)?;
        link_downloads(&store, &folder)?;
        Ok(field)
    }

    /// The sides take turns, so that a change in the machine's speed falls on both.
    pub fn run(&mut self, race: &Race, with_peer: bool) -> Result<Measured> {
        let folder = self.empty_folder()?;
        self.shell(&folder, race.prepare)?;
        let (mut times, mut downloaded) = ([Vec::new(), Vec::new()], 0);
        let theirs = if with_peer { race.theirs } else { &[] };
        for _ in 0..race.rounds {
            for (sides, times) in [theirs, &[race.ours]].into_iter().zip(times.iter_mut().rev()) {
                let mut total = Duration::ZERO;
                for &side in sides {
                    let runs_once = race.rounds == 1 || side == COLD_NEWEST;
                    let earlier = self.measured.get(&side).copied().filter(|_| runs_once);
                    let time = earlier.map_or_else(|| self.time(&folder, side), Ok)?;
                    self.measured.insert(side, time);
                    total += time;
                }
                times.push(total);
            }
            downloaded = self.server.take_count();
        }
        self.shell(&folder, race.check)?;
        let times = times.map(|mut times| *times.select_nth_unstable(race.rounds / 2).1);
        Ok(Measured { times, downloaded: ByteSize(downloaded) })
    }

    /// The runner's sizes, and the peak memory if a race has noted it.
    pub fn sizes(&self) -> Result<Vec<(&'static str, ByteSize)>> {
        let measure = r#"tar -xf "$(old_runner)"; du -sb lib | cut -f1; stat -c %s "$(old_runner)"
            for place in local remote; do peak_memory $place; done"#;
        let names = [
            "runner, unpacked",
            "runner, packed",
            "peak memory, local builds",
            "peak memory, remote builds",
        ];
        let output = self.shell(&self.empty_folder()?, measure)?;
        let sizes = names.into_iter().zip(output.lines()).filter(|(_, bytes)| *bytes != "0");
        sizes.map(|(name, bytes)| Ok((name, bytes.parse().map_err(Error::other)?))).collect()
    }

    /// The critical path of the cold build for the newest Ollama, and the sum of its nodes.
    pub fn critical_path(&self) -> Result<Option<[Duration; 2]>> {
        if !self.measured.contains_key(&COLD_NEWEST) {
            return Ok(None);
        }
        let trace: serde_json::Value =
            serde_json::from_slice(&fs_err::read(results().join("ollama-0.40.18.json"))?)?;
        let seconds = |field: &str| trace["otherData"]["critical_path"][field].as_f64();
        let times = seconds("seconds").zip(seconds("total_seconds"));
        let times = times.ok_or_else(|| Error::other("the trace has no critical path"))?;
        Ok(Some(<[f64; 2]>::from(times).map(Duration::from_secs_f64)))
    }

    pub fn empty_folder(&self) -> Result<PathBuf> {
        self.shell(self.work.path(), "remove race; mkdir race")?;
        Ok(self.work.path().join("race"))
    }

    /// The shell keeps the time, so that its own start does not count.
    fn time(&self, folder: &Path, [before, timed]: Side) -> Result<Duration> {
        self.shell(folder, &format!("{before}\nsync"))?;
        self.server.take_count();
        let now = "${EPOCHREALTIME/[.,]/}";
        let script = format!("started={now}\n{{ {timed}; }} >&2\necho $(({now} - started))");
        Ok(Duration::from_micros(
            self.shell(folder, &script)?.trim().parse().map_err(Error::other)?,
        ))
    }

    pub fn shell(&self, folder: &Path, script: &str) -> Result<String> {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("{PRELUDE}\n{script}")]);
        let output =
            bash.envs(&self.variables).current_dir(folder).stdin(Stdio::null()).output()?;
        if !output.status.success() {
            eprintln!("{}", String::from_utf8_lossy(&output.stderr));
            return Err(Error::other(format!("failed: {script}")));
        }
        String::from_utf8(output.stdout).map_err(Error::other)
    }
}

impl Drop for Field {
    fn drop(&mut self) {
        let _ = self.shell(self.work.path(), "remove race newest whole publisher");
    }
}

/// Where traces and logs are left, to look into afterwards.
fn results() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers")
}

/// Gives the peers the same pinned files, under their own names.
fn link_downloads(store: &Path, work: &Path) -> Result<()> {
    let text = fs_err::read_to_string(Path::new(CHECKOUT).join("lockfile.toml"))?;
    for input in toml::from_str::<Lockfile>(&text).map_err(Error::other)?.input {
        let is_for =
            |recipe: &str| input.used_by.iter().any(|user| Path::new(user).ends_with(recipe));
        let folder = match input.kind.as_str() {
            "conda" if is_for("hello") => "hello",
            "conda" if input.request.iter().any(|spec| spec.starts_with("dpcpp")) => "oneapi",
            "wheel" if is_for("ollama-sycl") => "wheels",
            "crate" if is_for("ollama-sycl") => "crate",
            "sdist" if is_for("llama-cpp-sycl") => "sdist",
            _ => continue,
        };
        for Pin { file, digest } in &input.pins {
            let link = work.join(folder).join(file);
            if !link.exists() {
                fs_err::create_dir_all(link.with_file_name(""))?;
                let name = digest.trim_start_matches("sha256:");
                fs_err::hard_link(store.join("v1/downloads").join(name), link)?;
            }
        }
    }
    Ok(())
}
