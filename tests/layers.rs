//! Keeps the rules of `docs/contributing/architecture.md`: what each folder of `src` may know.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top. A folder may use only those in later rows.
const LAYERS: [&[&str]; 6] = [
    &["cli"],
    &["doctor", "inject"],
    &["server"],
    &["cluster"],
    &["config"],
    &["dns"],
];

/// How code would reach a runtime, Kubernetes, a socket, a file, a clock or a setting.
const NOT_IN_DNS: [&str; 16] = [
    "tokio",
    "kube::",
    "k8s_openapi",
    "hickory_resolver",
    "socket2",
    "rustix",
    "libc",
    "UdpSocket",
    "TcpStream",
    "std::fs",
    "std::env",
    "std::thread",
    "Instant::now",
    ".elapsed()",
    "SystemTime",
    "rand::rng()",
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()))
}

/// Each line of code below this path, with its place, but for comments and unit tests.
fn code(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|it| code(it)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    (text.lines().zip(1..))
        .take_while(|(line, _)| *line != "mod tests {")
        .filter(|(line, _)| !line.trim_start().starts_with("//"))
        .map(|(line, number)| (format!("{}:{number}", path.display()), line.to_owned()))
        .collect()
}

#[track_caller]
fn assert_never_mentions(folder: &str, words: &[String]) {
    let code = code(&src().join(folder));
    assert!(!code.is_empty(), "src/{folder} has no code");
    let mentions = |(_, line): &&(String, String)| words.iter().any(|word| line.contains(word));
    let found = Vec::from_iter(code.iter().filter(mentions));
    assert!(found.is_empty(), "src/{folder} knows too much: {found:#?}");
}

#[test]
fn the_top_of_src_is_the_layers() {
    let name = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    let mut found = Vec::from_iter(entries(&src()).iter().map(name));
    let mut expected = [&LAYERS.concat()[..], &["lib.rs", "main.rs"]].concat();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_folder_uses_only_those_below_it() {
    for (depth, row) in LAYERS.iter().enumerate() {
        for folder in *row {
            let others = LAYERS[..=depth].concat().into_iter();
            let others = others.filter(|other| other != folder);
            let paths =
                others.flat_map(|it| [format!("crate::{it}"), format!("super::super::{it}::")]);
            // A group would hide the folder's name from this search.
            assert_never_mentions(folder, &Vec::from_iter(paths.chain(["crate::{".into()])));
        }
    }
}

#[test]
fn within_dns_nothing_knows_of_the_resolver() {
    for part in entries(&src().join("dns"))
        .iter()
        .filter(|it| !it.ends_with("resolver"))
    {
        let part = part.strip_prefix(src()).unwrap().to_str().unwrap();
        assert_never_mentions(part, &["resolver::".into()]);
    }
}

#[test]
fn dns_does_no_io() {
    assert_never_mentions("dns", &NOT_IN_DNS.map(String::from));
}
