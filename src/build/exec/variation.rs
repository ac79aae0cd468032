//! What a sandbox cannot fix, and a rebuild therefore varies.

use std::io;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const REVERSER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reverse_folders.so"));

#[derive(Clone, Copy, Default)]
pub struct Variation {
    /// The step sees one core fewer, if there are several.
    pub cores: bool,
    /// Its programs find each folder's entries in the opposite order.
    pub order: bool,
}

impl Variation {
    pub const ALL: Self = Self { cores: true, order: true };

    /// `etc` is the sandbox's `/etc`. The loader's own list leaves the step's variables as they are.
    pub fn prepare(self, etc: &Path) -> io::Result<()> {
        if self.order {
            fs_err::write(etc.join("reverse_folders.so"), REVERSER)?;
            fs_err::write(etc.join("ld.so.preload"), "/etc/reverse_folders.so\n")?;
        }
        Ok(())
    }

    /// Calls `work` with the number of jobs, on a thread whose cores its children inherit.
    pub fn run<T: Send>(
        self,
        jobs: usize,
        work: impl FnOnce(usize) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        if !self.cores {
            return work(jobs);
        }
        let confined = || {
            let mut cores = sched_getaffinity(None)?;
            if let Some(second) = (0..CpuSet::MAX_CPU).filter(|core| cores.is_set(*core)).nth(1) {
                cores.unset(second);
                sched_setaffinity(None, &cores)?;
            }
            work(jobs.min(cores.count() as usize))
        };
        let ended = std::thread::scope(|scope| scope.spawn(confined).join());
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

pub fn can_vary_cores() -> io::Result<bool> {
    Ok(sched_getaffinity(None)?.count() > 1)
}
