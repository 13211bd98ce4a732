//! Asks the API server whose a token is, and what they may do.

use std::time::Duration;

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{
        NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
    },
};
use kube::{Api, Client, api::PostParams};

use super::{Access, Denial};

const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Reviewer {
    client: Client,
    audience: Option<String>,
}

impl Reviewer {
    pub(super) fn new(client: Client, audience: Option<String>) -> Self {
        Self { client, audience }
    }

    pub(super) async fn review(&self, token: &str, access: Access) -> Result<(), Denial> {
        let verdict = async {
            let Some(user) = self.authenticate(token).await? else { return Ok(Err(Denial::InvalidToken)) };
            let name = user.username.clone().unwrap_or_default();
            let allowed = self.authorize(user, &access).await?;
            Ok::<_, kube::Error>(allowed.then_some(()).ok_or(Denial::Forbidden { user: name, access }))
        };
        let error = match tokio::time::timeout(PATIENCE, verdict).await {
            Ok(Ok(verdict)) => return verdict,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(error, "cannot review a token");
        Err(Denial::Unavailable)
    }

    /// The API server's own audience has no name that we could know: naming none asks for it.
    async fn authenticate(&self, token: &str) -> kube::Result<Option<UserInfo>> {
        if let Some(audience) = &self.audience
            && let Some(user) = self.authenticate_for(token, Some(audience)).await?
        {
            return Ok(Some(user));
        }
        self.authenticate_for(token, None).await
    }

    async fn authenticate_for(
        &self,
        token: &str,
        audience: Option<&String>,
    ) -> kube::Result<Option<UserInfo>> {
        let spec =
            TokenReviewSpec { token: Some(token.into()), audiences: audience.map(|a| vec![a.clone()]) };
        let review = TokenReview { spec, ..Default::default() };
        let reply = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        let status = reply.status.unwrap_or_default();
        // An authenticator that knows nothing of audiences accepts a token whatever was asked.
        let meant_for_us = audience.is_none_or(|ours| status.audiences.iter().flatten().any(|a| a == ours));
        Ok(status.user.filter(|_| status.authenticated == Some(true) && meant_for_us))
    }

    async fn authorize(&self, user: UserInfo, access: &Access) -> kube::Result<bool> {
        let mut spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            ..Default::default()
        };
        let verb = Some("get".into());
        match access {
            Access::Path(path) => {
                spec.non_resource_attributes =
                    Some(NonResourceAttributes { path: Some((*path).into()), verb });
            }
            Access::Subresource { group, resource, subresource, name } => {
                spec.resource_attributes = Some(ResourceAttributes {
                    group: Some((*group).into()),
                    resource: Some((*resource).into()),
                    subresource: Some((*subresource).into()),
                    name: Some(name.clone()),
                    verb,
                    ..Default::default()
                });
            }
        }
        let review = SubjectAccessReview { spec, ..Default::default() };
        let reply = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        Ok(reply.status.is_some_and(|status| status.allowed))
    }
}
