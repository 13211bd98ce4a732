//! How layers merge into files, and what hostile ones cannot do.

use std::{io, rc::Rc};

use olm_e2e::Layer;
use olm_image::{Tree, walk};
use proptest::{
    collection::vec,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::assert_says;

/// The files below `directory`, each as `path=content`.
fn merged(layers: &[Layer], directory: &str) -> io::Result<Vec<String>> {
    let mut tree = Tree::default();
    for layer in layers {
        tree.begin_layer();
        walk(&layer.tar()[..], u64::MAX, |entry, content| {
            tree.apply(entry, Some(Rc::new(io::read_to_string(content)?)));
            io::Result::Ok(())
        })?;
    }
    Ok(tree.files(directory)?.iter().map(|(path, content)| format!("{path}={content}")).collect())
}

#[test]
fn whiteouts_hide_lower_layers_and_not_their_own() {
    let lower = Layer::of([("a/old", "1"), ("b/old", "1"), ("b-not/old", "1"), ("c", "1"), ("d", "1")]);
    let upper = Layer::of([
        ("a/new", "2"),
        ("a/.wh..wh..opq", ""),
        (".wh.b", ""),
        (".wh.c", ""),
        ("d", "2"),
        (".wh.d", ""),
    ]);
    assert_eq!(merged(&[lower, upper], "").unwrap(), ["a/new=2", "b-not/old=1", "d=2"]);
}

#[test]
fn each_layer_can_white_out_the_same_directory() {
    let layer = |name| Layer::of([(name, "1"), ("d/.wh..wh..opq", ""), ("d/.wh..wh..opq", "")]);
    assert_eq!(merged(&[layer("d/a"), layer("d/b"), layer("d/c")], "").unwrap(), ["d/c=1"]);
}

#[test]
fn files_and_directories_replace_each_other() {
    let lower = Layer::of([("a/inner", "1"), ("b", "1"), ("c", "1"), ("d/kept", "1")]);
    let upper = Layer::of([("a", "2"), ("b/inner", "2")]).directory("c").directory("d");
    assert_eq!(merged(&[lower, upper], "").unwrap(), ["a=2", "b/inner=2", "d/kept=1"]);
}

#[test]
fn a_symlink_sees_the_last_content_and_a_hard_link_the_first() {
    let lower =
        Layer::new().file("d/f", "1").hard_link("hard", "d/f").symlink("d/soft", "f").symlink("dir", "/d");
    let upper = Layer::new().file("dir/f", "2");
    assert_eq!(
        merged(&[lower, upper], "").unwrap(),
        ["d/f=2", "d/soft=2", "dir/f=2", "dir/soft=2", "hard=1"]
    );
}

#[test]
fn links_that_leave_dangle_or_loop_are_left_out() {
    let layer = Layer::of([("etc/secret", "s"), ("configs/f", "1")])
        .symlink("configs/out", "../etc/secret")
        .symlink("configs/far", "../../../etc")
        .symlink("configs/dangling", "nothing")
        .symlink("configs/ping", "pong")
        .symlink("configs/pong", "ping")
        .symlink("configs/sub/up", "..");
    assert_eq!(merged(&[layer], "configs").unwrap(), ["f=1"]);
}

#[test]
fn links_that_multiply_a_tree_are_refused() {
    let doubling = (0..30).fold(Layer::new().file("30/f", "x"), |layer, level| {
        let next = format!("/{}", level + 1);
        layer.symlink(&format!("{level}/a"), &next).symlink(&format!("{level}/b"), &next)
    });
    assert_says(&merged(&[doubling], "").unwrap_err(), "links to directories add more than");
}

#[test]
fn huge_names_and_other_formats_are_refused() {
    assert_says(&merged(&[Layer::new().file(&"n".repeat(5000), "")], "").unwrap_err(), "a path in the layer");
    assert_says(&merged(&[Layer::new().file(&"n".repeat(2 << 20), "")], "").unwrap_err(), "a tar header");
    let text = "this is no archive\n".repeat(100);
    assert_says(&walk(text.as_bytes(), u64::MAX, |_, _| io::Result::Ok(())).unwrap_err(), "not a valid tar");
}

#[test]
fn no_entries_give_a_path_outside_the_root() {
    let path = r"/?((a|b|\.|\.\.|\.wh\.a|\.wh\.\.\.|\.wh\.\.wh\.\.opq|)/){0,3}(a|b|\.\.|\.wh\.b)";
    let config = Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&vec((0..3, path, path), 0..12), |entries| {
        let layer = entries.iter().fold(Layer::new(), |layer, (kind, path, target)| match kind {
            0 => layer.file(path, ""),
            1 => layer.symlink(path, target),
            _ => layer.hard_link(path, target),
        });
        for file in merged(&[layer.clone(), layer], "")? {
            let mut parts = file.trim_end_matches('=').split('/');
            proptest::prop_assert!(parts.all(|part| !matches!(part, "" | "." | "..")), "{}", file);
        }
        Ok(())
    });
    outcome.unwrap();
}
