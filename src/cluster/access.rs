//! How to reach the API server: a kubeconfig, else the pod's service account.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::config::Error;

/// A healthy watch may be silent for minutes, so the kernel finds a dead peer: within 40 s.
const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(20);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEP_ALIVE_TRIES: u32 = 4;
/// A connection keeps the buffer that a list has grown.
const MAX_BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Access {
    kubeconfig: Option<PathBuf>,
    pub client: Client,
    pub server: String,
    /// The pod's or the context's.
    pub namespace: String,
}

impl Access {
    /// Reads the credentials. Nothing is sent.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Self, Error> {
        let config = load(kubeconfig).await?;
        Ok(Self {
            kubeconfig: kubeconfig.map(Into::into),
            server: config.cluster_url.to_string(),
            namespace: config.default_namespace.clone(),
            client: client(config).map_err(|error| {
                Error(format!(
                    "cannot use the cluster's credentials: {}",
                    causes(&error)
                ))
            })?,
        })
    }

    /// Drops every connection and reads the credentials again, which may have been rotated.
    pub(super) async fn renew(&mut self) -> Result<(), Error> {
        let renewed = Self::new(self.kubeconfig.as_deref()).await?;
        if renewed.server != self.server {
            return Err(Error(
                "the kubeconfig names another API server now; restart podnamed to use it".into(),
            ));
        }
        self.client = renewed.client;
        Ok(())
    }
}

/// kube's own client, with TCP keep-alive and without retries: only one layer should retry.
fn client(mut config: Config) -> Result<Client, kube::Error> {
    if config.proxy_url.is_some() {
        config.default_retry = false;
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_keepalive(Some(KEEP_ALIVE_AFTER));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEP_ALIVE_TRIES));
    let http = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

async fn load(path: Option<&Path>) -> Result<Config, Error> {
    let (origin, kubeconfig) = match path {
        Some(path) => (
            format!("kubeconfig = {path:?}"),
            Kubeconfig::read_from(path).map(Some),
        ),
        None => ("the variable KUBECONFIG".into(), from_variable()),
    };
    let wrong = |error| {
        // A parser's message may quote the file, credentials and all, after its first line.
        let cause = causes(&error).lines().next().unwrap_or_default().to_owned();
        Error(format!(
            "{origin}: {cause}; give a file that works with kubectl"
        ))
    };
    match kubeconfig.map_err(wrong)? {
        Some(kubeconfig) => {
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(wrong)
        }
        None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => Config::incluster()
            .map_err(|error| {
                Error(format!(
                    "cannot use the pod's service account: {}; mount its token into this container \
                 (automountServiceAccountToken), or pass --no-watch",
                    causes(&error)
                ))
            }),
        None => Err(Error(
            "there is no cluster to watch, since this is no pod and KUBECONFIG is not set; pass \
             --kubeconfig, --objects, --demo or --no-watch"
                .into(),
        )),
    }
}

/// kubectl skips the files in `KUBECONFIG` that do not exist. If none does, that is an error here.
fn from_variable() -> Result<Option<Kubeconfig>, KubeconfigError> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let existing = std::env::split_paths(&variable).filter(|path| path.exists());
    let merged = (existing.map(Kubeconfig::read_from)).reduce(|all, next| all?.merge(next?));
    merged.map_or_else(Kubeconfig::from_env, |merged| merged.map(Some))
}

/// An error with the causes that its own text leaves out.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(error.source(), |cause| (*cause).source());
    chain
        .map(|cause| cause.to_string())
        .fold(error.to_string(), |text, cause| {
            match text.contains(&cause) {
                true => text,
                false => format!("{text}: {cause}"),
            }
        })
}
