//! Which Python a recipe has, and how well a wheel's name fits that and the platform.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Error, Lockfile};
use crate::fetch::{Pin, PinnedSource};
use crate::recipe::{Kind, Python, Recipe, Request};

/// The minor version of the glibc that packages are chosen for.
const GLIBC: u32 = 28;

pub struct Wheel<'a> {
    pub version: &'a str,
    build: Option<u64>,
    pythons: &'a str,
    abi: &'a str,
    platforms: &'a str,
}

impl<'a> Wheel<'a> {
    pub fn of(file: &'a str) -> Option<Self> {
        let fields: Vec<&str> = file.strip_suffix(".whl")?.split('-').collect();
        let [_, version, ref build @ .., pythons, abi, platforms] = fields[..] else { return None };
        let number = |tag: &&str| tag.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
        Some(Self { version, build: build.first().and_then(number), pythons, abi, platforms })
    }

    pub fn tags(&self) -> String {
        format!("{}-{}", self.pythons, self.abi)
    }

    pub fn runs_here(&self) -> bool {
        self.platform_rank().is_some()
    }

    pub fn is_for_one_python(&self) -> bool {
        self.abi != "abi3" && !(self.abi == "none" && self.pythons.split('.').any(|it| it == "py3"))
    }

    /// Lowest first, in pip's order; `None` if `python` cannot use it. With no Python known, one
    /// that serves more of them comes first.
    pub fn rank(&self, python: Option<Python>) -> Option<impl Ord + use<>> {
        let platform = self.platform_rank()?;
        let tags = self.pythons.split('.');
        let (first, last) = if let Some(python) = python {
            let (kind, age) = tags.filter_map(|tag| python_rank(tag, self.abi, python)).min()?;
            ((platform.0.max(1), kind, age), None)
        } else {
            let oldest = tags.filter_map(|tag| tag.strip_prefix("cp3")?.parse::<u32>().ok()).min();
            ((u8::from(self.is_for_one_python()), 0, 0), oldest)
        };
        Some((first, platform, last, Reverse(self.build)))
    }

    /// The most specific comes first, and one for a newer glibc last.
    fn platform_rank(&self) -> Option<(u8, u32)> {
        let rank = |platform: &str| match (platform, glibc_of(platform)) {
            (_, Some(minor)) if minor <= GLIBC => Some((0, GLIBC - minor)),
            ("linux_x86_64", _) => Some((1, 0)),
            ("any", _) => Some((2, 0)),
            (_, minor) => Some((3, minor?)),
        };
        self.platforms.split('.').filter_map(rank).min()
    }
}

/// The kind of fit, and by how many releases the tag is older.
fn python_rank(tag: &str, abi: &str, python: Python) -> Option<(u8, u32)> {
    let (kind, number) = tag.split_at_checked(2)?;
    let minor = number.strip_prefix(&python.major.to_string())?;
    let age = if minor.is_empty() { 0 } else { python.minor.checked_sub(minor.parse().ok()?)? };
    let own_abi = format!("{tag}{}", if python.is_free_threaded { "t" } else { "" });
    let kind = match (kind, abi) {
        ("cp", _) if age == 0 && abi.trim_end_matches(['m', 'u']) == own_abi => 0,
        ("cp", "abi3") if !python.is_free_threaded => {
            if age == 0 {
                1
            } else {
                3
            }
        }
        ("cp", "none") if age == 0 => 2,
        ("py", "none") => 4,
        _ => return None,
    };
    Some((kind, age))
}

/// The minor version of glibc 2 that a `manylinux` tag needs.
fn glibc_of(platform: &str) -> Option<u32> {
    match platform.strip_prefix("manylinux")?.strip_suffix("_x86_64")? {
        "1" => Some(5),
        "2010" => Some(12),
        "2014" => Some(17),
        version => version.strip_prefix("_2_")?.parse().ok(),
    }
}

pub fn python_of(request: &Request) -> Option<Python> {
    request.at.as_ref().filter(|_| request.terms.kind() == Kind::Wheel)?.parse().ok()
}

/// Any pin does, but a wheel for another Python than the request's.
pub fn fits(pin: &Pin, request: &Request) -> bool {
    let wheel = Wheel::of(pin.file.file_name()).zip(python_of(request));
    wheel.is_none_or(|(wheel, python)| wheel.rank(Some(python)).is_some())
}

impl Lockfile {
    /// Wheels with no `python` are for the one that their recipes' `conda` names, if there is one.
    pub(super) fn for_python(&self, request: &Request, users: &[PinnedSource<'_>]) -> Request {
        let mut request = request.clone();
        if request.terms.kind() == Kind::Wheel && request.at.is_none() {
            let named: BTreeSet<Python> =
                users.iter().flat_map(|it| self.pythons(it.recipe)).collect();
            request.at = named.first().filter(|_| named.len() == 1).map(ToString::to_string);
        }
        request
    }

    fn pythons<'a>(&'a self, recipe: &'a Recipe) -> impl Iterator<Item = Python> {
        let requests = recipe.definition.source.values().filter_map(crate::recipe::Source::request);
        requests.filter(|request| request.terms.packages().contains("python")).filter_map(
            |request| {
                let pin =
                    self.inputs.get(&request)?.pins.iter().find(|pin| pin.name == "python")?;
                let python: Python = pin.version.parse().ok()?;
                let mark = format!("_cp{}{}t", python.major, python.minor);
                Some(Python { is_free_threaded: pin.file.as_str().contains(&mark), ..python })
            },
        )
    }

    /// The recipe's Python may have changed since its wheels were pinned.
    pub(super) fn require_python(&self, pinned: &PinnedSource<'_>) -> Result<(), Error> {
        let is_bound =
            |pin: &Pin| pin.kind == Kind::Wheel && !pin.file.as_str().contains("py3-none-");
        let request = pinned.pins.iter().any(is_bound).then(|| pinned.source.request()).flatten();
        let Some(request) = request.map(|it| self.for_python(&it, &[*pinned])) else {
            return Ok(());
        };
        let Some(pin) = pinned.pins.iter().find(|pin| !fits(pin, &request)) else { return Ok(()) };
        let message = format!(
            "{} is not for the recipe's Python, {}",
            pin.file,
            request.at.unwrap_or_default()
        );
        let remedy = format!(
            "run `bundle lock {}`; `python`, beside `wheels`, names another",
            pinned.recipe.outermost()
        );
        Err(pinned.recipe.error(&pinned.name.span, message).with_remedy(remedy).into())
    }
}
