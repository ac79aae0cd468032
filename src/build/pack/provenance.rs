//! The files beside an artifact: its checksum, and an in-toto statement of SLSA provenance.
//! Both are written by the machine that packs or pulls the artifact, so a cache holds neither.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::artifact::Identity;
use crate::build::{Error, Target};
use crate::fetch::Pin;
use crate::lock::PLATFORM;
use crate::recipe::Kind;
use crate::store::{self, Digest, EPOCH, Entry, TreeWriter};

/// Added to the archive's name, for the checksum and for the statement.
pub const EXTENSIONS: [&str; 2] = [".sha256", ".intoto.json"];

pub const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
const BUILDER: &str = "urn:bundle:builder";
/// SLSA gives each set of machines that must be trusted an id of its own.
const FARM: &str = "urn:bundle:builder:farm";

/// Adds the files to a tree that holds the archive.
pub fn attach(
    target: &Target<'_>,
    mut writer: TreeWriter,
    from_farm: bool,
) -> Result<TreeWriter, Error> {
    let name = target.archive_path()?;
    let Some(&Entry::File { digest, .. }) = writer.folder().tree.get(&name) else {
        unreachable!("the tree holds the archive")
    };
    let statement = of_artifact(target, digest, if from_farm { FARM } else { BUILDER })?;
    let texts = [format!("{}  {name}\n", digest.hex()), format!("{statement:#}\n")];
    for (extension, text) in EXTENSIONS.into_iter().zip(texts) {
        let path = format!("{name}{extension}").parse().map_err(store::Error::from)?;
        writer.add_bytes(&path, text.as_bytes(), false)?;
    }
    Ok(writer)
}

/// Whether `text` is a checksum file as [`attach`] writes one, for any artifact.
pub fn is_checksum(text: &str) -> bool {
    let line = text.strip_suffix(".tar.zst\n").filter(|line| !line.contains('\n'));
    line.and_then(|line| line.split_once("  "))
        .is_some_and(|(hex, _)| hex.parse::<Digest>().is_ok())
}

/// Whether `text` is a statement as [`attach`] writes one, for any artifact.
pub fn is_statement(text: &str) -> bool {
    text.parse::<Value>().is_ok_and(|found| {
        let builder = &found["predicate"]["runDetails"]["builder"]["id"];
        (builder == BUILDER || builder == FARM) && format!("{found:#}\n") == text
    })
}

fn of_artifact(target: &Target<'_>, digest: Digest, builder: &str) -> Result<Value, Error> {
    let sources = target.pinned.sources(&target.needed)?;
    let mut dependencies: Vec<Value> = (target.carried.texts.iter())
        .map(|(path, text)| resource(&format!("recipe/{path}"), Digest::of(text)))
        .collect();
    for source in sources.iter().filter(|source| source.source.path().is_some()) {
        let tree = source.recipe.local_tree(source.name)?.1.digest();
        let name = format!("recipe/sources/{}", source.name);
        dependencies.push(json!({ "name": name, "digest": { "bundleTree": tree.hex() } }));
    }
    let sources = target.pinned.deep_sources(&target.needed)?;
    let pins: BTreeSet<&Pin> = sources.iter().flat_map(|source| source.pins).collect();
    dependencies.extend(pins.into_iter().map(pinned_resource));

    let predicate = predicate("urn:bundle:recipe:1", &target.identity(), &dependencies, builder);
    Ok(statement(&resource(&target.file_name(), digest), PREDICATE_TYPE, &predicate))
}

/// The predicate for an image of the artifact with that identity.
pub fn of_image(identity: &Identity, dependencies: &[Value]) -> Value {
    predicate("urn:bundle:image:1", identity, dependencies, BUILDER)
}

fn predicate(
    build_type: &str,
    identity: &Identity,
    dependencies: &[Value],
    builder: &str,
) -> Value {
    json!({
        "buildDefinition": {
            "buildType": build_type,
            "externalParameters": {
                "recipe": identity.name,
                "version": identity.version,
                "options": identity.options,
                "output": identity.output,
            },
            "internalParameters": { "key": identity.key, "platform": PLATFORM },
            "resolvedDependencies": dependencies,
        },
        "runDetails": {
            "builder": { "id": builder, "version": { "epoch": EPOCH.to_string() } },
        },
    })
}

pub fn statement(subject: &Value, kind: &str, predicate: &impl Serialize) -> Value {
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [subject],
        "predicateType": kind,
        "predicate": predicate,
    })
}

pub fn resource(name: &str, digest: Digest) -> Value {
    json!({ "name": name, "digest": { "sha256": digest.hex() } })
}

fn pinned_resource(pin: &Pin) -> Value {
    let mut described = resource(&format!("{}/{}", pin.kind, pin.file), pin.digest);
    if let Some(url) = &pin.url {
        described["uri"] = url.as_str().into();
    }
    if pin.kind == Kind::Git {
        described["digest"]["gitCommit"] = pin.version.as_str().into();
    }
    described
}
