//! Files to canonical lines and values.

use std::io::{self, Read};

use olm_fbc::{Budget, Cause, Limits, Piece, Reader, blobs, documents};
use serde_json::json;

use crate::{Trickle, lines, read};

fn failure(file: impl AsRef<[u8]>) -> String {
    read(file.as_ref(), Limits::default()).expect_err("the file is invalid").to_string()
}

#[test]
fn json_is_written_as_go_writes_it() {
    for (value, canonical) in [
        (r#"{"b": 1, "a": {"z": [], "y": {}}, "b": 2}"#, r#"{"a":{"y":{},"z":[]},"b":2}"#),
        (r##"{"a!": 1, "a": 2, "#": 3, "\"": 4, "\u0061": 5}"##, r##"{"\"":4,"#":3,"a":5,"a!":1}"##),
        (r#""\u003c\/\u0026\u00e9\u007f""#, "\"</&é\u{7f}\""),
        (r#""\u0008\u000C\u000a\u001F\u0022""#, r#""\b\f\n\u001f\"""#),
        ("\"\u{2028}\u{2029}\"", r#""\u2028\u2029""#),
        (r#""\ud83d\ude00 \ud83d \ude00\ud83d\u0041""#, "\"😀 \u{fffd} \u{fffd}\u{fffd}A\""),
        ("[1.0, 1.50, -0, -0.0, 1E3, 0.000001, 1e-7, 1e-999]", "[1,1.5,-0,-0,1000,0.000001,1e-7,0]"),
        ("[1e20, 1e21, 9007199254740993]", "[100000000000000000000,1e+21,9007199254740992]"),
        ("9223372036854775807", "9223372036854776000"),
    ] {
        assert_eq!(lines(format!(r#"{{"v": {value}}}"#)), format!("{{\"v\":{canonical}}}\n"));
    }
    assert_eq!(lines(b"{\"v\": \"\xff\xe2\x82\"}"), "{\"v\":\"\u{fffd}\u{fffd}\u{fffd}\"}\n");
}

#[test]
fn yaml_scalars_resolve_as_in_go() {
    for (values, canonical) in [
        ("yes, Off, y, N, TRUE, tRue, 'yes'", r#"true,false,true,false,true,"tRue","yes""#),
        ("~, Null, nil", r#"null,null,"nil""#),
        ("0644, 0o17, 0x1F, -0b11, 1_000, +1, 08, -0", "420,15,31,-3,1000,1,8,0"),
        ("1.10, .5, 1., 1e3, 4.12.0, 1e999", r#"1.1,0.5,1,1000,"4.12.0","1e999""#),
        ("+inf, -nan, 0x, 0x+1, _1, 1:30", r#""+inf","-nan","0x","0x+1","_1","1:30""#),
        ("2024-01-02, 2024-01-02T03:04:05Z", r#""2024-01-02","2024-01-02T03:04:05Z""#),
        ("!!str 1, !!int '2', !!float 3, !mine 4, !!binary aGk=", r#""1",2,3,"4","hi""#),
        ("{on: a, 1: b, 1.50: c, 1e6: d, '<<': e}", r#"{"1":"b","1.5":"c","1e+06":"d","<<":"e","true":"a"}"#),
    ] {
        assert_eq!(lines(format!("v: [{values}]")), format!("{{\"v\":[{canonical}]}}\n"));
    }
}

#[test]
fn merge_keys_aliases_and_duplicates_follow_go() {
    let file =
        "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: &two 2}\nc: {p: 0, <<: [*a, *b], r: 3, *two : 4, s: 1, s: *a}";
    let (_, value) = documents(file.as_bytes(), Limits::default()).unwrap().remove(0);
    assert_eq!(value["c"], json!({"p": 1, "q": 1, "r": 3, "2": 4, "s": {"p": 1, "q": 1}}));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "{\"a\":\"x y\"}\n{\"b\":\"z\\n\"}\n";
    for file in [
        "a: x y\n---\nb: |\n  z",
        "\u{feff}a: x y\r\n--- # next\r\nb: |\r\n  z\r\n",
        "# top\n---\n---\n  a: 'x\ny'\n...\n---\nnull\n---\nb: \"z\\n\" # end\n---\n",
        "%YAML 1.1\n---\na: x y\n...\n%YAML 1.1\n--- {b: \"z\\n\"}\n",
        "a: x y\r---\rb: |\r  z\r",
        "\u{feff}\r\n{\"a\":\r\n\t\"x y\"}{\"b\": \"z\\n\"}\r\n",
        "{a: x y}\n---\n{\"b\": \"z\\n\",}",
        "{\"a\": \"x y\"} # first\n---\n{\"b\": \"z\\n\"}",
        "{\"a\": \"x y\"}\n---\nb: |\n  z\n",
    ] {
        assert_eq!(lines(file), clean, "{file:?}");
        assert_eq!(read(Trickle(file.as_bytes(), 1), Limits::default()).unwrap(), clean, "{file:?}");
    }
    for empty in ["", "\n \n", "# nothing", "\u{feff}", "---"] {
        assert_eq!(lines(empty), "");
    }
}

#[test]
fn an_error_names_its_line_and_cause() {
    for (file, message) in [
        ("a: 1\n---\n\nName: [x]", r#"line 4: "name" must be a string, found a list"#),
        ("{}\n{\"schema\": null}", r#"line 2: "schema" must be a string, found null"#),
        ("{\"a\": 1, \"A\": 2}", r#"line 1: the keys "A" and "a" differ only in case"#),
        ("# Title\n\nSome prose.", "line 3: a blob must be an object, found a string"),
        ("{}\n{}\n{\n\"a\": 1,\n}", "line 5: invalid JSON: expected a key in double quotes, found '}'"),
        ("{\n\"a\": [1,\n", "line 3: invalid JSON: expected a value, found the end of the file"),
        ("{\"a\": 1,}\n{\"b\": 2}", "line 1: invalid JSON: expected a key in double quotes"),
        (
            "{}{}{\"a\": \"x\ny\"}",
            "line 1: invalid JSON: expected '\"' to close the string, found the end of the line",
        ),
        ("{}{}{\"a\": \"\\x\"}", "line 1: unknown escape \\x"),
        ("{}{}{\"a\": 01}", r#"line 1: "01" is not a JSON number"#),
        ("{}{}{\"a\": 1e999}", r#"line 1: the number "1e999" is out of range"#),
        ("a: 1\n---\na: 1\n  b: 2", "line 4: invalid YAML"),
        ("a: 1\nb: {{ value }}", "line 2: a key must be a string"),
        ("a: 1\n~: 2", "line 2: a key cannot be empty or null"),
        ("a: .inf", "line 1: JSON has no .inf"),
        ("a: !!int x", r#"line 1: "x" is not a valid !!int"#),
        ("a: &a [*a]", "line 1: an alias refers to a value that contains it"),
        ("<<: 1", "line 1: the merge key << needs an object"),
    ] {
        assert!(failure(file).starts_with(message), "{file:?} gave {}", failure(file));
    }
    assert_eq!(failure(b"a: 1\nb: \xe9"), "line 2: the file is not UTF-8 text");
    assert_eq!(failure(b"\xff\xfea\0"), "line 1: the file is UTF-16; save it as UTF-8");
}

#[test]
fn a_failing_source_is_not_blamed_on_the_file() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    for start in ["{\"a\": ", "a: 1\n"] {
        let mut blobs = blobs(start.as_bytes().chain(Broken), Limits::default());
        assert!(matches!(blobs.next().unwrap().unwrap_err().cause, Cause::Io(_)));
        assert!(blobs.next().is_none());
    }
}

#[test]
fn an_endless_document_is_refused_at_the_blob_limit() {
    let limits = Limits { blob_bytes: 100_000, ..Limits::default() };
    for (start, filler) in
        [("{\"a\": \"", b'x'), ("{}{}{\"a\": ", b'1'), ("{", b' '), ("a: ", b'x'), ("", b'\n')]
    {
        let error = read(start.as_bytes().chain(io::repeat(filler)), limits).unwrap_err();
        assert_eq!(error.cause.to_string(), "the document is larger than the blob limit of 100000 bytes");
    }
    for blob in ["{\"a\":1}\n", "---\na: 1\n", "a: 1\n... # end\n"] {
        assert_eq!(read(blob.repeat(20_000).as_bytes(), limits).unwrap().lines().count(), 20_000);
    }
}

#[test]
fn a_blob_of_tiny_values_is_refused_before_it_outgrows_the_limit_in_memory() {
    let anchors = format!("a: [{}]", "&a 0,".repeat(10_000));
    for file in [format!("{{\"a\": [{}0]}}", "0,".repeat(100_000)), "--- {}\r".repeat(10_000), anchors] {
        let error = read(file.as_bytes(), Limits { blob_bytes: 1 << 20, ..Limits::default() }).unwrap_err();
        assert!(matches!(error.cause, Cause::TooManyValues(_)) && error.cause.is_size_limit());
    }
}

#[test]
fn nesting_is_limited_in_every_style() {
    let flow = |depth: usize| format!("{}{}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let styles: [&dyn Fn(usize) -> String; 4] = [
        &|depth| format!("{{\"a\": {}}}", flow(depth)),
        &|depth| format!("a: {}", flow(depth)),
        &|depth| format!("a:\n {}x", "- ".repeat(depth - 1)),
        &|depth| format!("a: &a {}\nb: [*a]", flow(depth - 1)),
    ];
    for style in styles {
        lines(style(512));
        documents(style(512).as_bytes(), Limits::default()).unwrap();
        for depth in [513, 100_000] {
            assert!(failure(style(depth)).ends_with("nesting limit of 512"));
        }
    }
}

#[test]
fn aliases_cannot_expand_past_the_blob_limit() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9));
    let nested = |levels| format!("---\nl0: &l0 text\n{}", (1..levels).map(level).collect::<String>());
    assert!(failure(nested(30)).ends_with("YAML aliases expand to more than the blob limit of 64 MiB"));

    let limits = Limits { blob_bytes: 100_000, ..Limits::default() };
    documents(nested(4).as_bytes(), limits).unwrap();
    let error = documents(nested(4).repeat(10).as_bytes(), limits).unwrap_err();
    assert!(matches!(error.cause, Cause::TooManyAliases(_)));
}

#[test]
fn documents_count_for_what_their_values_take_in_memory() {
    let spent = |item: &str, count: usize| {
        let mut budget = Budget::new(Limits::default());
        let file = format!("a: &a {{b: 0}}\nlist: [{}]", vec![item; count].join(","));
        budget.documents(file.as_bytes()).unwrap();
        budget.spent()
    };
    // A value is 32 bytes, a short text 32 more, and an object's first node 640.
    for (item, bytes) in [("0", 32), ("{}", 32), ("text", 64), ("[0]", 80), ("{b: 0}", 704), ("*a", 704)] {
        assert_eq!(spent(item, 200) - spent(item, 100), 100 * bytes, "{item}");
    }
}

#[test]
fn files_share_a_budget_and_get_nothing_back() {
    let mut budget = Budget::new(Limits { parsed_bytes: 1 << 20, ..Limits::default() });
    let file = "{\"a\": 0}\n".repeat(1000);
    assert_eq!(budget.documents(file.as_bytes()).unwrap().len(), 1000);
    assert_eq!(
        budget.documents(file.as_bytes()).unwrap_err().to_string(),
        "line 395: once parsed, the documents up to here take more memory than the limit of 1 MiB"
    );
    assert!(matches!(budget.documents(b"0").unwrap_err().cause, Cause::TooLargeParsed(_)));
}

#[test]
fn documents_keep_their_lines_and_exact_integers() {
    let expected = [(2, json!({"n": i64::MAX, "x": 1})), (4, json!([1]))];
    for file in [
        "\n{\"n\": 9223372036854775807, \"x\": 1.0}\n\n[1]",
        "\n{'n': 9223372036854775807, x: 1.0}\n---\n- 1",
    ] {
        assert_eq!(documents(file.as_bytes(), Limits::default()).unwrap(), expected);
    }
}

#[test]
fn a_blob_carries_what_an_index_needs() {
    let file = "
SCHEMA: olm.bundle
package: ant
name: ant.v1
properties:
- {type: olm.gvk, value: {group: example.com, version: v1, kind: Nest}}
- {type: olm.gvk, value: {group: example.com, version: v1, kind: Nest}}
- {type: olm.gvk, value: broken}
- {type: olm.gvk.required, value: {group: example.com, version: v1, kind: Soil}}
- {type: olm.label, value: {label: social}}
---
{schema: olm.package, name: ant}";
    let pieces: Vec<Piece> = Reader::new(file.as_bytes(), Limits::default()).map(Result::unwrap).collect();
    let [bundle, package] =
        <[Piece; 2]>::try_from(pieces).unwrap().map(|piece| piece.parse().unwrap().remove(0));
    assert_eq!(
        (bundle.line, &*bundle.schema, &*bundle.name, bundle.owner()),
        (2, "olm.bundle", "ant.v1", "ant")
    );
    assert_eq!(bundle.provides.iter().map(ToString::to_string).collect::<Vec<_>>(), ["example.com/v1 Nest"]);
    assert_eq!(bundle.labels, ["social"]);
    assert_eq!(bundle.property_types, ["olm.gvk", "olm.gvk.required", "olm.label"]);
    assert_eq!((package.line, &*package.package, package.owner()), (12, "", "ant"));
}

#[test]
fn a_no_break_space_and_a_comment_in_json_are_named() {
    for (file, line, says) in [
        ("a: 1\nb:\u{a0}2\nc: 3\n", 2, "no-break space"),
        ("a: 1\n---\nb:\n  - c\n\u{a0} - d\ne: 1\n", 5, "no-break space"),
        ("// notes\n{\n  \"a\": 1\n}\n", 1, "comment"),
        ("{}\n{}\n{\"a\": 1, // why\n}", 3, "comment"),
        ("{}\n{}\n{\"a\":\u{a0}1}", 3, "no-break space"),
    ] {
        let said = failure(file);
        assert!(said.contains(&format!("line {line}: ")) && said.contains(says), "{file:?}: {said}");
    }
}

#[test]
fn strays_are_found_where_they_parse_but_not_within_text() {
    use olm_fbc::Stray::{self, Comment, NoBreakSpace};
    for (file, expected) in [
        ("a:\n\u{a0}\u{a0}b: 1\n", Some((2, NoBreakSpace))),
        ("a:\n  -\u{a0}b\n", Some((2, NoBreakSpace))),
        ("- a: |-\n    \u{a0}text\n  b:\u{a0}c\n", Some((3, NoBreakSpace))),
        ("{\n  \"a\": 1, /* why */\n  \"b\": 2}", Some((2, Comment))),
        ("a: 10\u{a0}km\nb: >\n  \u{a0}c:\u{a0}d\n\n  // e\n# f:\u{a0}g\n", None),
        ("{\"a\": \"\\\" // b\", c: https://d, e: \"f:\u{a0}\"} # // g", None),
    ] {
        assert_eq!(Stray::find(file.as_bytes()), expected, "{file:?}");
    }
}
