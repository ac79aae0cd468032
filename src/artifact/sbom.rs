//! The CycloneDX bill of materials, with the minimum that the NTIA asks of one. Nothing in it
//! depends on the machine or the day.

use std::collections::HashMap;

use packageurl::PackageUrl;
use serde::Serialize;
use serde_json::{Value, json};

use super::manifest::{Manifest, Package};
use crate::recipe::Kind;
use crate::store::{Digest, Entry, RelativePath, fixed_timestamp};

pub const FILE: &str = "sbom.cdx.json";

/// Fields are in sorted order throughout, which is the order of the released bytes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    bom_format: &'static str,
    components: Vec<Component<'a>>,
    dependencies: Value,
    metadata: Value,
    serial_number: String,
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
        supplier: Supplier,
        r#type: &'static str,
        version: String,
    },
}

#[derive(Clone, Serialize)]
struct Supplier {
    name: String,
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
    let contents = Digest::of_value("contents", &(&manifest.packages, &manifest.files, identity));
    let supplier =
        Supplier { name: identity.supplier.clone().unwrap_or_else(|| project(&identity.name)) };
    let version = identity.version.clone().unwrap_or_else(|| contents.short());
    let described: Vec<Project> =
        manifest.packages.iter().map(|it| Project::of(it, &supplier)).collect();
    // Of two with one name the first counts, since an image adds its own last.
    let owners: HashMap<&String, &Project> =
        manifest.packages.iter().map(|it| &it.name).zip(&described).rev().collect();

    let packages = manifest.packages.iter().zip(&described).enumerate();
    let packages = packages.map(|(index, (package, project))| {
        // The hash is that of the package, which may only carry the project.
        let carrier = package.upstream.as_ref().map(|_| {
            json!([{ "name": "bundle:taken-from", "value": purl(package, &own_version(package)) }])
        });
        Component::Package(tidy(json!({
            "type": "library",
            "bom-ref": format!("package-{index}"),
            "name": project.name,
            "version": project.version,
            "supplier": project.supplier,
            "purl": project.purl,
            "licenses": package.license.as_deref().map(licenses),
            "hashes": hashes(package.digest),
            "properties": carrier,
        })))
    });
    let files = manifest.files.iter().filter_map(|(name, record)| {
        let Entry::File { digest, .. } = record.entry else { return None };
        let origin = Property { name: "bundle:origin", value: record.origin.as_ref()? };
        let package =
            record.package.as_ref().map(|value| Property { name: "bundle:package", value });
        let owner = record.package.as_ref().and_then(|name| owners.get(name));
        Some(Component::File {
            hashes: hashes(digest),
            name,
            properties: [origin].into_iter().chain(package).collect(),
            supplier: owner.map_or(&supplier, |it| &it.supplier).clone(),
            r#type: "file",
            version: owner.map_or(&version, |it| &it.version).clone(),
        })
    });
    let components = packages.chain(files).collect();
    let artifact = tidy(json!({
        "type": "application",
        "bom-ref": "artifact",
        "name": identity.name,
        "version": version,
        "supplier": supplier,
        "purl": purl(&Package::local(identity.name.clone(), contents), &version),
        "licenses": identity.license.as_deref().map(licenses),
    }));
    let parts: Vec<_> =
        (0..manifest.packages.len()).map(|index| format!("package-{index}")).collect();
    Document {
        bom_format: "CycloneDX",
        components,
        dependencies: json!([{ "dependsOn": parts, "ref": "artifact" }]),
        metadata: tidy(json!({
            "authors": [supplier],
            "component": artifact,
            "supplier": supplier,
            "timestamp": fixed_timestamp(),
            "tools": { "components": [{ "name": "bundle", "type": "application" }] },
        })),
        serial_number: serial_number(contents),
        spec_version: "1.6",
        version: 1,
    }
}

/// A package as scanners should know it.
struct Project {
    name: String,
    version: String,
    supplier: Supplier,
    purl: Option<String>,
}

impl Project {
    /// A local folder is the artifact's supplier's.
    fn of(package: &Package, of_artifact: &Supplier) -> Self {
        if let Some(upstream) = &package.upstream {
            let url = upstream.url();
            let version = url.version().map_or_else(|| package.digest.short(), str::to_owned);
            let owner = url.namespace().and_then(|namespace| namespace.rsplit('/').next());
            let supplier =
                Supplier { name: owner.map_or_else(|| project(url.name()), str::to_owned) };
            return Self {
                name: url.name().to_owned(),
                version,
                supplier,
                purl: Some(upstream.to_string()),
            };
        }
        let name = package.supplier.clone().unwrap_or_else(|| match package.kind {
            Some(Kind::Conda) => "conda-forge".to_owned(),
            Some(_) => project(&package.name),
            None => of_artifact.name.clone(),
        });
        let version = own_version(package);
        Self {
            name: package.name.clone(),
            purl: purl(package, &version),
            version,
            supplier: Supplier { name },
        }
    }
}

fn project(name: &str) -> String {
    format!("The {name} project")
}

/// What has no version is known by its content.
fn own_version(package: &Package) -> String {
    if package.version.is_empty() { package.digest.short() } else { package.version.clone() }
}

/// A UUID of version 8, whose bits are the maker's own.
fn serial_number(contents: Digest) -> String {
    let hex = contents.hex();
    format!(
        "urn:uuid:{}-{}-8{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..15],
        &hex[15..18],
        &hex[18..30]
    )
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

fn purl(package: &Package, version: &str) -> Option<String> {
    let (ecosystem, namespace) = match package.kind {
        Some(Kind::Conda) => ("conda", None),
        Some(Kind::Wheel | Kind::Sdist) => ("pypi", None),
        Some(Kind::Crate) => ("cargo", None),
        Some(Kind::Deb) => ("deb", Some("debian")),
        Some(Kind::Url | Kind::Git) | None => ("generic", None),
    };
    let mut purl = PackageUrl::new(ecosystem, package.name.as_str()).ok()?;
    if let Some(namespace) = namespace {
        purl.with_namespace(namespace).ok()?;
    }
    purl.with_version(version).ok()?;
    if package.kind == Some(Kind::Conda) {
        purl.add_qualifier("channel", "conda-forge").ok()?;
    }
    for (name, value) in &package.qualifiers {
        purl.add_qualifier(name.as_str(), value.as_str()).ok()?;
    }
    Some(purl.to_string())
}
