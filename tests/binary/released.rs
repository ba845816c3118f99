//! What the first release had goes on working. Its binary wrote the files in tests/data/released,
//! but for plain.yaml, and metrics.txt is from its docs. `state` and the cluster test
//! `chart::lifecycle` hold its state file and its chart.

use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/released");

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

#[test]
fn its_flags_variables_and_keys_are_taken() {
    let folder = Folder::new();
    for line in read("flags.txt").lines() {
        let (command, flags) = line.split_once(' ').unwrap();
        let help = output(&mut podnamed(&format!("{command} -h")));
        for flag in flags.split(' ') {
            assert!(
                help.split([' ', '[']).any(|word| word == flag),
                "{command} {flag}"
            );
            let key = &flag[2..];
            if command != "serve" || key == "config" {
                continue;
            }
            // Only a known setting gets as far as a complaint about its value.
            let value = format!("{key} = \"$(X)\"");
            let complaint = [value.as_str(), "nothing expanded"];
            let variable = format!("PODNAMED_{}", key.to_uppercase().replace('-', "_"));
            assert_refused(podnamed("check").env(variable, "$(X)"), &complaint);
            let file = folder.write("config", format!("{key}: $(X)"));
            assert_refused(podnamed("check --config").arg(file).env_clear(), &complaint);
        }
    }
}

#[test]
fn its_metrics_are_still_in_the_table_of_those_that_are_served() {
    let page = include_str!("../../docs/metrics.md");
    for name in read("metrics.txt").lines() {
        assert!(page.contains(&format!("\n| `{name}`")), "{name}");
    }
}

#[test]
fn doctors_json_has_its_fields() {
    fn has(value: &Value, path: &[&str]) -> bool {
        match (path, value) {
            ([], _) => !value.is_null(),
            (["*", rest @ ..], Value::Array(items)) => items.iter().any(|item| has(item, rest)),
            ([key, rest @ ..], _) => has(&value[key], rest),
        }
    }
    let options = format!("--objects {OBJECTS} --upstream 127.0.0.1:1");
    let server = Server::from_command(&mut podnamed(&format!("serve {options}")));
    let words = format!(
        "doctor db-0.db.shop.svc.cluster.local. -o json {options} --listen {} --admin {}",
        server.address, server.admin
    );
    let report: Value = serde_json::from_str(&outcome(&mut podnamed(&words)).stdout).unwrap();
    for path in read("doctor.txt").lines() {
        assert!(
            has(&report, &Vec::from_iter(path.split('/'))),
            "{path} is not in {report:#}"
        );
    }
}

#[test]
fn a_workload_that_it_injected_is_upgraded_and_restored() {
    let objects = |text: &str| serde_saphyr::from_multiple::<Value>(text).unwrap();
    let inject = |flags: &str, file: &str| {
        let mut command = podnamed(&format!("inject {flags}"));
        objects(&output(command.arg(format!("{FOLDER}/{file}"))))
    };
    for (file, flags) in [
        (
            "dns-config.yaml",
            "--upstream 10.96.0.10 --namespace shop --cpu-limit 0.2",
        ),
        ("mount.yaml", "--wiring mount --endpoint-names pod"),
    ] {
        assert_eq!(inject(flags, file), inject(flags, "plain.yaml"));
        assert_eq!(inject("--remove", file), objects(&read("plain.yaml")));
    }
}
