//! Hands one run of a step to the executor, and keeps what it leaves if it fails.

use std::time::Duration;

use super::Scheduler;
use super::perform::Given;
use crate::build::exec::{Action, DEFAULT_LOG_LIMIT, Executed, Failure, Job, Limits, Request};
use crate::build::pool::Needs;
use crate::build::records::{Variant, folder_of, record_path};
use crate::build::{Error, Origin};
use crate::recipe::Run;
use crate::store::{Area, TreeWriter, remove_all};

const DEFAULT_LIMIT: Duration = Duration::from_mins(20);
/// Enough for a whole compiler on a small machine.
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(12);

pub fn run(
    &Scheduler { fetcher, executor, lasting, .. }: &Scheduler<'_>,
    run: &Run<'_>,
    given: &Given,
) -> Result<(TreeWriter, Origin), Error> {
    let store = fetcher.store;
    let limits = Limits {
        silence: run.step.silence_limit.or(Some(DEFAULT_LIMIT)),
        compile: run.step.compile_limit.or(Some(DEFAULT_LIMIT)),
        total: run.step.timeout.unwrap_or(DEFAULT_TIMEOUT),
        log: run.step.log_limit.map_or(DEFAULT_LOG_LIMIT, |limit| limit.as_u64()),
    };
    let action = Action::on_trees(store, run, given.trees.clone())?;
    let record = |area| {
        let recipe = &run.recipe.definition.name;
        let path = record_path(lasting.unwrap_or(store), area, recipe, &folder_of(run), given.key);
        path.map(|path| if lasting.is_some() { path.with_extension("rebuild") } else { path })
    };
    let (log, kept) = (record(Area::Logs)?, record(Area::Failures)?);
    remove_all(&kept)?;
    let request = Request {
        job: Job { action, limits, needs: Needs::of(run) },
        name: &run.name,
        env_name: &run.step.env,
        store,
        bubblewrap: given.bubblewrap,
        may_reuse: given.may_reuse,
        log: &log,
        allowance: &given.allowance,
        estimate: given.estimate,
        halt: &fetcher.http.halt,
    };
    let (Failure { ending, tail }, work) = match executor.execute(&request)? {
        Executed::Made(writer, origin) => return Ok((writer, origin)),
        Executed::Failed(failure, work) => (failure, work),
    };
    let mut sandbox = "a build without --remote keeps the sandbox for `bundle shell`";
    if let Some(work) = work {
        if let Some(lasting) = lasting {
            request.job.action.trees().try_for_each(|tree| lasting.share(&store.folder(tree)?))?;
        }
        Variant::record(run.recipe, work.path())?;
        fs_err::rename(work.path(), kept)?;
        sandbox = "`bundle shell` opens the sandbox as the step left it";
    }
    Err(Error::Step { step: run.name.clone(), ending, tail, log, sandbox })
}
