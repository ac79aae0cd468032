//! `bundle image`

use std::fmt;
use std::path::{Path, PathBuf};

use oci_spec::distribution::Reference;
use serde::Serialize;

use crate::arc::Supplier;
use crate::arc::image::{self, DriverPackage};
use crate::artifact::Artifact;
use crate::build::require_uncontradicted;
use crate::cache::SecretKey;
use crate::cli::Context;
use crate::cli::caches::{Supplied, Trusted};
use crate::cli::report::{Outcome, Report, file_error, size};
use crate::cli::selection::Selection;
use crate::image::{BaseSource, Draft, Image, Port, Start};
use crate::install::source::Archive;
use crate::recipe::Place;
use crate::store::{Digest, require_replaceable};
use crate::system::System;
use crate::usage::Usage;

const DEFAULT_OUTPUT: &str = "full";

#[derive(clap::Args)]
#[command(
    mut_arg("recipe", |recipe| {
        recipe.value_name("ARTIFACT").help("An artifact, or a recipe to build")
    }),
    mut_arg("output", |output| output.help("Choose among the recipe's outputs; with no --entrypoint, `full` by default"))
)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    caches: Supplied,

    /// The archive to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "push")]
    out: Option<PathBuf>,

    /// Build on an OCI layout, an image archive, or `NAME@sha256:HASH` in a registry
    #[arg(long, value_name = "IMAGE")]
    base: Option<BaseSource>,

    /// The GPU driver's packages, each a .deb file or `URL#sha256=HASH`, in place of Intel's pinned release. With none, it adds that release to an image that has --entrypoint
    #[arg(long, value_name = "DEB", num_args = 0..)]
    driver: Option<Vec<DriverPackage>>,

    /// Send the image to a registry; give it again for each further tag
    #[arg(long, value_name = "NAME:TAG", value_parser = tagged)]
    push: Vec<Reference>,

    /// Attach a signature, the SBOM and the provenance to what is pushed, with the key in this file
    #[arg(long, value_name = "SECRETKEY", requires = "push")]
    sign: Option<String>,

    /// What `docker load` calls the image; by default `localhost/NAME:latest`
    #[arg(long, value_name = "NAME[:TAG]", value_parser = tagged)]
    tag: Option<Reference>,

    /// Make an image of any artifact, which runs this program of it
    #[arg(long, value_name = "PATH")]
    entrypoint: Option<String>,

    /// Set a variable
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,

    /// Set a label, such as `org.opencontainers.image.source`
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = variable)]
    labels: Vec<(String, String)>,

    /// Run as this user, not as root
    #[arg(long, value_name = "USER[:GROUP]", value_parser = user)]
    user: Option<String>,

    /// Declare a port, as in 8080 or 53/udp
    #[arg(long = "port", value_name = "PORT")]
    ports: Vec<Port>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = (text.split_once('=').map(|(name, value)| (name.trim(), value)))
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn user(text: &str) -> Result<String, &'static str> {
    let parts: Vec<&str> = text.split(':').map(str::trim).collect();
    let is_valid = parts.len() <= 2 && !parts.contains(&"");
    is_valid.then(|| parts.join(":")).ok_or("write USER or USER:GROUP, as in 1000:1000")
}

fn tagged(text: &str) -> Result<Reference, String> {
    let name = text.trim().parse::<Reference>().map_err(|error| error.to_string())?;
    name.digest().is_none().then_some(name).ok_or_else(|| "give a tag, not a digest".to_owned())
}

#[derive(Serialize)]
struct Made {
    digest: Digest,
    /// What `docker load` calls it.
    name: String,
    path: Option<PathBuf>,
    /// The first of `tags`.
    pushed: Option<String>,
    tags: Vec<String>,
    /// What cosign verifies the signature with.
    #[serde(skip_serializing_if = "Option::is_none")]
    public_key: Option<String>,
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
        if !self.push.is_empty() && context.offline {
            return Err(Usage::new("--push needs the network", "leave out --offline").into());
        }
        if let Some(path) = &self.out {
            require_replaceable(path, Image::wrote)?;
        }
        let signer = self.sign.as_deref().map(SecretKey::load).transpose()?;
        let system = System::at(Path::new("/")).map_err(file_error)?;
        let channel = self.caches.channel(context, &system, &self.selection.recipe)?;
        let (store, supplier) = (context.store()?, self.caches.supplier(context, channel)?);
        let builder = supplier.builder(&store)?;
        let output = self.entrypoint.is_none().then_some(DEFAULT_OUTPUT);
        let file = obtain(&mut self.selection, output, &supplier, &self.caches.given, context)?;
        let artifact = Artifact::open(&file)?;
        if signer.is_some() {
            require_uncontradicted(&store, &artifact, &file)?;
        }
        let name = self.name(&artifact)?;
        let start = Start {
            variables: self.variables,
            user: self.user,
            ports: self.ports,
            labels: self.labels,
        };
        let server = self.entrypoint.is_none().then(|| image::server(&artifact.manifest));
        let server = server.transpose()?;
        let mut draft = Draft::new(&builder.fetcher, &artifact, self.base.as_ref(), &start)?;
        let needs_driver = server.is_some() || self.driver.is_some();
        let program =
            server.map_or_else(|| draft.program(&self.entrypoint.unwrap_or_default()), Ok)?;
        let driver = || image::add_driver(&mut draft, &builder.fetcher, self.driver.as_deref());
        let unsupported_gpus = needs_driver.then(driver).transpose()?.unwrap_or_default();
        let image = draft.finish(&program)?;
        let path = self.out.map(std::path::absolute).transpose().map_err(file_error)?;
        if let Some(path) = &path {
            image.write(path, &name).map_err(crate::system::Error::from)?;
        }
        self.push.iter().try_for_each(|name| image.push(name, signer.as_ref()))?;
        let tags: Vec<_> =
            self.push.iter().map(|name| format!("{name}@{}", image.digest())).collect();
        let layers = image.layers.iter().map(|layer| MadeLayer {
            name: layer.name,
            digest: layer.blob.digest,
            size: layer.blob.size,
        });
        context.finish(&Made {
            digest: image.digest(),
            name: name.whole(),
            path,
            pushed: tags.first().cloned(),
            tags,
            public_key: signer.map(|signer| signer.public.pem()),
            layers: layers.collect(),
            unsupported_gpus,
        })
    }

    fn name(&self, artifact: &Artifact) -> Result<Reference, Usage> {
        let own = &artifact.manifest.identity.name;
        let usual = match self.entrypoint {
            Some(_) => format!("localhost/{}:latest", own.to_ascii_lowercase()),
            None => image::NAME.to_owned(),
        };
        (self.tag.clone().or_else(|| usual.parse().ok())).ok_or_else(|| {
            Usage::new(format!("an image cannot be named `{own}`"), "pass --tag NAME")
        })
    }
}

/// The artifact that was named, or else what the recipe gives.
fn obtain(
    selection: &mut Selection,
    default_output: Option<&str>,
    supplier: &Supplier,
    caches: &Trusted,
    context: &Context,
) -> miette::Result<PathBuf> {
    let named = PathBuf::from(&selection.recipe);
    if Place::of_recipe(&selection.recipe).is_ok() || !named.exists() {
        selection.output = selection.output.take().or(default_output.map(str::to_owned));
        return supplier.obtain(&selection.query(), None);
    }
    if selection.query().is_bare() {
        return Archive::File(named).verified(&supplier.access, &caches.for_file(context)?);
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
        self.tags.iter().try_for_each(|name| writeln!(f, "{name}"))?;
        self.path.iter().try_for_each(|path| writeln!(f, "{}", path.display()))
    }
}

impl Report for Made {}
