//! The docs say what the binary does.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::common::transcript::{steps, transcripts};
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = ["docs", "docs/reference", "docs/contributing"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap())
        .map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let others = [
        "README.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "tests/lab/README.md",
    ];
    let others = others.map(|page| Path::new(ROOT).join(page));
    pages.chain(others).collect()
}

/// The fenced blocks in this language, of every page.
fn blocks(language: &str) -> Vec<String> {
    let of_page =
        |page| {
            let text = read(page);
            let fenced = text.split("```").skip(1).step_by(2);
            Vec::from_iter(fenced.filter_map(|block| {
                Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())
            }))
        };
    pages().into_iter().flat_map(of_page).collect()
}

fn shell_lines() -> Vec<String> {
    let text = blocks("sh").concat().replace("\\\n", " ");
    let transcripts = blocks("console").concat();
    let typed = transcripts.lines().filter_map(|it| it.strip_prefix("$ "));
    (text.lines().chain(typed))
        .map(|line| line.split(" #").next().unwrap().to_owned())
        .collect()
}

fn flags(command: &str) -> Vec<String> {
    let help = output(&mut podnamed(&format!("{command} -h")));
    let options = help.lines().filter_map(|line| {
        line.trim_start()
            .trim_start_matches("-h, ")
            .strip_prefix("--")
    });
    options
        .map(|line| format!("--{}", line.split([' ', '[', '=']).next().unwrap()))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in pages() {
        let text = read(&page);
        let targets = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(file.exists(), "{page:?} links to {target}");
            let has = |line: &str| {
                line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading
            };
            assert!(
                heading.is_empty() || read(&file).lines().any(has),
                "{page:?} links to {target}"
            );
        }
    }
}

#[test]
fn every_example_names_commands_flags_and_files_that_exist() {
    let mut commands = 0;
    for line in shell_lines() {
        for step in line.split(['|', ';', '&']) {
            let words: Vec<_> = step.split_whitespace().collect();
            for path in words.iter().filter(|word| {
                ["manifests/", "tests/", "benches/", "config/", "fuzz/"]
                    .iter()
                    .any(|top| word.starts_with(top))
            }) {
                assert!(Path::new(ROOT).join(path).exists(), "{line}");
            }
            let is_binary = |(index, word): &(usize, &&str)| {
                **word == "/podnamed"
                    || **word == "podnamed" && words[..*index].iter().all(|word| word.contains('='))
            };
            if let Some((at, _)) = words.iter().enumerate().find(is_binary) {
                let known = flags(words[at + 1]);
                for flag in words[at..].iter().filter(|word| word.starts_with("--")) {
                    assert!(
                        known
                            .iter()
                            .any(|known| known == flag.split('=').next().unwrap()),
                        "{line}"
                    );
                }
                commands += 1;
            }
        }
    }
    assert!(commands >= 5);
}

#[test]
fn examples_that_need_no_cluster_run() {
    let lines = shell_lines();
    let examples: Vec<_> = lines
        .iter()
        .filter(|line| line.to_lowercase().contains("demo") && !line.contains("serve"))
        .collect();
    assert!(examples.len() >= 3);
    for line in examples {
        let (variables, words) = line.split_once("podnamed ").unwrap();
        output(
            podnamed(words).envs(
                variables
                    .split_whitespace()
                    .map(|pair| pair.split_once('=').unwrap()),
            ),
        );
    }
}

#[test]
fn the_demo_prints_what_the_readme_shows() {
    let [demo, _in_a_cluster] = transcripts("README.md");
    let [serve, dig, top] = &demo[..] else {
        panic!("the README has other commands");
    };
    let upstream = Upstream::silent();
    let options = serve.command.strip_prefix("podnamed serve ").unwrap();
    let mut server = Server::start(&upstream, options);
    let stdout = BufReader::new(server.process.stdout.take().unwrap());
    let greeting = String::from_iter(stdout.lines().take(2).map(|line| line.unwrap() + "\n"));
    let greeting = greeting.replace(&server.address.port().to_string(), "1053");

    // `cargo test` must run without dig. With +short, that prints the data of each answer.
    let query = dig.command.strip_prefix("dig @127.0.0.1 -p 1053 +short ");
    let answers = server.reply(query.unwrap()).answers;
    let short = String::from_iter(answers.iter().map(|record| format!("{}\n", record.data)));

    let command = top.command.strip_prefix("podnamed ").unwrap();
    let table = output(podnamed(command).env("PODNAMED_ADMIN", server.admin.to_string()));

    for (step, printed) in [(serve, greeting), (dig, short), (top, table)] {
        if let Err(difference) = step.compare(&printed, str::to_owned) {
            panic!("{difference}");
        }
    }
}

#[test]
fn a_transcript_fits_only_what_it_shows() {
    let step = steps("$ command\nfirst  2 ms\n...\nlast 3").remove(0);
    for (printed, fits) in [
        ("first 2 ms\nlast 3", true),
        ("first 0.5 ms\nmore\nand more\nlast   3", true),
        ("first 2 s\nlast 3", false),
        ("first 2 ms\nlast 4", false),
        ("first 2 ms\nlast 3\nmore", false),
        ("more\nfirst 2 ms\nlast 3", false),
        ("first 2 ms", false),
        ("", false),
    ] {
        let result = step.compare(printed, str::to_owned);
        assert_eq!(result.is_ok(), fits, "{printed:?}");
    }
}

#[test]
fn a_cluster_test_reads_every_page_that_has_a_transcript() {
    let tests = [
        "allow_list",
        "manual",
        "many_pods",
        "erlang",
        "chart/fleet",
        "recipes/indexed_job",
    ];
    let tests = String::from_iter(tests.map(|name| read(format!("tests/cluster/{name}.rs"))));
    for page in pages().iter().filter(|it| read(it).contains("```console")) {
        let call = format!("transcripts({:?})", page.strip_prefix(ROOT).unwrap());
        assert!(tests.contains(&call), "no test has {call}");
    }
}

#[test]
fn yaml_examples_parse_and_those_of_settings_are_taken() {
    let folder = Folder::new();
    let mut settings = 0;
    for block in blocks("yaml") {
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&block).unwrap_or_else(|error| panic!("{block}: {error}"));
        if documents[0].get("demo").is_some() {
            output(&mut podnamed(&format!(
                "check --config {}",
                folder.write("config", &block)
            )));
            settings += 1;
        }
    }
    assert!(settings > 0);
}

#[test]
fn the_example_settings_are_taken_with_and_without_their_comments() {
    let (folder, api) = (Folder::new(), Api::new(&[]));
    let text = read("config/podnamed.yaml");
    let uncomment = |line: &str| {
        let setting = line.strip_prefix("# ").filter(|rest| {
            rest.split_once(": ")
                .is_some_and(|(key, _)| !key.contains(' '))
        });
        let line = setting.unwrap_or(line).replace("/etc/hosts", "/dev/null");
        line.replace("/tmp/podnamed", &folder.path("state")) + "\n"
    };
    let check = |text: &str| {
        output(&mut podnamed(&format!(
            "check {} --config {}",
            api.option(),
            folder.write("config", text)
        )))
    };
    assert!(check(&text).contains("upstream: 10.96.0.10"));
    assert!(check(&String::from_iter(text.lines().map(uncomment))).contains("service: web"));
}

#[test]
fn the_table_of_metrics_is_what_is_served() {
    let mut unusable = headless("broken");
    unusable["spec"] = json!({});
    let api = Api::new(&[unusable, slice("web", &many_addresses(2))]);
    api.put(headless("web"));
    let relay = Relay::watching(&api, "--max-endpoints 1 --behind shop/dns");
    let sidecar = relay.sidecar(&Upstream::giving("192.0.2.1"), "");
    sidecar.ask("a.test. A");
    let text = relay.server.get("/metrics").1
        + &sidecar.get("/metrics").1
        + &crate::webhook::metrics_after_a_review();
    let served = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let served = Vec::from_iter(std::collections::BTreeSet::from_iter(served));
    let page = read("docs/reference/metrics.md");
    let names = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let mut documented: Vec<_> = names.filter(|name| name.contains('_')).collect();
    documented.sort_unstable();
    assert_eq!(served, documented);
}
