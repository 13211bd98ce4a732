//! Pulling from a registry that does not behave.

use std::time::{Duration, Instant};

use olm_e2e::{Compression, Fault, Image, Layer, Pushed, Registry, block_on, json};
use olm_image::{Cause, Puller, PullerOptions};

use crate::{assert_says, noise, options, pull, puller, reference, stream};

/// Pushes a layer, and gives the part of a path that only requests for that layer have.
fn push(repository: &str, layer: &Layer) -> (Pushed, String) {
    let pushed = Registry::shared().push(&format!("{repository}:1"), &Image::new([layer.clone()]));
    let blob = format!("{repository}/blobs/{}", pushed.layers[0]);
    (pushed, blob)
}

fn layer() -> Layer {
    Layer::new().file("file", noise(600_000))
}

#[test]
fn a_short_retry_after_is_waited_for_and_a_long_one_is_reported() {
    let (pushed, blob) = push("throttled", &layer());
    Registry::shared().fail_times(&blob, 1, Fault::TooManyRequests(1));
    let started = Instant::now();
    pull(&puller(), &pushed.tagged).unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));

    Registry::shared().fail(&blob, Fault::TooManyRequests(3600));
    assert_says(&pull(&puller(), &pushed.tagged).unwrap_err(), "429");
    assert_eq!(Registry::shared().requests(&blob).len(), 3);
}

#[test]
fn server_errors_are_retried_a_few_times() {
    let (pushed, blob) = push("unavailable", &layer());
    Registry::shared().fail(&blob, Fault::Status(503));
    assert_says(&pull(&puller(), &pushed.tagged).unwrap_err(), "503");
    assert_eq!(Registry::shared().requests(&blob).len(), 4);
}

#[test]
fn a_dropped_download_is_resumed() {
    let (pushed, blob) = push("dropped", &layer());
    Registry::shared().fail_times(&blob, 2, Fault::Drop);
    assert!(stream(&puller(), &pushed.tagged).unwrap() == layer().tar());
    assert_eq!(Registry::shared().requests(&blob).len(), 3);

    Registry::shared().fail(&blob, Fault::Drop);
    assert_says(&stream(&puller(), &pushed.tagged).unwrap_err(), "lost the connection");
}

#[test]
fn a_stall_times_out_before_the_reply_and_within_it() {
    let (pushed, blob) = push("stalled", &layer());
    let hasty =
        Puller::new(PullerOptions { stall_timeout: Duration::from_millis(500), ..options() }).unwrap();
    for fault in [Fault::Stall, Fault::StallMidway] {
        Registry::shared().fail(&blob, fault);
        assert_says(&pull(&hasty, &pushed.tagged).unwrap_err(), "timed out");
    }
}

#[test]
fn wrong_bytes_are_blamed_on_the_digest_whatever_the_compression() {
    for compression in [Compression::Gzip, Compression::Zstd, Compression::None] {
        let (pushed, blob) = push("corrupted", &layer().compression(compression));
        Registry::shared().fail(&blob, Fault::WrongBytes);
        let expected = format!("wrong digest: expected {}", pushed.layers[0]);
        assert_says(&stream(&puller(), &pushed.tagged).unwrap_err(), &expected);
        assert_says(&pull(&puller(), &pushed.tagged).unwrap_err(), &expected);
    }
}

#[test]
fn a_walk_fails_if_the_stream_turns_out_wrong_after_its_last_entry() {
    let (pushed, blob) = push("late", &layer().compression(Compression::None));
    Registry::shared().fail(&blob, Fault::WrongBytes);
    let puller = puller();
    let image = block_on(puller.image(&reference(&pushed.tagged))).unwrap();
    let reader = block_on(async { puller.open_layer(&image, &image.layers[0]) });
    let walked = olm_image::walk(reader, u64::MAX, |_, _| std::io::Result::Ok(()));
    assert_says(&walked.unwrap_err(), "wrong digest");
}

#[test]
fn a_changed_manifest_is_refused() {
    let (pushed, _) = push("forged", &layer());
    Registry::shared().fail("forged/manifests", Fault::WrongBytes);
    for name in [&pushed.tagged, &pushed.pinned] {
        assert!(matches!(pull(&puller(), name).unwrap_err().cause(), Cause::WrongDigest { .. }));
    }
}

#[test]
fn a_blob_must_have_its_declared_size() {
    for size in [10, 10_000_000] {
        let resize = |manifest: &mut serde_json::Value| manifest["layers"][0]["size"] = json!(size);
        let pushed = Registry::shared().push_edited("resized:1", &Image::new([layer()]), resize);
        assert_says(&stream(&puller(), &pushed.pinned).unwrap_err(), &format!("size of {size} bytes"));
    }
}

#[test]
fn a_layer_that_was_pushed_truncated_is_an_error() {
    let (pushed, _) = push("truncated", &Layer::verbatim(&layer().stored()[..300_000]));
    assert_says(&stream(&puller(), &pushed.pinned).unwrap_err(), "is corrupt");
    assert!(pull(&puller(), &pushed.pinned).unwrap_err().is_permanent());

    let (pushed, _) = push("truncated", &Layer::verbatim(&layer().tar()[..300_032]));
    assert_says(&pull(&puller(), &pushed.pinned).unwrap_err(), "truncated");
}
