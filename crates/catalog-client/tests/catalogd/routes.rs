//! Each route, and resolution from end to end.

use std::sync::Arc;

use futures::TryStreamExt;
use olm_api::ClusterExtension;
use olm_catalog_client::{Body, Error, MetasFilter};
use olm_e2e::{block_on, json};
use olm_resolve::{Api, FailureKind, Member, Platform, Trait, World};

use crate::server::*;

async fn lines(body: Result<Body, Error>) -> Result<usize, Error> {
    Ok(body?.try_collect::<Vec<_>>().await?.concat().iter().filter(|&&byte| byte == b'\n').count())
}

#[test]
fn every_route_can_be_read() -> Result<(), Error> {
    let (server, catalog) = Server::start(&packages(&["ant", "bee", "odd/name?"]));
    let client = server.client();
    block_on(async {
        assert_eq!(lines(client.all(&catalog).await).await?, 9);
        let filter = MetasFilter { schema: Some("olm.bundle"), package: Some("bee"), name: None };
        assert_eq!(lines(client.metas(&catalog, filter).await).await?, 1);

        let first = client.packages(&catalog, None, 1, None).await?;
        let second = client.packages(&catalog, None, 1, first.next.as_deref()).await?;
        assert_eq!((first.total, second.packages[0].name.as_str()), (3, "bee"));
        assert_eq!(client.packages(&catalog, Some("ant"), 10, None).await?.total, 1);

        assert_eq!(client.package(&catalog, "odd/name?").await?.unwrap().bundles.len(), 1);
        assert!(client.package(&catalog, "absent").await?.is_none());
        assert!(matches!(client.package(&catalog, "..").await, Err(Error::Address(_))));
        assert_eq!(client.icon(&catalog, "ant").await?, Some(("image/png".into(), b"icon".into())));
        assert_eq!(client.icon(&catalog, "absent").await?, None);

        assert_eq!(
            client.providers(&catalog, &Trait::Api(Api::new("bee", "v1", "Kite"))).await?[0].bundle,
            "bee.v1"
        );
        assert_eq!(client.providers(&catalog, &Trait::Api(Api::new("bee", "v2", "Kite"))).await?, []);
        assert_eq!(client.providers(&catalog, &Trait::Label("none".into())).await?, []);
        assert_eq!(client.providers(&catalog, &Trait::Property("olm.gvk".into())).await?.len(), 3);
        assert_eq!(client.graphql(&catalog, "{ __typename }").await?["data"]["__typename"], "Query");
        Ok(())
    })
}

#[test]
fn resolving_fetches_each_package_of_a_chain_once_and_retries_a_catalog_that_is_down() {
    let link = |number: usize| {
        package(&format!("p{number}"), (number < 79).then(|| format!("p{}", number + 1)).as_deref())
    };
    let (server, catalog) = Server::start(&[(0..80).flat_map(link).collect(), packages(&["other"])].concat());
    let spec =
        json!({"namespace": "n", "source": {"sourceType": "Catalog", "catalog": {"packageName": "p0"}}});
    let extension = ClusterExtension::new("p0", serde_json::from_value(spec).unwrap());
    let members = [Member::new(extension.into(), &olm_api::History::default())].into_iter().collect();
    let kubernetes = semver::Version::new(1, 34, 0);
    let platform = Platform { kubernetes, openshift: None, apis: Arc::default(), now: Default::default() };
    let world = World { members: &members, catalogs: &[catalog.into()], platform: &platform };

    let client = server.client();
    for requests in [80, 0] {
        let resolution = block_on(client.resolve("p0", &world));
        assert_eq!((resolution.result.unwrap().create.len(), server.requests()), (79, requests));
        assert_eq!(resolution.recheck_at, None);
    }
    server.process.kill();
    let resolution = block_on(server.client().resolve("p0", &world));
    assert_eq!(resolution.result.unwrap_err().kind, FailureKind::CatalogDown);
    assert!(resolution.recheck_at > Some(platform.now));
}
