//! Runs `bundle` beside its peers. `cargo bench` runs every race, and `cargo bench -- WORD` those
//! whose name holds that word. Each result replaces its row in `docs/performance.md`.

mod chart;
mod field;
mod first_run;
mod races;

use std::io::Result;
use std::time::Duration;

use field::Field;
use races::RACES;

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let mut field = Field::prepare()?;

    for race in RACES.iter().filter(|race| is_chosen(race.work)) {
        record(race.work, &outcome(race.peer, race.goal, field.run(race)?))?;
    }
    if let Some(times) = field.critical_path()? {
        record("that runner's critical path", &outcome("the sum of its nodes", 6.0, times))?;
    }
    for family in
        first_run::FAMILIES.into_iter().filter(|family| is_chosen(&first_run::name(family)))
    {
        let times = first_run::measure(&field, family)?;
        record(&first_run::name(family), &outcome(first_run::PEER, first_run::GOAL, times))?;
    }
    for (name, size) in field.sizes()? {
        record(name, &size.display().si().to_string())?;
    }
    Ok(())
}

fn outcome(peer: &str, goal: f64, [ours, theirs]: [Duration; 2]) -> String {
    let speedup = theirs.div_duration_f64(ours);
    let verdict = if speedup < goal { ", missed" } else { "" };
    format!("{ours:.1?} | {peer} | {theirs:.1?} | {speedup:.2} | {goal:.2}{verdict}")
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
