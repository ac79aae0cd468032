//! The JSON Schema of a recipe file, for editors.

use serde_json::{Value, json};

use super::model::Definition;

/// A file may hold any part of a recipe, since `use`, `when` and `extends` supply the rest.
pub fn json_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07();
    let mut schema = settings.into_generator().into_root_schema_for::<Definition>().to_value();
    drop_required(&mut schema);
    schema["title"] = json!("bundle recipe");
    schema["properties"]["use"] = json!({
        "description": "Files whose values lie underneath this one's.",
        "type": "array",
        "items": { "type": "string" },
    });
    schema["properties"]["when"] = json!({
        "description": "Overlays for some option values, keyed as \"a=x\", \"a.field=x\" or \"a=x,b=y\".",
        "type": "object",
        "additionalProperties": { "$ref": "#" },
    });
    for kind in ["Output", "Check"] {
        schema["definitions"][kind]["properties"]["extends"] = json!({
            "description": "Another of its kind, whose values lie underneath this one's.",
            "type": "string",
        });
    }
    schema
}

fn drop_required(schema: &mut Value) {
    if let Some(object) = schema.as_object_mut() {
        object.remove("required");
        object.values_mut().for_each(drop_required);
    }
}
