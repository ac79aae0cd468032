//! The jobs and the memory that running nodes share.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::fetch::PARALLEL_DOWNLOADS;
use crate::recipe::Run;

/// Each may hold a zstd window of up to 128 MiB.
const PARALLEL_UNPACKS: usize = 3;
/// Each waits on a thread of its own. The server decides how many of them run.
const REMOTE_STEPS: usize = 128;

/// What a node waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Network,
    Remote,
    /// Moving files about, which takes one job for a few seconds.
    Files,
    Compute,
}

/// What a node of [`Lane::Compute`] can use.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Needs {
    pub is_single: bool,
    /// It can take more jobs while it runs.
    pub grows: bool,
    pub memory_per_job: u64,
}

impl Needs {
    pub fn of(run: &Run<'_>) -> Self {
        Self {
            is_single: run.part.is_some(),
            grows: run.step.jobserver && run.part.is_none(),
            memory_per_job: run.step.memory_per_job.map_or(0, |each| each.as_u64()),
        }
    }
}

/// The jobs that a running node has been given, which only ever rise.
#[derive(Clone, Default)]
pub struct Allowance(Arc<AtomicUsize>);

impl Allowance {
    pub fn jobs(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Grant {
    lane: Lane,
    needs: Needs,
    pub allowance: Allowance,
}

#[derive(Default)]
pub struct Pool {
    jobs: usize,
    /// What was free when the first step asked.
    memory: OnceCell<u64>,
    transfers: usize,
    is_offline: bool,
    remote_steps: usize,
    file_tasks: usize,
    busy_jobs: usize,
    reserved_memory: u64,
}

impl Pool {
    pub fn new(jobs: usize) -> Self {
        Self { jobs, ..Self::default() }
    }

    /// With no network, files come one at a time, so that an error always names the same one.
    pub fn offline(self, is_offline: bool) -> Self {
        Self { is_offline, ..self }
    }

    /// `rivals` counts the nodes that will want jobs before this one ends, itself included.
    pub fn take(
        &mut self,
        lane: Lane,
        needs: Needs,
        rivals: impl FnOnce() -> usize,
    ) -> Option<Grant> {
        let grant = Grant { lane, needs, allowance: Allowance::default() };
        let most_transfers = if self.is_offline { 1 } else { PARALLEL_DOWNLOADS };
        match lane {
            Lane::Network if self.transfers < most_transfers => self.transfers += 1,
            Lane::Remote if self.remote_steps < REMOTE_STEPS => self.remote_steps += 1,
            Lane::Files if self.file_tasks < PARALLEL_UNPACKS && self.idle_jobs() > 0 => {
                self.file_tasks += 1;
            }
            Lane::Compute if self.idle_jobs() > 0 => {
                // The share lasts as long as the step, so it counts the jobs that unpacking will return.
                let free = self.jobs - self.busy_jobs;
                let share = if needs.is_single { 1 } else { free.div_ceil(rivals().max(1)) };
                // A step that is too large for the machine still gets its try, alone.
                let least = usize::from(self.reserved_memory == 0);
                let jobs = share.min(self.fitting(needs)).max(least);
                self.add(&grant, jobs);
                return (jobs > 0).then_some(grant);
            }
            _ => return None,
        }
        Some(grant)
    }

    /// What a step gets when nothing else runs.
    pub fn alone(mut self, needs: Needs) -> Allowance {
        self.take(Lane::Compute, needs, || 1).expect("the pool is untouched").allowance
    }

    /// Hands a running step the jobs that nothing else is waiting for.
    pub fn top_up(&mut self, grant: &Grant) {
        if grant.lane == Lane::Compute && grant.needs.grows {
            self.add(grant, self.idle_jobs().min(self.fitting(grant.needs)));
        }
    }

    pub fn give_back(&mut self, grant: &Grant) {
        match grant.lane {
            Lane::Network => self.transfers -= 1,
            Lane::Remote => self.remote_steps -= 1,
            Lane::Files => self.file_tasks -= 1,
            Lane::Compute => {
                let jobs = grant.allowance.jobs();
                self.busy_jobs -= jobs;
                self.reserved_memory -= grant.needs.memory_per_job * jobs as u64;
            }
        }
    }

    fn add(&mut self, grant: &Grant, jobs: usize) {
        grant.allowance.0.fetch_add(jobs, Ordering::Relaxed);
        self.busy_jobs += jobs;
        self.reserved_memory += grant.needs.memory_per_job * jobs as u64;
    }

    fn idle_jobs(&self) -> usize {
        self.jobs.saturating_sub(self.busy_jobs + self.file_tasks)
    }

    /// How many more jobs of that size the memory can feed.
    fn fitting(&self, needs: Needs) -> usize {
        if needs.memory_per_job == 0 {
            return usize::MAX;
        }
        let free = self.memory.get_or_init(free_memory).saturating_sub(self.reserved_memory);
        usize::try_from(free / needs.memory_per_job).unwrap_or(usize::MAX)
    }
}

fn free_memory() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    system.refresh_memory();
    let container = system.cgroup_limits();
    let container =
        container.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(jobs: usize, memory: u64) -> Pool {
        Pool { memory: memory.into(), ..Pool::new(jobs) }
    }

    fn start(pool: &mut Pool, memory_per_job: u64, rivals: usize) -> Option<Grant> {
        pool.take(Lane::Compute, Needs { memory_per_job, grows: true, is_single: false }, || rivals)
    }

    fn jobs(grant: Option<Grant>) -> usize {
        grant.map_or(0, |grant| grant.allowance.jobs())
    }

    #[test]
    fn rivals_divide_the_jobs_and_none_is_given_twice() {
        let mut pool = pool(8, 0);
        assert_eq!([3, 2, 1, 1].map(|rivals| jobs(start(&mut pool, 0, rivals))), [3, 3, 2, 0]);
        assert!(pool.take(Lane::Files, Needs::default(), || 1).is_none());
    }

    #[test]
    fn memory_is_reserved_until_its_step_ends() {
        let mut pool = pool(8, 10);
        let first = start(&mut pool, 4, 1).unwrap();
        assert_eq!((first.allowance.jobs(), jobs(start(&mut pool, 4, 1))), (2, 0));
        pool.give_back(&first);
        assert_eq!(jobs(start(&mut pool, 99, 1)), 1);
    }

    #[test]
    fn a_step_grows_into_the_jobs_and_memory_that_another_returns() {
        let mut pool = pool(8, 6);
        let (long, short) = (start(&mut pool, 1, 2).unwrap(), start(&mut pool, 0, 1).unwrap());
        pool.top_up(&long);
        assert_eq!(long.allowance.jobs(), 4);
        pool.give_back(&short);
        pool.top_up(&long);
        assert_eq!(long.allowance.jobs(), 6);
    }

    #[test]
    fn unpacking_does_not_shrink_a_steps_share() {
        let mut pool = pool(2, 0);
        pool.take(Lane::Files, Needs::default(), || 1).unwrap();
        assert_eq!(jobs(start(&mut pool, 0, 1)), 2);
    }
}
