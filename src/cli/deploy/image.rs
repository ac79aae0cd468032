//! `bundle image`

use std::fmt;
use std::path::PathBuf;

use oci_spec::distribution::Reference;
use serde::Serialize;

use crate::artifact::Artifact;
use crate::build::Builder;
use crate::cli::Context;
use crate::cli::caches::Trusted;
use crate::cli::report::{Outcome, Report, Usage, file_error, size};
use crate::cli::selection::Selection;
use crate::deploy::image::{self, BaseSource, DriverPackage};
use crate::recipe::Place;
use crate::store::{Digest, require_replaceable};

const DEFAULT_OUTPUT: &str = "full";

#[derive(clap::Args)]
#[command(
    mut_arg("recipe", |recipe| {
        recipe.value_name("ARTIFACT").help("An artifact that brings Ollama, or a recipe to build")
    }),
    mut_arg("output", |output| output.help("Choose among the recipe's outputs; by default `full`"))
)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    caches: Trusted,

    /// The archive to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "push")]
    out: Option<PathBuf>,

    /// Build on an OCI layout, an image archive, or `NAME@sha256:HASH` in a registry
    #[arg(long, value_name = "IMAGE")]
    base: Option<BaseSource>,

    /// The GPU driver's packages, each a .deb file or `URL#sha256=HASH`, in place of Intel's pinned release
    #[arg(long, value_name = "DEB", num_args = 1..)]
    driver: Vec<DriverPackage>,

    /// Send the image to a registry
    #[arg(long, value_name = "NAME:TAG", value_parser = tagged)]
    push: Option<Reference>,
}

fn tagged(text: &str) -> Result<Reference, String> {
    let name = text.trim().parse::<Reference>().map_err(|error| error.to_string())?;
    name.digest().is_none().then_some(name).ok_or_else(|| "give a tag, not a digest".to_owned())
}

#[derive(Serialize)]
struct Made {
    digest: Digest,
    /// What `docker load` calls it.
    name: &'static str,
    path: Option<PathBuf>,
    pushed: Option<String>,
    layers: Vec<MadeLayer>,
    unsupported_gpus: Vec<&'static str>,
}

#[derive(Serialize)]
struct MadeLayer {
    name: &'static str,
    digest: Digest,
    size: u64,
}

impl Arguments {
    pub fn run(mut self, context: &Context) -> Outcome {
        if self.push.is_some() && context.offline {
            return Err(Usage::new("--push needs the network", "leave out --offline").into());
        }
        if let Some(path) = &self.out {
            require_replaceable(path, image::Image::wrote)?;
        }
        let (store, caches) = (context.store()?, self.caches.open(context, None)?);
        let builder = context.builder(&store).with_caches(&caches);
        let artifact = Artifact::open(&obtain(&mut self.selection, context, &builder)?)?;
        let assembled =
            image::assemble(&builder.fetcher, &artifact, self.base.as_ref(), &self.driver)?;
        let image = &assembled.image;
        let path = self.out.map(std::path::absolute).transpose().map_err(file_error)?;
        if let Some(path) = &path {
            image.write(path).map_err(crate::deploy::Error::from)?;
        }
        if let Some(name) = &self.push {
            image.push(name)?;
        }
        let layers = image.layers.iter().map(|layer| MadeLayer {
            name: layer.name,
            digest: layer.blob.digest,
            size: layer.blob.size,
        });
        context.finish(&Made {
            digest: image.digest(),
            name: image::NAME,
            path,
            pushed: self.push.map(|name| format!("{name}@{}", image.digest())),
            layers: layers.collect(),
            unsupported_gpus: assembled.unsupported_gpus.clone(),
        })
    }
}

/// The artifact that was named, or else what the recipe gives.
fn obtain(
    selection: &mut Selection,
    context: &Context,
    builder: &Builder<'_>,
) -> miette::Result<PathBuf> {
    let named = PathBuf::from(&selection.recipe);
    if Place::of_recipe(&selection.recipe).is_ok() || !named.exists() {
        selection.output.get_or_insert_with(|| DEFAULT_OUTPUT.to_owned());
        return Ok(builder.obtain(&selection.load(context)?.target()?, true)?.path);
    }
    if selection.settings.is_empty()
        && selection.replacements.is_empty()
        && selection.output.is_none()
    {
        return Ok(named);
    }
    let message = format!(
        "{} is built already, so --with, --output and --source do nothing",
        named.display()
    );
    Err(Usage::new(message, "leave out either the artifact or those flags").into())
}

impl fmt::Display for Made {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for MadeLayer { name, digest, size: bytes } in &self.layers {
            writeln!(f, "{name:12} {:>9}  {}", size(*bytes), digest.short())?;
        }
        writeln!(f, "{} {}", self.name, self.digest)?;
        self.pushed.iter().try_for_each(|name| writeln!(f, "{name}"))?;
        self.path.iter().try_for_each(|path| writeln!(f, "{}", path.display()))
    }
}

impl Report for Made {}
