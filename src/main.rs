//! The `bundle` program. It holds the shipped recipes, so that editing one leaves the library alone.

static RECIPES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/recipes");

fn main() -> std::process::ExitCode {
    // `scripts/release` sets these. A build from source has no cache of its own.
    let built_in = option_env!("BUNDLE_DEFAULT_CACHE").zip(option_env!("BUNDLE_DEFAULT_TRUST"));
    let built_in = built_in.filter(|(address, _)| !address.is_empty());
    bundle::run(&RECIPES, include_str!("../lockfile.toml"), built_in)
}
