//! Says a number of seconds as people would.

use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seconds = std::env::args().nth(1).ok_or("give a number of seconds")?;
    println!("{}", humantime::format_duration(Duration::from_secs(seconds.parse()?)));
    Ok(())
}
