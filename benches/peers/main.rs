//! Runs `bundle` beside its peers. `cargo bench` runs every race, and `cargo bench -- WORD` those
//! whose name holds that word. Each result replaces its row in `docs/performance.md`. With
//! `--ours`, no peer runs and nothing is written.

mod chart;
mod field;
mod first_run;
mod races;
mod server;

use std::io::Result;
use std::time::Duration;

use field::{Field, Measured};
use races::RACES;

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

fn main() -> Result<()> {
    let (flags, words): (Vec<String>, _) =
        std::env::args().skip(1).partition(|it| it.starts_with("--"));
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let with_peers = !flags.iter().any(|flag| flag == "--ours");
    let mut field = Field::prepare()?;

    for race in RACES.iter().filter(|race| is_chosen(race.work)) {
        let Measured { times, downloaded } = field.run(race, with_peers)?;
        let shown = downloaded.display().si().to_string();
        if !with_peers {
            println!("{}: {:.1?}, {shown} downloaded", race.work, times[0]);
            continue;
        }
        record_times(race.work, race.peer, race.goal, times)?;
        if let Some(most) = race.most_download {
            record(&format!("{}, downloaded", race.work), &shown)?;
            println!("  goal: at most {}{}", most.display().si(), verdict(downloaded <= most));
        }
    }
    if let Some(times) = field.critical_path()?.filter(|_| with_peers) {
        record_times("that runner's critical path", "the sum of its nodes", 6.0, times)?;
    }
    for family in first_run::FAMILIES
        .into_iter()
        .filter(|family| with_peers && is_chosen(&first_run::name(family)))
    {
        let times = first_run::measure(&field, family)?;
        record_times(&first_run::name(family), first_run::PEER, first_run::GOAL, times)?;
    }
    if with_peers && words.is_empty() {
        for (name, size) in field.sizes()? {
            record(name, &size.display().si().to_string())?;
        }
    }
    Ok(())
}

fn record_times(work: &str, peer: &str, goal: f64, [ours, theirs]: [Duration; 2]) -> Result<()> {
    let speedup = theirs.div_duration_f64(ours);
    record(work, &format!("{ours:.1?} | {peer} | {theirs:.1?} | {speedup:.2}"))?;
    println!("  goal: {goal:.2}{}", verdict(speedup >= goal));
    Ok(())
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "" } else { ", missed" }
}

/// Writes a row at once, so that a later failure loses no result.
fn record(name: &str, cells: &str) -> Result<()> {
    let start = format!("| {name} |");
    let row = format!("{start} {cells} |");
    println!("{row}");
    let page = fs_err::read_to_string(PAGE)?;
    let lines: Vec<&str> =
        page.lines().map(|line| if line.starts_with(&start) { &row } else { line }).collect();
    fs_err::write(CHART, chart::draw(&lines))?;
    fs_err::write(PAGE, lines.join("\n") + "\n")
}
