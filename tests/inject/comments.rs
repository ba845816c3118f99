//! A workload's text changes only where its value does.

use crate::{deployment, injected, objects};
use podnamed::inject::{Wiring, remove};

const WEB: &str = "# About web.
apiVersion: apps/v1   # spaced
kind: Deployment
metadata:
  name: 'web'
  namespace: shop
  labels: &labels {app: web, commit: 8361e942} # é

spec:
  # Above a key.
  template:
    metadata:
      labels: *labels
    spec:
      initContainers: # After a key.
      # About migrate.
      - name: migrate
        args:
        - |
          # No comment.
          run

      -   # After a dash.
        name: warm
        env:
      containers:
          - name: app  # Deeper.
            ports: [
              {containerPort: 80}, # Inside brackets.
            ]
            volumeMounts:
              - {name: data, mountPath: /data}
              # Below the last.
      # At the end.
";

fn comments(text: &str) -> Vec<&str> {
    let mut found = Vec::from_iter(
        text.lines()
            .filter_map(|line| Some(line.split_once('#')?.1)),
    );
    found.sort_unstable();
    found
}

/// The same objects come out as from JSON, which has no text to keep.
#[track_caller]
fn assert_values_are_right(manifest: &str, wiring: Wiring) -> String {
    let result = injected(manifest, wiring);
    let json = objects(manifest)[0].to_string();
    assert_eq!(
        objects(&result),
        objects(&injected(&json, wiring)),
        "{result}"
    );
    assert_eq!(comments(&result), comments(manifest), "{result}");
    result
}

#[test]
fn injection_only_adds_lines_and_removal_gives_the_same_bytes() {
    for wiring in [Wiring::Mount, Wiring::DnsConfig] {
        for manifest in [WEB.into(), WEB.replace('\n', "\r\n")] {
            let result = assert_values_are_right(&manifest, wiring);
            let mut lines = result.lines();
            for line in manifest.lines() {
                assert!(lines.any(|it| it == line), "{line:?} is not in: {result}");
            }
            assert!(
                result
                    .replace('\r', "")
                    .contains("# About migrate.\n      - name: migrate")
            );
            assert_eq!(remove(&result).unwrap().manifest, manifest);
        }
    }
}

#[test]
fn the_items_of_a_list_keep_their_text_too() {
    let item = WEB
        .trim_start_matches("# About web.\n")
        .trim_end()
        .replace('\n', "\n  ")
        .replace("\n  \n", "\n\n");
    let list = format!("apiVersion: v1\nkind: List\nitems:\n- {item}\n- kind: Service # Next.\n");
    assert_eq!(
        remove(&injected(&list, Wiring::Mount)).unwrap().manifest,
        list
    );
}

#[test]
fn comments_outlive_whatever_must_be_written_anew() {
    for spec in [
        "  containers: [{name: a}] # Beside.\n",
        "  volumes: # Empty.\n  containers:\n  - name: a\n    volumeMounts: [] # None.\n",
        "  containers:\n  - &a\n    name: a # First.\n  - <<: *a\n    name: b # Second.\n",
        "  securityContext: &s\n    runAsUser: 1 # Shared.\n  containers:\n  - name: a\n    securityContext: *s\n",
        "  containers: [{name: a, env: &e []}] # Anchor.\n  overhead: *e\n",
        "  containers:\n  - name: a # Lost.\n  containers:\n  - name: b # Wins.\n",
        "  ? containers # Explicit.\n  : - name: a\n",
        "  containers:\n  - name: a\n    args:\n    - |+\n      kept\n\n  volumes:\n  -\n    name: v\n",
        "  containers: &c # Anchor.\n  - {name: a, volumeMounts: }\n  'volumes': !!seq\n  - name: v\n",
        "  containers: [é: a, name: b] # No braces.\n",
        "  x: &x\n  - name: !!timestamp 2001-01-01\n  containers: *x\n",
        "  {containers: [ # Flow.\n    {name: a}]}",
    ] {
        let manifest =
            format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: a # Stays.\nspec:\n{spec}");
        let result = assert_values_are_right(&manifest, Wiring::Mount);
        assert!(result.contains("  name: a # Stays.\n"), "{result}");
    }
}

#[test]
fn removal_gives_the_same_bytes_in_brackets_too() {
    let pretty = format!("{:#}\n", objects(WEB)[0]);
    let tabs = pretty
        .replace("  ", "\t")
        .replace("migrate", "\\ud83d\\ude00\\/");
    let commented = deployment("volumes: [ # Ours.\n  {name: a}, # First.\n  {name: b},\n ]");
    for manifest in [deployment(""), commented, pretty, tabs] {
        let result = assert_values_are_right(&manifest, Wiring::Mount);
        assert_eq!(remove(&result).unwrap().manifest, manifest);
    }
}
