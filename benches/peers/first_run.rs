//! The processor time of a model's first run on a simulated GPU, after `bundle warm` and without it.

use std::io::{Error, Result};
use std::time::Duration;

use crate::field::Field;

pub const FAMILIES: [&str; 2] = ["bmg", "dg2"];
pub const PEER: &str = "an empty kernel cache";
pub const GOAL: f64 = 8.0;

pub fn name(family: &str) -> String {
    format!("first run of a Q4_K_M model on simulated `{family}`, processor time")
}

pub fn measure(field: &Field, family: &str) -> Result<[Duration; 2]> {
    let script = format!("prepare_first_run >&2; first_run {family}");
    let output = field.shell(&field.empty_folder()?, &script)?;
    let (warmed, empty) = output.trim().split_once('\n').unwrap_or_default();
    let time = |text: &str| text.parse().map(Duration::from_micros).map_err(Error::other);
    Ok([time(warmed)?, time(empty)?])
}
