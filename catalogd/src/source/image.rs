//! A catalog in an OCI image, or in a plain artifact of catalog files.

use olm_image::{ImageRef, Puller, clean_path};

use super::Opened;
use crate::{failure::Failure, ingest::Intake};

const DIRECTORY_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

pub(super) async fn open(puller: &Puller, reference: &ImageRef) -> Result<Opened, Failure> {
    let image = puller.image(reference).await?;
    let labelled = image.labels.get(DIRECTORY_LABEL).map(|path| clean_path(path));
    let Some(directory) = labelled.or_else(|| image.is_artifact.then(String::new)) else {
        let why = format!("image {reference} is not a catalog: it lacks the label {DIRECTORY_LABEL}");
        return Err(Failure::Blocked(why));
    };
    let puller = puller.clone();
    let feed = move |intake: &mut Intake| {
        image.layers.iter().try_for_each(|layer| match &layer.file {
            Some(path) => intake.stream(path.clone(), puller.open_layer(&image, layer)),
            None => intake.layer(puller.open_layer(&image, layer)),
        })
    };
    Ok(Opened { directory, feed: Box::new(feed) })
}
