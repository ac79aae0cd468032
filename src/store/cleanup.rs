//! Work that must be done at the end, even if Ctrl-C or SIGTERM brings the end.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::threads::locked;

struct Pending {
    /// How many there have been. The first starts the watch for signals.
    count: u64,
    work: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending { count: 0, work: BTreeMap::new() });

fn pending() -> MutexGuard<'static, Pending> {
    locked(&PENDING)
}

/// Does its work once: when it is dropped, or when the process is interrupted.
#[derive(Debug)]
pub struct Cleanup(u64);

impl Cleanup {
    pub fn new(work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let mut pending = pending();
        if pending.count == 0 {
            let signals = Signals::new([SIGINT, SIGTERM])?;
            std::thread::Builder::new().spawn(|| watch(signals))?;
        }
        pending.count += 1;
        let number = pending.count;
        pending.work.insert(number, Box::new(work));
        Ok(Self(number))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let mut pending = pending();
        if let Some(work) = pending.work.remove(&self.0) {
            work();
        }
    }
}

fn watch(mut signals: Signals) {
    for signal in &mut signals {
        // Held to the end, so that the main thread cannot exit with the work half done.
        let mut pending = pending();
        std::mem::take(&mut pending.work).into_values().rev().for_each(|work| work());
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
