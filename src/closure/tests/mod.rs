//! Fixtures are built by the real gcc, and judged by the real loader.

mod collecting;
mod editing;
mod fixture;
mod graph;
mod loading;
mod malformed;
mod property;
mod symbols;
mod system;

/// A number from the environment, for runs longer than the usual one.
fn setting(variable: &str, default: u64) -> u64 {
    crate::variables::inherited()
        .get(variable)
        .map_or(default, |text| text.parse().expect("a number"))
}

/// `SplitMix64`: a failing case is rerun from its seed alone.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        usize::try_from(mixed ^ (mixed >> 31)).unwrap() % limit
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
