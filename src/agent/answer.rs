//! Finds the JSON in a final message.

use serde_json::{Deserializer, Value};

/// Bounds the search in a long message that is full of braces.
const MOST_TRIES: usize = 1000;

/// The whole message if it is JSON; else its last object, since drafts and examples come first.
/// An object with all the keys that the schema requires is preferred.
pub fn find(message: &str, schema: Option<&Value>) -> Option<Value> {
    if let Ok(whole @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(message) {
        return Some(whole);
    }
    let mut objects = Vec::new();
    let mut read_to = 0;
    for (start, _) in message.match_indices('{').take(MOST_TRIES) {
        let mut values = Deserializer::from_str(&message[start..]).into_iter::<Value>();
        if start >= read_to
            && let Some(Ok(object)) = values.next()
        {
            read_to = start + values.byte_offset();
            objects.push(object);
        }
    }
    let required = schema.and_then(|schema| schema["required"].as_array());
    let fits = |object: &Value| {
        let mut keys = required.into_iter().flatten().filter_map(Value::as_str);
        keys.all(|key| object.get(key).is_some())
    };
    objects.into_iter().max_by_key(fits)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_however_it_is_wrapped() {
        let schema = json!({"required": ["a"]});
        for message in [
            r#"{"a": {"b": "}"}}"#,
            "Here:\r\n```json\r\n{\"a\": {\"b\": \"}\"}}\r\n```\r\nDone.",
            r#"Not {"a": 0} or { this }, but {"a": {"b": "}"}}, as in `fn f() {}`."#,
        ] {
            assert_eq!(find(message, Some(&schema)), Some(json!({"a": {"b": "}"}})));
        }
        assert_eq!(find("42", None), None);
    }
}
