//! The shared crates and the harness itself, against a real registry and a real API server.

mod election;
mod harness;
mod kube_client;
mod layers;
mod listener;
mod pulling;
mod registry_faults;

use olm_e2e::{block_on, certificates};
use olm_image::{Error, Files, ImageRef, Limits, Puller, PullerOptions};

fn options() -> PullerOptions {
    PullerOptions { ca_dir: Some(certificates().ca_dir.clone()), ..PullerOptions::default() }
}

fn puller() -> Puller {
    Puller::new(options()).expect("the options are valid")
}

fn reference(text: &str) -> ImageRef {
    text.parse().expect("the reference is valid")
}

fn pull(puller: &Puller, image: &str) -> Result<Files, Error> {
    block_on(puller.pull_files(&reference(image), Limits::default()))
}

/// The uncompressed bytes of an image's first layer, by way of the streaming reader.
fn stream(puller: &Puller, image: &str) -> std::io::Result<Vec<u8>> {
    let mut reader = block_on(async {
        let image = puller.image(&reference(image)).await.expect("the manifest can be pulled");
        puller.open_layer(&image, &image.layers[0])
    });
    let mut bytes = Vec::new();
    std::io::copy(&mut reader, &mut bytes).map(|_| bytes)
}

/// Bytes that do not compress, so that a layer of them spans many chunks.
fn noise(length: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1u64), |state| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    states.map(|state| (state >> 56) as u8).take(length).collect()
}

#[track_caller]
fn assert_says(error: &impl ToString, text: &str) {
    let message = error.to_string();
    assert!(message.contains(text), "{message:?} should contain {text:?}");
}
