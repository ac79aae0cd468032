//! The JSON Schema of a recipe file, for editors.

use serde_json::{Value, json};

use super::model::Definition;

/// A file may hold any part of a recipe, since `use`, `when` and `extends` supply the rest.
pub fn json_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07();
    let mut schema = settings.into_generator().into_root_schema_for::<Definition>().to_value();
    allow_merging(&mut schema);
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

fn allow_merging(schema: &mut Value) {
    if let Some(object) = schema.as_object_mut() {
        object.remove("required");
        object.values_mut().for_each(allow_merging);
        let is_array = |kind: &Value| *kind == "array" || kind[0] == "array";
        if object.get("type").is_some_and(is_array) {
            object.insert("type".into(), json!(["array", "object"]));
            object.insert("properties".into(), json!({ "append": { "type": "array" } }));
            object.insert("additionalProperties".into(), json!(false));
        }
    }
}
