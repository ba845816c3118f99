//! `--state-dir`.

use std::fs;
use std::time::{Duration, SystemTime};

use hickory_proto::rr::{RData, Record, rdata};

use crate::support::*;

const SRV: &str = "0 100 80 10-1-0-1.web.shop~";

/// An API server that has gone down, and the state that a server wrote while it was up.
fn saved() -> (Api, Folder, String) {
    let (api, folder) = (Api::with_web(&["10.1.0.1"]), Folder::new());
    let option = format!("--state-dir {}", folder.path("state"));
    let _server = api.watched_by(&Upstream::silent(), &option);
    eventually(true, || {
        fs::exists(folder.path("state/objects.json")).unwrap()
    });
    api.go_down();
    (api, folder, option)
}

/// Makes the state two hours old, and returns that time.
fn age(folder: &Folder) -> SystemTime {
    let then = SystemTime::now() - Duration::from_secs(7200);
    let file = fs::File::open(folder.path("state/objects.json")).unwrap();
    file.set_modified(then).unwrap();
    file.metadata().unwrap().modified().unwrap()
}

fn forbid_vault(api: &Api) {
    api.script(|request| {
        request
            .target
            .contains("/vault/")
            .then_some(Fault::Status(403))
    });
}

#[test]
fn the_records_survive_a_restart_during_an_outage() {
    let (api, _folder, option) = saved();
    let server = api.serve(
        &Upstream::failing(ResponseCode::NXDomain),
        &format!("{option} --sync-timeout never"),
    );
    assert_eq!(server.get("/readyz").0, 200);
    assert_eq!(server.ask("web.shop~ SRV"), SRV);
    assert_eq!(server.ask("pod-10-1-0-1.web.shop~ A"), "10.1.0.1");
    api.put(slice("web", &["10.1.0.2"]));
    api.recover();
    eventually("10.1.0.2", || server.ask("web.shop~ A"));
}

/// Cluster DNS, which lists these addresses under their dashed names.
fn listing(addresses: &'static [&'static str]) -> impl FnMut(&Asked) -> Option<Message> + Send {
    move |asked| {
        let mut reply = asked.reply(ResponseCode::NoError);
        for address in addresses {
            let target = name(&format!("{}.web.shop~", address.replace('.', "-")));
            reply.add_additional(address_record(&target, 0, address));
            let data = RData::SRV(rdata::SRV::new(0, 1, 80, target));
            reply.add_answer(Record::from_rdata(name(&asked.name()), 0, data));
        }
        Some(reply)
    }
}

/// A server whose watch is down. It knows of pods 1 and 2, and of 3, which is not ready.
fn doubting(upstream: &Upstream, options: &str) -> (Server, Folder) {
    let mut pods = slice("web", &["10.1.0.1", "10.1.0.2", "10.1.0.3"]);
    pods["endpoints"][2]["conditions"] = json!({"ready": false});
    let (api, folder) = (Api::new(&[headless("web"), pods]), Folder::new());
    let options = format!(
        "--state-dir {} --endpoint-names pod {options}",
        folder.path("")
    );
    let first = api.watched_by(upstream, &options);
    eventually(true, || fs::exists(folder.path("objects.json")).unwrap());
    drop(first);
    api.go_down();
    (api.serve(upstream, &options), folder)
}

fn targets(server: &Server) -> String {
    let labels = answers(&server.reply("web.shop~ SRV")).into_iter();
    let mut labels =
        Vec::from_iter(labels.map(|it| it.split([' ', '.']).nth(3).unwrap().to_owned()));
    labels.sort();
    labels.join(" ")
}

#[test]
fn in_an_outage_cluster_dns_says_which_pods_there_are_and_the_others_keep_their_targets() {
    let upstream = Upstream::new(listing(&["10.1.0.2", "10.1.0.4"]));
    let (server, _folder) = doubting(&upstream, "");
    assert_eq!(targets(&server), "10-1-0-4 pod-10-1-0-2");
    let glue = server.reply("web.shop~ SRV").additionals;
    assert_eq!(glue[0].name, name("pod-10-1-0-2.web.shop~"));

    let changing_nothing: [fn(&Asked) -> Option<Message>; 5] = [
        |asked| Some(asked.negative(ResponseCode::NXDomain, 0)),
        |asked| Some(asked.negative(ResponseCode::NoError, 0)),
        |asked| Some(asked.addresses(0, &["10.1.0.9"])),
        |asked| {
            let mut part = listing(&["10.1.0.9"])(asked).filter(|_| !asked.tcp)?;
            part.metadata.truncation = true;
            Some(part)
        },
        |asked| Some(asked.reply(ResponseCode::ServFail)),
    ];
    for behaviour in changing_nothing {
        upstream.set(behaviour);
        assert_eq!(targets(&server), "10-1-0-4 pod-10-1-0-2");
    }
    upstream.set(listing(&["10.1.0.1", "10.1.0.2"]));
    eventually("pod-10-1-0-1 pod-10-1-0-2", || targets(&server));
}

#[test]
fn under_publish_unready_an_outage_drops_no_pod() {
    let upstream = Upstream::new(listing(&["10.1.0.2", "10.1.0.4"]));
    let (server, _folder) = doubting(&upstream, "--publish-unready web");
    let known = "pod-10-1-0-1 pod-10-1-0-2 pod-10-1-0-3";
    assert_eq!(targets(&server), format!("10-1-0-4 {known}"));
    upstream.set(listing(&["10.1.0.5"]));
    assert_eq!(targets(&server), format!("10-1-0-4 10-1-0-5 {known}"));
}

#[test]
fn past_max_stale_the_state_only_fills_in_for_the_upstream() {
    let (api, folder, option) = saved();
    age(&folder);
    let upstream = Upstream::new(|asked| Some(asked.service()));
    let server = api.serve(&upstream, &format!("{option} --sync-timeout 0"));
    assert_eq!(server.ask("web.shop~ SRV"), "10 100 0 3465.web.shop~");
    upstream.set(|asked| Some(asked.negative(ResponseCode::NXDomain, 30)));
    assert_eq!(server.ask("_http._tcp.web.shop~ SRV"), SRV);
}

#[test]
fn a_file_that_is_dated_far_ahead_does_not_count_as_new() {
    for (seconds_ahead, target) in [(365 * 86_400, "10-1-0-1"), (60, "pod-10-1-0-1")] {
        let (api, folder, option) = saved();
        let file = fs::File::open(folder.path("state/objects.json")).unwrap();
        file.set_modified(SystemTime::now() + Duration::from_secs(seconds_ahead))
            .unwrap();
        let upstream = Upstream::new(listing(&["10.1.0.1"]));
        let server = api.serve(
            &upstream,
            &format!("{option} --endpoint-names pod --sync-timeout 0"),
        );
        assert_eq!(targets(&server), target);
    }
}

#[test]
fn a_damaged_or_foreign_file_is_ignored_with_a_warning() {
    let (api, folder, option) = saved();
    let other_server = Api::new(&[]);
    other_server.go_down();
    let assert_ignored = |api: &Api, options: &str| {
        let server = api.serve(&Upstream::silent(), &format!("{option} {options}"));
        server.logged("ignoring the state file");
        assert_eq!(server.metric("services "), 0.0);
    };
    assert_ignored(&api, "--all-namespaces");
    assert_ignored(&api, "--service web");
    assert_ignored(&other_server, "");
    let text = fs::read_to_string(folder.path("state/objects.json")).unwrap();
    folder.write("state/objects.json", &text[..text.len() - 20]);
    assert_ignored(&api, "");
}

#[test]
fn writes_are_bounded_and_the_last_change_is_written_at_the_end() {
    let (api, folder) = (Api::with_web(&["10.1.0.1"]), Folder::new());
    let mut server = api.watched_by(
        &Upstream::silent(),
        &format!("--state-dir {}", folder.path("")),
    );
    let read = || fs::read_to_string(folder.path("objects.json")).ok();
    let (began, mut versions) = (std::time::Instant::now(), std::collections::BTreeSet::new());
    for address in many_addresses(30) {
        api.put(slice("web", &[&address]));
        eventually(address, || server.ask("web.shop~ A"));
        versions.extend(read());
    }
    assert!(versions.len() as u64 <= 2 + began.elapsed().as_secs() / 5);
    server.terminate();
    assert_eq!(server.exit_status(), Some(0));
    assert!(read().unwrap().contains("\"10.2.0.30\""));
}

#[test]
fn a_write_that_fails_or_is_killed_leaves_nothing_behind() {
    let (api, folder) = (Api::with_web(&["10.1.0.1"]), Folder::new());
    let unfinished = folder.write("objects.new", "{");
    api.go_down();
    let server = api.serve(
        &Upstream::silent(),
        &format!("--state-dir {}", folder.path("")),
    );
    assert!(!fs::exists(&unfinished).unwrap());

    std::os::unix::fs::symlink("/dev/full", &unfinished).unwrap();
    api.recover();
    server.logged("cannot save the Services");
    assert!(!fs::exists(&unfinished).unwrap());
}

/// Users have files of this format, so it has to open in every later release.
#[test]
fn a_file_of_format_1_opens_whole() {
    let (api, folder) = (Api::new(&[]), Folder::new());
    api.go_down();
    let text = include_str!("../data/state-1.json");
    folder.write(
        "objects.json",
        text.replace("https://10.96.0.1/", &format!("{}/", api.url)),
    );
    let upstream = Upstream::failing(ResponseCode::NXDomain);
    let server = api.serve(
        &upstream,
        &format!("--all-namespaces --state-dir {}", folder.path("")),
    );
    assert_eq!(
        server.ask("db-0.db.shop~ SRV"),
        "0 50 5432 db-0.db.shop~ | 0 50 9187 db-0.db.shop~"
    );
    assert_eq!(server.metric("services "), 13.0);
    let records = |file: &str| output(&mut podnamed(&format!("records --objects {file}")));
    assert_eq!(records(&folder.path("objects.json")), records(OBJECTS));
}

#[test]
fn what_is_written_gives_the_same_records() {
    let list: Value = serde_saphyr::from_str(&fs::read_to_string(OBJECTS).unwrap()).unwrap();
    let mut objects = list["items"].as_array().unwrap().clone();
    objects[3]["metadata"]["annotations"] =
        json!({"podnamed/unready-names": "true", "podnamed/endpoint-names": "pod"});
    let (api, folder) = (Api::new(&objects), Folder::new());
    let _server = api.watched_by(
        &Upstream::silent(),
        &format!("--all-namespaces --state-dir {}", folder.path("")),
    );
    eventually(true, || fs::exists(folder.path("objects.json")).unwrap());
    let records =
        |source: String| output(&mut podnamed(&format!("records --all-namespaces {source}")));
    assert_eq!(
        records(format!("--objects {}", folder.path("objects.json"))),
        records(api.option())
    );
}

#[test]
fn a_forbidden_namespace_does_not_keep_the_others_from_being_saved() {
    let (api, folder) = (Api::with_web(&["10.1.0.1"]), Folder::new());
    forbid_vault(&api);
    let _server = api.serve(
        &Upstream::silent(),
        &format!("--namespace shop,vault --state-dir {}", folder.path("")),
    );
    eventually(true, || {
        fs::read_to_string(folder.path("objects.json")).is_ok_and(|text| text.contains("10.1.0.1"))
    });
}

#[test]
fn the_state_is_as_old_as_its_oldest_namespace() {
    let (api, folder) = (Api::with_web(&["10.1.0.1"]), Folder::new());
    let file = folder.path("state/objects.json");
    let options = format!(
        "--namespace shop,vault --state-dir {}",
        folder.path("state")
    );
    let written_with = |address: &str| {
        api.put(slice("web", &[address]));
        eventually(true, || {
            fs::read_to_string(&file).is_ok_and(|text| text.contains(address))
        });
        fs::metadata(&file).unwrap().modified().unwrap()
    };
    let server = api.watched_by(&Upstream::silent(), &options);
    written_with("10.1.0.1");
    drop(server);

    let then = age(&folder);
    forbid_vault(&api);
    let server = api.serve(&Upstream::silent(), &options);
    assert_eq!(written_with("10.1.0.2"), then);
    api.recover();
    eventually(1.0, || server.metric("watch_up "));
    assert!(written_with("10.1.0.3") > then);
}
