//! Solves conda match specs against conda-forge.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use rattler_conda_types::{Channel, GenericVirtualPackage, PackageName, RepoData, RepoDataRecord};
use rattler_solve::{SolverImpl, SolverTask, resolvo};

use super::{Error, PLATFORM};
use crate::fetch::{self, Compression, Fetcher, Pin, address};
use crate::recipe::{CondaSpec, Kind};

/// The machine that packages are chosen for: fixed, so that every machine solves alike.
const VIRTUAL_PACKAGES: [(&str, &str, &str); 4] = [
    ("__unix", "0", "0"),
    ("__linux", "4.18", "0"),
    ("__glibc", "2.28", "0"),
    ("__archspec", "1", "x86_64"),
];

/// Of one platform's index, packed or not. conda-forge's is some hundreds of MB, and grows.
const MAX_INDEX_BYTES: u64 = 2 << 30;

/// The channel's records, by package name.
pub struct Index(HashMap<String, Vec<RepoDataRecord>>);

impl Index {
    pub fn download(fetcher: &Fetcher<'_>) -> Result<Self, Error> {
        let base = address::conda_channel()?;
        let mut by_name: HashMap<String, Vec<RepoDataRecord>> = HashMap::new();
        for subdir in [PLATFORM, "noarch"] {
            let get = |name: &str| {
                let url = address::below(&base, &format!("{subdir}/{name}"));
                fetcher
                    .index("conda-forge's index", &url, MAX_INDEX_BYTES)
                    .map(|bytes| (bytes, url))
            };
            let (compression, (bytes, url)) = match get("repodata.json.zst") {
                // A mirror in S3 answers 403 for a file that it lacks.
                Err(fetch::Error::NotFound { .. } | fetch::Error::Refused { .. }) => {
                    (Compression::None, get("repodata.json")?)
                }
                compressed => (Compression::Zstd, compressed?),
            };
            let data: RepoData = (compression.decoder(&bytes[..]).and_then(read_index))
                .and_then(|json| Ok(serde_json::from_str(&json)?))
                .map_err(|error| fetch::Error::Network {
                    address: fetch::redact(&url),
                    cause: error.to_string(),
                })?;
            for record in data.into_repo_data_records(&Channel::from_url(base.clone())) {
                by_name
                    .entry(record.package_record.name.as_normalized().to_owned())
                    .or_default()
                    .push(record);
            }
        }
        Ok(Self(by_name))
    }

    /// Keeps the files in `preferred` wherever the specs still allow them.
    pub fn solve(&self, specs: &[String], preferred: &HashSet<&str>) -> Result<Vec<Pin>, Error> {
        let unsolvable = |cause: String| Error::Unsolvable { request: specs.join(", "), cause };
        let candidates = self.reachable(specs);
        let task = SolverTask {
            specs: specs
                .iter()
                .map(|spec| CondaSpec::match_spec(spec))
                .collect::<Result<_, _>>()
                .map_err(|error| unsolvable(error.to_string()))?,
            virtual_packages: VIRTUAL_PACKAGES.map(virtual_package).into(),
            locked_packages: candidates
                .iter()
                .copied()
                .filter(|record| preferred.contains(file_of(record).as_str()))
                .collect(),
            ..SolverTask::from_iter([candidates.clone()])
        };
        let solution =
            resolvo::Solver.solve(task).map_err(|error| unsolvable(error.to_string()))?;
        let pin = |record: &RepoDataRecord| {
            let package = &record.package_record;
            Some(Pin {
                kind: Kind::Conda,
                name: package.name.as_normalized().to_owned(),
                version: package.version.to_string(),
                file: file_of(record).parse().ok()?,
                url: None,
                license: package.license.clone(),
                size: package.size?,
                digest: <[u8; 32]>::from(package.sha256?).into(),
            })
        };
        let pins = solution.records.iter().map(|record| {
            pin(record).ok_or_else(|| {
                unsolvable(format!("the index gives no sha256 or size for {}", file_of(record)))
            })
        });
        pins.collect()
    }

    /// The highest version of a package, less those that are not final.
    pub fn newest(&self, name: &str) -> Option<String> {
        let versions = self.0.get(name)?.iter().map(|record| &record.package_record.version);
        versions.filter(|version| !version.is_dev()).max().map(ToString::to_string)
    }

    /// The solver need not see the packages that no chain of dependencies leads to.
    fn reachable(&self, specs: &[String]) -> Vec<&RepoDataRecord> {
        let mut pending: Vec<&str> = specs.iter().map(String::as_str).collect();
        let (mut seen_specs, mut seen_names) = (HashSet::new(), HashSet::new());
        let mut records = Vec::new();
        while let Some(spec) = pending.pop() {
            if !seen_specs.insert(spec) {
                continue;
            }
            if let Some((name, builds)) = self.0.get_key_value(&CondaSpec::package_of(spec))
                && seen_names.insert(name)
            {
                records.extend(builds);
                pending.extend(
                    builds
                        .iter()
                        .flat_map(|build| &build.package_record.depends)
                        .map(String::as_str),
                );
            }
        }
        records
    }
}

fn read_index(json: impl Read) -> io::Result<String> {
    let text = io::read_to_string(json.take(MAX_INDEX_BYTES + 1))?;
    if text.len() as u64 > MAX_INDEX_BYTES {
        let limit = MAX_INDEX_BYTES >> 30;
        return Err(io::Error::other(format!("the index is over the limit of {limit} GiB")));
    }
    Ok(text)
}

fn file_of(record: &RepoDataRecord) -> String {
    format!("{}/{}", record.package_record.subdir, record.identifier)
}

fn virtual_package((name, version, build): (&str, &str, &str)) -> GenericVirtualPackage {
    GenericVirtualPackage {
        name: PackageName::new_unchecked(name),
        version: version.parse().expect("the version is valid"),
        build_string: build.parse().expect("the build string is valid"),
    }
}
