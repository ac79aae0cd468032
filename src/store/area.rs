//! The store's top-level folders.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// `DIGEST/`: the trees.
    Trees,
    /// `DIGEST`: each tree's listing.
    Listings,
    /// `KEY`: the digest of the tree that a key gave. Its time is the time of last use.
    /// `KEY.lineage`: what it was made from.
    Results,
    /// Fetched files, `.part` files to resume, and the `.digest` of a file not named by its own.
    Downloads,
    /// What the latest build or fetch of each variant used. Its time is the time of last use.
    Roots,
    /// What `--source` replacements resolved to when first used.
    Pins,
    /// The highest serial number that each cache's index has been seen with.
    Serials,
    /// `KEY`: what it gave, and a rebuild did not.
    Contradictions,
    /// When each tree and download was last known to be whole.
    Stamps,
    Logs,
    /// What failed steps left behind, for `bundle shell`.
    Failures,
    Locks,
    Temporary,
}

impl Area {
    pub const ALL: [Self; 13] = [
        Self::Trees,
        Self::Listings,
        Self::Results,
        Self::Downloads,
        Self::Roots,
        Self::Pins,
        Self::Serials,
        Self::Contradictions,
        Self::Stamps,
        Self::Logs,
        Self::Failures,
        Self::Locks,
        Self::Temporary,
    ];

    /// What these hold cannot be made again, so it is synced, and `gc` leaves it.
    pub(super) const LASTING: [Self; 3] = [Self::Pins, Self::Serials, Self::Contradictions];

    pub fn name(self) -> &'static str {
        match self {
            Self::Trees => "trees",
            Self::Listings => "listings",
            Self::Results => "results",
            Self::Downloads => "downloads",
            Self::Roots => "roots",
            Self::Pins => "pins",
            Self::Serials => "serials",
            Self::Contradictions => "contradictions",
            Self::Stamps => "stamps",
            Self::Logs => "logs",
            Self::Failures => "failures",
            Self::Locks => "locks",
            Self::Temporary => "tmp",
        }
    }
}
