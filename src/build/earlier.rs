//! Artifacts that a release of an earlier epoch left in the store or in a cache. Each keeps its
//! own key, so it never passes for this epoch's.

use super::{Builder, Built, Error, Target};
use crate::store::EPOCH;
use crate::{cache, fetch, progress};

impl Builder<'_> {
    /// The artifact from the store, else from a cache, else built if that is allowed.
    pub fn obtain(&self, target: &Target<'_>, may_build: bool) -> Result<Built, Error> {
        self.or_earlier(target, self.obtain_exactly(target, may_build))
    }

    /// If it could not be built here, the same recipe's artifact of an earlier epoch does, with a notice.
    pub(super) fn or_earlier(
        &self,
        target: &Target<'_>,
        outcome: Result<Built, Error>,
    ) -> Result<Built, Error> {
        let refusal = match outcome {
            Err(error) if rules_out_building(&error) => error,
            outcome => return outcome,
        };
        for epoch in (1..EPOCH).rev() {
            match self.obtain_exactly(&target.in_epoch(epoch)?, false) {
                Err(error) if rules_out_building(&error) => {}
                Err(error) => return Err(error),
                Ok(built) => {
                    progress::say(
                        "Using",
                        format_args!(
                            "the artifact that an earlier release built (epoch {epoch}, key {}), \
                             since this release's is not to be had: {refusal}",
                            built.key
                        ),
                    );
                    return Ok(built);
                }
            }
        }
        Err(refusal)
    }
}

/// A fault of the recipe is not among these: an old artifact must not hide it.
fn rules_out_building(error: &Error) -> bool {
    matches!(
        error,
        Error::Cache(cache::Error::Missed { .. })
            | Error::Fetch(fetch::Error::Offline { .. })
            | Error::Sandbox { .. }
    )
}
