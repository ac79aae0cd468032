//! The `bundle` program. It holds the shipped recipes, so that editing one leaves the library alone.

static RECIPES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/recipes");

fn main() -> std::process::ExitCode {
    bundle::run(&RECIPES, include_str!("../lockfile.toml"))
}
