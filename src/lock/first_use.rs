//! Pins that no lockfile holds. Each is made in the store when it is first used, so that a tag
//! that moves later changes nothing. A branch is meant to move, and is followed.

use std::collections::BTreeSet;

use super::{Error, Locked, Lockfile, Resolver, users_of};
use crate::fetch::{self, Fetcher, Pin, PinnedSource};
use crate::progress;
use crate::recipe::{Kind, Name, Place, Recipe, Request, Terms};
use crate::store::{Area, Digest, Store};

/// A record's `used-by` has `RECIPE#SOURCE` for each user, and for a repository one of these.
const BRANCH: &str = "(branch)";
const FIXED: &str = "(tag or commit)";

impl Lockfile {
    /// What the sources among `names` ask for that must be pinned on first use.
    pub fn first_uses(&self, recipe: &Recipe, names: &BTreeSet<Name>) -> BTreeSet<Request> {
        let sources = recipe.definition.source.iter().filter_map(|(name, source)| {
            let request = source.request()?;
            // The recipe that an artifact carries has all its pins beside it.
            let is_open = source.is_pinned_on_first_use() && !self.inputs.contains_key(&request);
            (recipe.replaced.contains(name) || is_open && names.contains(name)).then_some(request)
        });
        let nested = (recipe.nested_among(names))
            .flat_map(|(_, nested)| self.first_uses(&nested.recipe, &nested.needed()));
        sources.chain(nested).collect()
    }

    pub fn pin_first_uses(
        &mut self,
        recipe: &Recipe,
        requests: BTreeSet<Request>,
        fetcher: &Fetcher<'_>,
    ) -> Result<(), Error> {
        for request in requests {
            let users = users_of([recipe], &request);
            let exact = self.for_python(&request, &users);
            let _lock = fetcher.store.lock(key_of(&exact))?;
            let kept = read(fetcher.store, key_of(&exact), &exact)?;
            let mut locked = kept.clone().unwrap_or_default();
            if kept.is_none() {
                // After `cargo update`, most crates are those that the lockfile has.
                let pins = self.inputs.values().flat_map(|locked| &locked.pins);
                let crates: Vec<Pin> =
                    pins.filter(|pin| pin.kind == Kind::Crate).cloned().collect();
                locked.pins = Resolver::new(fetcher).resolve(&exact, &crates)?;
            }
            follow_branch(&exact, &mut locked, fetcher)?;
            let place = recipe.outermost().real();
            locked.used_by.extend(users.iter().map(|user| format!("{place}#{}", user.name)));
            if kept.as_ref() != Some(&locked) {
                let written = write(fetcher.store, key_of(&exact), &exact, &locked);
                // A read-only store does without the labels.
                if kept.is_none_or(|kept| kept.pins != locked.pins) {
                    written?;
                }
            }
            if request.terms.kind() == Kind::Git {
                add_submodules(&request, &mut locked.pins, &users, fetcher)?;
            }
            self.inputs.insert(request, locked);
        }
        Ok(())
    }
}

fn key_of(request: &Request) -> Digest {
    Digest::of_value("replacement 1", request)
}

fn read(store: &Store, key: Digest, request: &Request) -> Result<Option<Locked>, Error> {
    Ok(Lockfile::read_or_empty(&store.path(Area::Pins, key))?.inputs.remove(request))
}

fn write(store: &Store, key: Digest, request: &Request, locked: &Locked) -> Result<(), Error> {
    let record = Lockfile { inputs: [(request.clone(), locked.clone())].into() };
    Ok(store.write_record(&store.path(Area::Pins, key), record.render().as_bytes())?)
}

fn follow_branch(
    request: &Request,
    locked: &mut Locked,
    fetcher: &Fetcher<'_>,
) -> Result<(), Error> {
    let (Terms::Git(url), Some(rev), [kept]) = (&request.terms, &request.at, &locked.pins[..])
    else {
        return Ok(());
    };
    if locked.used_by.contains(FIXED) {
        return Ok(());
    }
    match fetcher.branch_tip(&url.0, rev) {
        Ok(None) => drop(locked.used_by.insert(FIXED.to_owned())),
        Ok(Some(tip)) => {
            if tip != kept.version {
                progress::say("Following", format_args!("`{rev}` of {url}, to {tip}"));
                locked.pins = Resolver::new(fetcher).resolve(request, &[])?;
            }
            locked.used_by.insert(BRANCH.to_owned());
        }
        Err(error)
            if locked.used_by.contains(BRANCH)
                && !matches!(error, fetch::Error::Offline { .. }) =>
        {
            let (rev, commit) = (rev.clone(), kept.version.clone());
            return Err(Error::BranchUnknown { rev, commit, cause: error.to_string() });
        }
        Err(_) => progress::warn(format_args!(
            "`{rev}` of {url} is taken to be {}, as when it was last fetched",
            kept.version
        )),
    }
    Ok(())
}

/// They have a record of their own, since they also depend on what the sources leave out.
fn add_submodules(
    request: &Request,
    pins: &mut Vec<Pin>,
    users: &[PinnedSource<'_>],
    fetcher: &Fetcher<'_>,
) -> Result<(), Error> {
    let cuts: Vec<_> = users.iter().map(|it| (&it.source.subdir, &it.source.exclude)).collect();
    let key = Digest::of_value("submodules 1", &(request, &pins, cuts));
    if let Some(kept) = read(fetcher.store, key, request)? {
        *pins = kept.pins;
        return Ok(());
    }
    fetcher.pin_submodules(pins, users)?;
    write(fetcher.store, key, request, &Locked { used_by: BTreeSet::new(), pins: pins.clone() })
}

/// The store's records that `update` refreshes.
pub struct FirstUses {
    kept: Lockfile,
    /// Those that a recipe asks for itself. The rest came from a command line, perhaps long ago.
    declared: BTreeSet<Request>,
}

impl FirstUses {
    /// Those that `recipes` have used, for any source or `only` one, and those of `declared`.
    pub fn find(
        store: &Store,
        recipes: &[Place],
        only: Option<&Name>,
        declared: BTreeSet<Request>,
    ) -> Result<Self, Error> {
        let recipes: BTreeSet<String> =
            recipes.iter().map(|place| place.real().to_string()).collect();
        let is_wanted = |user: &String| {
            let (recipe, source) = user.rsplit_once('#').unwrap_or_default();
            recipes.contains(recipe) && only.is_none_or(|only| only.as_str() == source)
        };
        let mut kept = Lockfile::default();
        for file in fs_err::read_dir(store.area(Area::Pins))? {
            let file = file?.path();
            let mut record = Lockfile::read(&file).unwrap_or_default().inputs;
            record.retain(|request, locked| {
                file == store.path(Area::Pins, key_of(request))
                    && (declared.contains(request) || locked.used_by.iter().any(is_wanted))
            });
            kept.inputs.extend(record);
        }
        Ok(Self { kept, declared })
    }

    pub fn is_empty(&self) -> bool {
        self.kept.inputs.is_empty()
    }

    /// Pins each afresh, and writes none unless all have resolved.
    pub fn refresh(&self, fetcher: &Fetcher<'_>) -> Result<Vec<super::Change>, Error> {
        let (mut new, mut resolver) = (self.kept.clone(), Resolver::new(fetcher));
        for (request, locked) in &mut new.inputs {
            match resolver.resolve(request, &[]) {
                Ok(pins) => locked.pins = pins,
                Err(error) if self.declared.contains(request) => return Err(error),
                Err(error) => {
                    progress::warn(format_args!("{} keeps its pin: {error}", request.terms));
                }
            }
        }
        for (request, locked) in &new.inputs {
            let _lock = fetcher.store.lock(key_of(request))?;
            write(fetcher.store, key_of(request), request, locked)?;
        }
        Ok(super::changes(&self.kept, &new))
    }
}
