//! Resolves a staged tree on its own, with nothing to search and nothing to edit.

use std::collections::BTreeSet;

use super::bind::{Binder, Trusted};
use super::conflict::{check_releases, check_sonames, same_build};
use super::elf::LOADER;
use super::host::Series;
use super::process::{Process, Provider};
use super::relocate::check_relocatable;
use super::stage::Staged;
use super::walk::{edges, walk};
use super::{AbiVersions, Edge, Error, Layout, Proof, Rules, demands};

/// The loader's walk alone, without reading any symbol.
///
/// # Errors
/// If a library is not found, or cannot be loaded.
pub fn resolve(layout: &Layout, rules: &Rules) -> Result<BTreeSet<Edge>, Error> {
    let mut stage = Staged::new(layout, &rules.provided)?;
    let processes = load(&mut stage, rules)?;
    Ok(edges(&stage, &processes))
}

/// Shows that the tree loads wherever it is unpacked, on any host that the policy describes.
///
/// # Errors
/// At the first library, symbol or version that would be missing, or path that would not move.
pub fn prove(layout: &Layout, rules: &Rules) -> Result<Proof, Error> {
    let mut stage = Staged::new(layout, &rules.provided)?;
    stage.shipped().try_for_each(|(_, object)| check_relocatable(object))?;
    check_sonames(&stage, rules, same_build)?;
    let processes = load(&mut stage, rules)?;
    processes.iter().try_for_each(|process| check_releases(&stage, process))?;
    let floor = host_floor(&stage, &processes, &rules.host.ceiling)?;

    let edges = edges(&stage, &processes);
    let of_host = edges.iter().filter(|edge| edge.to.is_none()).map(|edge| edge.name.as_str());
    let has_interpreter = stage.shipped().any(|(_, object)| object.linkage.interpreter.is_some());
    let names = of_host.chain(has_interpreter.then_some(LOADER));
    let host_libraries = names.filter_map(|name| name.parse().ok()).collect();
    let Trusted { unchecked, bound_late } =
        Binder::check(&stage, &processes, rules, &host_libraries)?;
    let (processor, above_processor) = demands::processor(&stage, &processes, rules);
    let [refused, start_only] = demands::refused_plugins(&stage, &processes);
    let unfound = demands::unfound_libraries(&stage, &processes, rules);

    let roots = processes.iter().map(|process| stage.objects[process.root].path.clone()).collect();
    Ok(Proof {
        roots,
        edges,
        host_libraries,
        floor,
        unchecked,
        bound_late,
        refused,
        start_only,
        unfound,
        processor,
        above_processor,
    })
}

fn load(stage: &mut Staged, rules: &Rules) -> Result<Vec<Process>, Error> {
    walk(stage, rules, &mut |stage, request| Err(request.not_in_tree(stage)))
}

/// Only versions asked of the host count: a library that the tree carries answers for itself.
fn host_floor(
    stage: &Staged,
    processes: &[Process],
    ceiling: &AbiVersions,
) -> Result<AbiVersions, Error> {
    let mut floor = AbiVersions::default();
    let mut seen = BTreeSet::new();
    for process in processes {
        for (index, loaded) in process.loaded.iter().enumerate() {
            let Some(object) = loaded.object(stage) else { continue };
            let of_host: Vec<&str> = (loaded.needs())
                .filter(|(_, answer)| matches!(process.loaded[*answer].target, Provider::Host(_)))
                .map(|(name, _)| name)
                .collect();
            if !seen.insert((&object.path, of_host.clone())) {
                continue;
            }
            let needs = object.symbols()?.version_needs.into_values();
            let mut releases: Vec<_> = needs
                .filter(|need| !need.weak && of_host.contains(&need.library))
                .filter_map(|need| Some((Series::release(need.name)?, need)))
                .collect();
            // The newest first, so that an error names the ceiling that would do.
            releases.sort_by(|((_, first), _), ((_, second), _)| second.cmp(first));
            for ((series, release), need) in releases {
                if let Some(ceiling) = ceiling.of(series).filter(|ceiling| release > **ceiling) {
                    return Err(Error::AboveCeiling {
                        file: object.to_string(),
                        version: need.name.to_owned(),
                        library: need.library.to_owned(),
                        ceiling: ceiling.clone(),
                        key: series.key(),
                        chain: process.chain(index),
                    });
                }
                floor.raise(series, release);
            }
        }
    }
    Ok(floor)
}
