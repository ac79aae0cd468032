//! The CycloneDX bill of materials. It has no serial number or time, which would change its bytes.

use packageurl::PackageUrl;
use serde::Serialize;
use serde_json::{Value, json};

use super::manifest::{Manifest, Package};
use crate::recipe::Kind;
use crate::store::{Digest, Entry, RelativePath};

pub const FILE: &str = "sbom.cdx.json";

/// Fields are in sorted order throughout, which is the order of the released bytes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    bom_format: &'static str,
    components: Vec<Component<'a>>,
    dependencies: Value,
    metadata: Value,
    spec_version: &'static str,
    version: u32,
}

/// A file is no `Value`, which would cost kilobytes, of up to some 200,000 files.
#[derive(Serialize)]
#[serde(untagged)]
enum Component<'a> {
    Package(Value),
    File {
        hashes: [Hash; 1],
        name: &'a RelativePath,
        properties: Vec<Property<'a>>,
        r#type: &'static str,
    },
}

#[derive(Serialize)]
struct Hash {
    alg: &'static str,
    content: String,
}

#[derive(Serialize)]
struct Property<'a> {
    name: &'static str,
    value: &'a str,
}

pub fn describe(manifest: &Manifest) -> impl Serialize {
    let identity = &manifest.identity;
    let packages = manifest.packages.iter().enumerate().map(|(index, package)| {
        Component::Package(tidy(json!({
            "type": "library",
            "bom-ref": format!("package-{index}"),
            "name": package.name,
            "version": (!package.version.is_empty()).then_some(&package.version),
            "purl": purl(package),
            "licenses": package.license.as_deref().map(licenses),
            "hashes": hashes(package.digest),
        })))
    });
    let files = manifest.files.iter().filter_map(|(name, record)| {
        let Entry::File { digest, .. } = record.entry else { return None };
        let origin = Property { name: "bundle:origin", value: record.origin.as_ref()? };
        let package =
            record.package.as_ref().map(|value| Property { name: "bundle:package", value });
        let properties = [origin].into_iter().chain(package).collect();
        Some(Component::File { hashes: hashes(digest), name, properties, r#type: "file" })
    });
    let artifact = tidy(json!({
        "type": "application",
        "bom-ref": "artifact",
        "name": identity.name,
        "version": identity.version,
        "licenses": identity.license.as_deref().map(licenses),
    }));
    let parts: Vec<_> =
        (0..manifest.packages.len()).map(|index| format!("package-{index}")).collect();
    Document {
        bom_format: "CycloneDX",
        components: packages.chain(files).collect(),
        dependencies: json!([{ "dependsOn": parts, "ref": "artifact" }]),
        metadata: json!({ "component": artifact }),
        spec_version: "1.6",
        version: 1,
    }
}

fn tidy(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    // Whether a JSON map keeps its order depends on the features that other crates turn on.
    object.sort_all_objects();
    object
}

fn hashes(digest: Digest) -> [Hash; 1] {
    [Hash { alg: "SHA-256", content: digest.hex() }]
}

/// Registries give an SPDX expression for some packages, and for others a title or a near miss.
fn licenses(stated: &str) -> Value {
    let mode = spdx::ParseMode { allow_deprecated: true, ..spdx::ParseMode::STRICT };
    // The library takes operators in lower case, which SPDX 2 does not.
    let is_expression = spdx::Expression::parse_mode(stated, mode).is_ok()
        && !stated.split([' ', '(', ')']).any(|word| ["and", "or", "with"].contains(&word));
    if is_expression {
        json!([{ "expression": stated }])
    } else {
        json!([{ "license": { "name": stated } }])
    }
}

fn purl(package: &Package) -> Option<String> {
    let (ecosystem, namespace) = match package.kind? {
        Kind::Conda => ("conda", None),
        Kind::Wheel | Kind::Sdist => ("pypi", None),
        Kind::Crate => ("cargo", None),
        Kind::Deb => ("deb", Some("debian")),
        Kind::Url | Kind::Git => ("generic", None),
    };
    let mut purl = PackageUrl::new(ecosystem, package.name.as_str()).ok()?;
    if let Some(namespace) = namespace {
        purl.with_namespace(namespace).ok()?;
    }
    if !package.version.is_empty() {
        purl.with_version(package.version.as_str()).ok()?;
    }
    if package.kind == Some(Kind::Conda) {
        purl.add_qualifier("channel", "conda-forge").ok()?;
    }
    for (name, value) in &package.qualifiers {
        purl.add_qualifier(*name, value.as_str()).ok()?;
    }
    Some(purl.to_string())
}
