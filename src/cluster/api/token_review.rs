//! Asks the API server whose token a sidecar has shown.

use kube::Client;
use serde_json::json;

use super::{Failure, requests};
use crate::cluster::relay::protocol::AUDIENCE;

const PATH: &str = "/apis/authentication.k8s.io/v1/tokenreviews";

/// The namespace of the token's service account. `None` unless it is valid, and meant for podnamed.
pub async fn review(client: &Client, token: &str) -> Result<Option<Box<str>>, Failure> {
    let review = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "spec": {"token": token, "audiences": [AUDIENCE]},
    });
    let status = &requests::create(client, PATH, &review).await?["status"];
    // An authenticator that knows no audiences accepts tokens that are meant for the API server.
    let mut audiences = status["audiences"].as_array().into_iter().flatten();
    let is_valid = status["authenticated"] == true && audiences.any(|it| it == AUDIENCE);
    let user = status["user"]["username"].as_str().filter(|_| is_valid);
    Ok(user.and_then(namespace_of).map(Box::from))
}

pub fn namespace_of(user: &str) -> Option<&str> {
    let (namespace, _) = user
        .strip_prefix("system:serviceaccount:")?
        .split_once(':')?;
    Some(namespace).filter(|it| crate::dns::zone::is_label(it))
}
