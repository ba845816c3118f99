//! BIND and podnamed serve the same zone files, and must give the same answers.

use std::collections::BTreeSet;
use std::fs;
use std::net::Ipv4Addr;

use crate::harness::*;
use crate::inject::{inject, pod_spec};

/// Each zone, its file, and whether podnamed has to be told the zone's name.
const ZONES: [(&str, &str, bool); 4] = [
    ("corp.example", "corp.example.zone", false),
    ("0.10.in-addr.arpa", "db.10.0", false),
    ("old.example", "old", true),
    ("copy.example", "transfer.txt", false),
];
const TYPES: &str = "A AAAA CNAME MX NS SOA TXT SRV PTR SPF CAA HTTPS HINFO SSHFP NAPTR TYPE65280 \
    AFSDB CERT CSYNC OPENPGPKEY RP SMIMEA SVCB TLSA URI";

#[test]
fn every_answer_from_a_zone_file_is_binds() {
    let data = fs::canonicalize("tests/data/zones").unwrap();
    let (folder, ip) = (tempfile::tempdir().unwrap(), Ipv4Addr::LOCALHOST);
    let dir = folder.path().display();
    // BIND looks for an included file in its own folder, which it must be able to write.
    Cmd::new("cp")
        .arg("-rT")
        .arg(&data)
        .arg(folder.path())
        .run();
    let zones =
        ZONES.map(|(zone, file, _)| format!("zone {zone} {{ type primary; file \"{file}\"; }};"));
    let config = format!(
        "options {{ directory \"{dir}\"; listen-on port 5354 {{ {ip}; }}; listen-on-v6 {{ none; }};
           recursion no; notify no; zero-no-soa-ttl no; dnssec-validation no; minimal-responses yes; check-names primary ignore;
           allow-transfer {{ {ip}; }}; pid-file none; session-keyfile none; }};
         controls {{ }};\n{}",
        zones.join("\n")
    );
    fs::write(folder.path().join("named.conf"), config).unwrap();
    let _bind = Cmd::new("named")
        .args(&format!("-g -n 1 -c {dir}/named.conf"))
        .spawn();
    let bind = format!("@{ip} -p 5354");

    let files = ZONES.map(|(zone, file, is_unnamed)| match is_unnamed {
        true => format!("{zone}={dir}/{file}"),
        false => format!("{dir}/{file}"),
    });
    let server = Server::start(&format!("--no-watch --zone-file {}", files.join(",")));

    let questions = Vec::from_iter(ZONES.iter().flat_map(|(zone, ..)| questions(&bind, zone)));
    assert!(questions.len() > 1500, "{}", questions.len());
    let expected = replies(&bind, &questions);
    let actual = replies(&format!("@{}", server.ip()), &questions);
    for (question, (actual, expected)) in questions.iter().zip(actual.iter().zip(&expected)) {
        assert_eq!(actual, expected, "{question}");
    }
}

#[test]
fn a_sidecar_serves_the_zones_of_a_config_map() {
    let ns = Namespace::new("zones");
    ns.kubectl("create configmap dns --from-file tests/data/zones")
        .run();
    let spec = pod_spec("sleep 3600", "");
    ns.apply(&inject(
        "--no-watch --wiring mount --config-map dns --zone-file corp.example.zone,old.example=old --alias *.db=pc.lab.corp.example",
        &format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: app, labels: {{app: app}}}}\nspec: {spec}"),
    ));
    let pod = &ns.ready_pods("app=app", 1)[0];
    assert_eq!(pod.dig("ns.old.example").unwrap(), ["10.0.5.1"]);
    assert_eq!(
        pod.dig("a.db").unwrap(),
        ["10.0.3.2", "pc.lab.corp.example."]
    );
}

/// Every type, at each name that BIND has in the zone, at those above it, and at two below it.
fn questions(bind: &str, zone: &str) -> Vec<String> {
    let transfer = eventually("BIND has loaded the zone", || {
        let dig = Cmd::new("dig").args(&format!("{bind} +noall +answer {zone} AXFR"));
        let text = dig.try_run()?;
        ensure(text.contains("SOA"), &text).map(|()| text)
    });
    let mut names = BTreeSet::new();
    for mut name in transfer
        .lines()
        .filter_map(|line| line.split_whitespace().next())
    {
        while name.len() > zone.len() {
            names.extend([name.to_owned(), format!("x.{name}"), format!("y.x.{name}")]);
            name = name.split_once('.').unwrap().1;
        }
    }
    let of_name = |name: String| TYPES.split(' ').map(move |kind| format!("{name} {kind}"));
    names.into_iter().flat_map(of_name).collect()
}

/// For each question: the status, whether AA is set, and the answers and authorities with their TTLs.
fn replies(server: &str, questions: &[String]) -> Vec<BTreeSet<String>> {
    let text = Cmd::new("dig")
        .args(&format!(
            "{server} +noall +comments +answer +authority +nocookie -f -"
        ))
        .stdin(&questions.join("\n"))
        .run();
    let reply = |text: &str| {
        let (status, rest) = text.split_once(',').unwrap();
        let records = rest
            .lines()
            .skip(1)
            .filter(|line| !line.is_empty() && !line.starts_with(';'));
        // Names keep their case in BIND, but only the case of texts matters.
        let records = records.map(|line| match line.contains('"') {
            true => Vec::from_iter(line.split_whitespace()).join(" "),
            false => Vec::from_iter(line.split_whitespace())
                .join(" ")
                .to_lowercase(),
        });
        let header = format!("{status}, aa: {}", rest.contains("flags: qr aa"));
        records.chain([header]).collect()
    };
    let replies = Vec::from_iter(text.split("status: ").skip(1).map(reply));
    assert_eq!(replies.len(), questions.len());
    replies
}
