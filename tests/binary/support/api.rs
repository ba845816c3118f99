//! An API server that lists and watches, and fails in the ways that a real one seldom does on demand.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use serde_json::{Value, json};

use super::folder::Folder;
use super::objects::{headless, slice};
use crate::common::server::Server;
use crate::common::upstream::Upstream;
use crate::common::wait::eventually;

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub token: String,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.target
            .split(['?', '&'])
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    fn number(&self, parameter: &str) -> Option<usize> {
        Some(self.parameter(parameter)?.parse().unwrap())
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }

    /// A list of one name that nothing has, which only tells the version of etcd.
    pub fn is_version_check(&self) -> bool {
        self.target.contains("podnamed-version-check")
    }

    pub fn kind(&self) -> &'static str {
        if self.target.contains("/services") {
            "Service"
        } else if self.target.contains("/limitranges") {
            "LimitRange"
        } else if self.target.contains("/namespaces?") {
            "Namespace"
        } else if self.target.contains("/configmaps") {
            "ConfigMap"
        } else if self.target.contains("/tokenreviews") {
            "TokenReview"
        } else {
            "EndpointSlice"
        }
    }

    fn covers(&self, object: &Value) -> bool {
        let namespace = format!(
            "/namespaces/{}/",
            object["metadata"]["namespace"].as_str().unwrap_or_default()
        );
        object["kind"] == self.kind()
            && (self.target.contains(&namespace) || !self.target.contains("/namespaces/"))
    }
}

pub enum Fault {
    Status(u16),
    /// HTTP 200 with this text.
    Body(String),
    Hang,
    Close,
}

type Script = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Value>,
    /// An event's version is its place here, from 1.
    events: Vec<Value>,
    watches: Vec<(Request, TcpStream)>,
    held_open: Vec<TcpStream>,
    requests: Vec<Request>,
    script: Option<Script>,
}

pub struct Api {
    state: Arc<Mutex<State>>,
    pub url: String,
    folder: Folder,
}

impl Api {
    pub fn new(objects: &[Value]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let api = Self {
            state: Arc::default(),
            url,
            folder: Folder::new(),
        };
        api.issue_token("first");
        objects.iter().for_each(|object| api.put(object.clone()));
        let state = api.state.clone();
        spawn(move || {
            for stream in listener.incoming() {
                let state = state.clone();
                spawn(move || handle(stream.unwrap(), &state));
            }
        });
        api
    }

    /// The Service `web`, with these pods.
    pub fn with_web(addresses: &[&str]) -> Self {
        Self::new(&[headless("web"), slice("web", addresses)])
    }

    pub fn issue_token(&self, token: &str) {
        self.folder.write("token", token);
    }

    /// It leads here, to the namespace `shop`.
    pub fn kubeconfig(&self) -> Value {
        json!({
                    "current-context": "test",
                    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "shop"}}],
                    "clusters": [{"name": "test", "cluster": {"server": self.url, "insecure-skip-tls-verify": true}}],
                    "users": [{"name": "test", "user": {"tokenFile": self.folder.path("token")}}],
        })
    }

    pub fn kubeconfig_file(&self) -> String {
        self.folder
            .write("kubeconfig", self.kubeconfig().to_string())
    }

    pub fn option(&self) -> String {
        format!("--kubeconfig {}", self.kubeconfig_file())
    }

    pub fn serve(&self, upstream: &Upstream, options: &str) -> Server {
        Server::start(upstream, &format!("{} {options}", self.option()))
    }

    /// A server that has listed and has both its watches open.
    pub fn watched_by(&self, upstream: &Upstream, options: &str) -> Server {
        let watches = || {
            let is_for_records = |it: &Request| ["Service", "EndpointSlice"].contains(&it.kind());
            let state = self.state.lock().unwrap();
            state
                .watches
                .iter()
                .filter(|(it, _)| is_for_records(it))
                .count()
        };
        let before = watches();
        let server = self
            .serve(upstream, &format!("--sync-timeout never {options}"))
            .ready();
        eventually(true, || watches() >= before + 2);
        server
    }

    pub fn put(&self, object: Value) {
        self.record("MODIFIED", object);
    }

    pub fn delete(&self, object: Value) {
        self.record("DELETED", object);
    }

    /// Changes an object in a way that only a new list shows.
    pub fn put_unannounced(&self, object: Value) {
        self.state
            .lock()
            .unwrap()
            .objects
            .insert(key(&object), object);
    }

    /// As a restore of etcd does: back to these objects, at an early version.
    pub fn restore(&self, objects: &[Value]) {
        let state = &mut *self.state.lock().unwrap();
        state.events.truncate(1);
        state.objects = BTreeMap::from_iter(objects.iter().map(|it| (key(it), it.clone())));
    }

    fn record(&self, change: &str, mut object: Value) {
        let state = &mut *self.state.lock().unwrap();
        object["metadata"]["resourceVersion"] = (state.events.len() + 1).to_string().into();
        match change {
            "DELETED" => state.objects.remove(&key(&object)),
            _ => state.objects.insert(key(&object), object.clone()),
        };
        let event = json!({"type": change, "object": object});
        for (_, stream) in state
            .watches
            .iter_mut()
            .filter(|(request, _)| request.covers(&object))
        {
            _ = writeln!(stream, "{event}");
        }
        state.events.push(event);
    }

    pub fn write_to_watches(&self, text: &str) {
        for (_, stream) in &mut self.state.lock().unwrap().watches {
            _ = stream.write_all(text.as_bytes());
        }
    }

    pub fn end_watches(&self) {
        for (_, stream) in self.state.lock().unwrap().watches.drain(..) {
            _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn script(&self, script: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().script = Some(Box::new(script));
    }

    pub fn go_down(&self) {
        self.script(|_| Some(Fault::Close));
        self.end_watches();
    }

    pub fn recover(&self) {
        self.script(|_| None);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }
}

pub fn error_event(code: u16) -> String {
    format!(
        "{}\n",
        json!({"type": "ERROR", "object": {"kind": "Status", "code": code, "message": "scripted"}})
    )
}

fn key(object: &Value) -> String {
    format!(
        "{}/{}/{}",
        object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]
    )
}

/// A token is valid if it is `NAMESPACE.….AUDIENCE`. As an old authenticator would, this accepts
/// any audience, and reports which it was.
fn review(body: &[u8]) -> Value {
    let review: Value = serde_json::from_slice(body).unwrap();
    let token = review["spec"]["token"].as_str().unwrap();
    let [namespace, _, audience] = token.split('.').collect::<Vec<_>>()[..] else {
        return json!({"status": {"error": "invalid bearer token"}});
    };
    let user = json!({"username": format!("system:serviceaccount:{namespace}:default")});
    json!({"status": {"authenticated": true, "audiences": [audience], "user": user}})
}

fn handle(mut stream: TcpStream, state: &Mutex<State>) {
    let mut reader = BufReader::new(&stream);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
        return;
    };
    let token = head
        .iter()
        .find_map(|line| line.strip_prefix("authorization: Bearer "));
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
    _ = reader.read_exact(&mut body);
    let request = Request {
        target: target.into(),
        token: token.unwrap_or_default().into(),
    };
    let state = &mut *state.lock().unwrap();
    state.requests.push(request.clone());
    let mut respond = |code: u16, body: String| {
        let retry_after = if code == 429 {
            "Retry-After: 1\r\n"
        } else {
            ""
        };
        _ = write!(
            stream,
            "HTTP/1.1 {code} X\r\nConnection: close\r\n{retry_after}\r\n{body}"
        );
    };
    match state.script.as_mut().and_then(|script| script(&request)) {
        Some(Fault::Close) => {}
        Some(Fault::Hang) => state.held_open.push(stream),
        Some(Fault::Body(body)) => respond(200, body),
        Some(Fault::Status(code)) => {
            let message =
                r#"services is forbidden: User "system:serviceaccount:shop:web" cannot list"#;
            respond(
                code,
                json!({"code": code, "message": if code == 403 { message } else { "scripted" }})
                    .to_string(),
            );
        }
        None if request.kind() == "TokenReview" => respond(201, review(&body).to_string()),
        None if request.is_watch() => {
            let missed = state.events.iter().skip(
                request
                    .number("resourceVersion")
                    .unwrap_or(state.events.len()),
            );
            let missed = missed.filter(|event| request.covers(&event["object"]));
            respond(200, missed.map(|event| format!("{event}\n")).collect());
            state.watches.push((request, stream));
        }
        None if request.parameter("resourceVersionMatch").is_some()
            && request.number("resourceVersion").unwrap() > state.events.len() =>
        {
            respond(
                504,
                json!({"message": "Too large resource version"}).to_string(),
            );
        }
        None => {
            let skip = request.number("continue").unwrap_or(0);
            let limit = request.number("limit").unwrap_or(usize::MAX);
            let rest: Vec<_> = state
                .objects
                .values()
                .filter(|object| request.covers(object))
                .skip(skip)
                .collect();
            let next = (rest.len() > limit).then(|| (skip + limit).to_string());
            let metadata =
                json!({"resourceVersion": state.events.len().to_string(), "continue": next});
            respond(
                200,
                json!({"metadata": metadata, "items": rest[..limit.min(rest.len())]}).to_string(),
            );
        }
    }
}
