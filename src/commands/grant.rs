//! `podnamed grant`: binds a ClusterRole to the service accounts of some namespaces, for the chart.
//! Helm cannot own those bindings, because it fails on an object in a deleted namespace.

use std::time::Duration;

use clap::{Arg, ArgMatches, Command};
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request};
use serde_json::{Value, json};

use super::error::Error;
use super::output::print;
use super::runtime::block_on;
use crate::cluster::{Access, causes};
use crate::config::parse;

const RBAC: &str = "rbac.authorization.k8s.io";
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn command() -> Command {
    Command::new("grant")
        .about("Bind a ClusterRole in these namespaces and in no others; the chart runs it")
        .hide(true)
        .arg(
            Arg::new("role")
                .long("role")
                .value_name("NAME")
                .required(true)
                .value_parser(|text: &str| parse::name(text).map(|_| text.to_owned()))
                .help("The ClusterRole. The bindings have its name, and are deleted with it"),
        )
        .arg(
            Arg::new("namespaces")
                .value_name("NAMESPACE")
                .num_args(1..)
                .required(true)
                .value_parser(parse::label),
        )
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let role = matches.get_one::<String>("role").map_or("", String::as_str);
    let namespaces = matches.get_many::<String>("namespaces").into_iter();
    let namespaces = Vec::from_iter(namespaces.flatten().map(String::as_str));
    block_on(async { grant(&Access::new(None).await?, role, &namespaces).await })
}

async fn grant(access: &Access, role: &str, namespaces: &[&str]) -> Result<(), Error> {
    let say = |line: String| print(|out| writeln!(out, "{line}"));
    let read = async |path: String| {
        let found = call(access, Method::GET, &path, None).await?;
        found.ok_or_else(|| Error::Failure(format!("the API server has no {path}")))
    };
    let owner = read(format!("clusterroles/{role}")).await?;
    for namespace in namespaces {
        let binding = json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": {"name": role, "ownerReferences": [
                {"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "name": role, "uid": owner["metadata"]["uid"]},
            ]},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": format!("system:serviceaccounts:{namespace}")}],
        });
        let path =
            format!("namespaces/{namespace}/rolebindings/{role}?fieldManager=podnamed&force=true");
        say(
            match call(access, Method::PATCH, &path, Some(binding)).await? {
                Some(_) => format!("{namespace}: bound"),
                None => format!("{namespace}: there is no such namespace"),
            },
        )?;
    }

    let all = read(format!("rolebindings?fieldSelector=metadata.name%3D{role}")).await?;
    let bindings = all["items"].as_array().into_iter().flatten();
    for namespace in bindings.filter_map(|binding| binding["metadata"]["namespace"].as_str()) {
        if !namespaces.contains(&namespace) {
            let path = format!("namespaces/{namespace}/rolebindings/{role}");
            call(access, Method::DELETE, &path, None).await?;
            say(format!("{namespace}: no longer bound"))?;
        }
    }
    Ok(())
}

/// `None` if the object or its namespace is gone, or going.
async fn call(
    access: &Access,
    method: Method,
    path: &str,
    applied: Option<Value>,
) -> Result<Option<Value>, Error> {
    let failure = |why: String| Error::Failure(format!("{method} {path}: {why}"));
    let mut request = Request::builder()
        .method(&method)
        .uri(format!("/apis/{RBAC}/v1/{path}"));
    if applied.is_some() {
        request = request.header(CONTENT_TYPE, "application/apply-patch+yaml");
    }
    let body = applied.map(|object| object.to_string().into_bytes());
    let request =
        (request.body(body.unwrap_or_default())).map_err(|error| failure(error.to_string()))?;
    let reply = tokio::time::timeout(TIMEOUT, access.client.request(request)).await;
    match reply.map_err(|_| failure("the API server does not answer".into()))? {
        Ok(object) => Ok(Some(object)),
        Err(kube::Error::Api(status)) => {
            let mut causes = status.details.iter().flat_map(|details| &details.causes);
            let is_going = causes.any(|cause| cause.reason == "NamespaceTerminating");
            match status.code == 404 || is_going {
                true => Ok(None),
                false => Err(failure(status.message)),
            }
        }
        Err(other) => Err(failure(causes(&other))),
    }
}
