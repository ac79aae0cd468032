//! A request that running work stop, because other work of the same command has failed.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub struct Halt(AtomicBool);

impl Halt {
    pub fn set(&self, halted: bool) {
        self.0.store(halted, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Long work calls this now and then.
    pub fn check(&self) -> io::Result<()> {
        if self.is_set() { Err(io::Error::other("stopped by another failure")) } else { Ok(()) }
    }
}
