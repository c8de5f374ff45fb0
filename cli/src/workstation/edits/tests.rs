use serde_json::json;

use super::*;

fn settings() -> Vec<Piece> {
    Piece::leaves(json!({"model": "opus", "permissions": {"allow": ["Read", "Edit", "Read"], "deny": []}, "env": {}}))
}

fn config() -> Vec<Piece> {
    vec![
        Piece::toml(&["mcp_servers", "a.b"], json!({"command": "x", "env": {"K": "v"}})),
        Piece::toml(&["model"], json!("m")),
    ]
}

fn section() -> Vec<Piece> {
    vec![Piece::Lines("<!-- a -->\nBe brief.\n<!-- /a -->\n".to_owned())]
}

fn added(before: &str, pieces: Vec<Piece>) -> (String, Added) {
    let added = add(Some(before.as_bytes()), "a", pieces).unwrap();
    (String::from_utf8(added.bytes.clone().unwrap()).unwrap(), added)
}

fn peeled(layer: &Layer, current: &str) -> (Option<String>, usize) {
    let (bytes, missing) = layer.peel(Some(current.as_bytes())).unwrap();
    (bytes.map(|bytes| String::from_utf8(bytes).unwrap()), missing.len())
}

const JSON_FILES: &[&str] = &[
    "{}",
    "{\"theme\":\"dark\"}",
    "{\n    \"permissions\": {\n        \"allow\": [\"Read\"]\n    }\n}\n",
    "{\n\t\"permissions\": {\n\t\t\"allow\": [\n\t\t\t\"é\"\n\t\t]\n\t}\n}",
    "\u{feff}{\r\n  \"theme\": 1.50,\r\n  \"permissions\": {}\r\n}\r\n",
    "// mine\n{\n  \"theme\": \"a/b\", /* why, */\n  \"permissions\": {\"allow\": [\"x\",],}, // last\n}\n",
];

#[test]
fn json_takes_the_pieces_and_gives_them_back_whether_or_not_it_was_edited() {
    for before in JSON_FILES {
        let (after, Added { layer, clashes, .. }) = added(before, settings());
        let (_, value) = crate::documents::parse_json_object(decode(after.as_bytes()).unwrap().0).ok().unwrap();
        let allowed = value["permissions"]["allow"].as_array().unwrap();
        assert!(allowed.ends_with(&[json!("Read"), json!("Edit")]) && value["model"] == "opus", "{after}");
        assert_eq!(clashes, []);
        assert_eq!(after.contains('\r'), after.contains("\r\n") && !after.replace("\r\n", "").contains('\n'));
        assert_eq!(peeled(&layer, &after), (Some(before.to_string()), 0));
        assert_eq!(peeled(&layer, &format!("{after}\n// later")), (Some(format!("{before}\n// later")), 0));
    }
}

#[test]
fn json_follows_the_layout_that_it_finds() {
    let (after, _) = added("{\n\t\"a\": [1]\n}\n", Piece::leaves(json!({"a": [2], "b": {"c": true}})));
    assert_eq!(after, "{\n\t\"a\": [1, 2],\n\t\"b\": {\n\t\t\"c\": true\n\t}\n}\n");
}

#[test]
fn what_the_user_has_or_changes_is_theirs() {
    let (after, Added { layer, clashes, .. }) = added(r#"{"model": "mine", "env": 1}"#, settings());
    assert_eq!(clashes.iter().map(Piece::label).collect::<Vec<_>>(), ["model", "env"]);
    let edited = after.replace(r#""Read","Edit""#, r#""Mine","Read","Edit(src)""#);
    let left = r#"{"model": "mine", "env": 1, "permissions": {"allow":["Mine","Edit(src)"]}}"#;
    assert_eq!(peeled(&layer, &edited), (Some(left.to_owned()), 1));
}

#[test]
fn a_file_that_was_made_goes_again_even_if_it_was_reformatted() {
    for pieces in [settings(), config(), section()] {
        let Added { bytes, layer, .. } = add(None, "a", pieces).unwrap();
        let text = String::from_utf8(bytes.unwrap()).unwrap();
        assert_eq!(peeled(&layer, &text), (None, 0));
        assert_eq!(peeled(&layer, &text.replace('\n', "\r\n")), (None, 0));
    }
}

#[test]
fn lines_go_at_an_end_and_leave_the_rest() {
    for pieces in [config(), section()] {
        for before in ["", "# mine", "# mine\n", "\u{feff}# mine\r\n[tui]\r\na = 1\r\n"] {
            let (after, Added { layer, .. }) = added(before, pieces.clone());
            assert_eq!(peeled(&layer, &after), (Some(before.to_owned()), 0));
            assert_eq!(added(&after, pieces.clone()).0, after);
            if before.ends_with('\n') {
                assert_eq!(peeled(&layer, &format!("{after}# later\n")), (Some(format!("{before}# later\n")), 0));
            }
        }
    }
    let (after, Added { layer, .. }) = added("[tui]\na = 1\n", config());
    let table: toml::Table = after.parse().unwrap();
    assert_eq!((table["model"].as_str(), table["mcp_servers"]["a.b"]["command"].as_str()), (Some("m"), Some("x")));
    let (left, missing) = peeled(&layer, &format!("{after}MINE = \"1\"\n"));
    assert!(missing == 1 && left.unwrap().ends_with("K = \"v\"\nMINE = \"1\"\n"));
}

#[test]
fn a_file_that_cannot_take_them_is_refused() {
    let cases: [(&[u8], _, _); 5] = [
        (b"{\n\"a\": }", settings(), "line 2"),
        (b"[]", settings(), "object"),
        (b"\xff\xfe#\0", section(), "UTF-8"),
        (b"a = ", config(), "line 1"),
        (b"mcp_servers = {}", config(), "header"),
    ];
    for (before, pieces, cause) in cases {
        let error = format!("{:#}", add(Some(before), "a", pieces).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}
