//! `--snapshot`, on the files of real etcds.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use etcd_client::GetOptions;
use support::{Etcd, Sidecar, run};

use super::{assert_has, changes, items, parsed, text};
use crate::commands::on;
use crate::common::{CONFIGMAPS, config, revision_of, store_all, take, watch_from};
use crate::differential::lists::at;

/// What etcd holds at a revision: each name, its revision, and the size of its value.
async fn held(etcd: &Etcd, revision: i64) -> Vec<(String, i64, i64)> {
    let options = GetOptions::new().with_prefix().with_revision(revision);
    let reply = etcd.kv().get("/registry/", Some(options)).await.unwrap();
    let brief = |kv: &etcd_client::KeyValue| {
        let key = kv.key_str().unwrap().to_owned();
        (key, kv.mod_revision(), kv.value().len() as i64)
    };
    reply.kvs().iter().map(brief).collect()
}

async fn served(backup: &Sidecar, revision: i64) -> Vec<(String, i64, i64)> {
    let line = format!("get cm -A --show-storage -o json --at {revision}");
    let list = parsed(on(backup, &line).await);
    let brief = |item: &serde_json::Value| {
        let (stored, revision) = (&item["storage"], revision_of(&item["object"]));
        let size = stored["size"].as_i64().unwrap();
        (text(&stored["key"]).to_owned(), revision, size)
    };
    items(&list["items"]).map(brief).collect()
}

#[tokio::test]
async fn files_of_each_etcd_read_as_it_did_before_and_after_compaction_and_defragmentation() {
    for builder in [Etcd::builder(), Etcd::builder().v3_4()] {
        let mut etcd = builder.start().await;
        let first = store_all(&etcd, (0..150).map(|n| config(n).size(n * 7))).await;
        etcd.put("/elsewhere", "not Kubernetes").await;
        etcd.store(&config("large").size(100_000)).await;
        let middle = etcd.delete(config(3).key()).await;
        etcd.store(&config(3).payload("again")).await;
        store_all(&etcd, (50..60).map(|n| config(n).payload("new"))).await;
        let last = etcd.delete(config("large").key()).await;
        let mut expected = Vec::new();
        for revision in [first, middle, last] {
            expected.push((revision, held(&etcd, revision).await));
        }
        let check = async |file: &Path, oldest: i64, history: &str| {
            let before = fs::read(file).unwrap();
            let backup = Sidecar::on_backup(file).flag(format!("--history-size={history}"));
            let backup = backup.start().await;
            let http = backup.http();
            assert_eq!(http.get(CONFIGMAPS).await.revision(), last);
            for (revision, keys) in expected.iter().filter(|(at, _)| *at >= oldest) {
                assert_eq!(served(&backup, *revision).await, *keys, "at {revision}");
            }
            if oldest > 1 {
                let path = format!("{CONFIGMAPS}?{}", at(oldest - 1));
                assert_eq!(http.get(&path).await.status, 410);
            }
            if oldest <= middle {
                let events = take(&mut http.watch(&watch_from(CONFIGMAPS, middle)).await, 12).await;
                assert_eq!(events[0], format!("ADDED 3 {}", middle + 1));
                assert_eq!(events[1], format!("MODIFIED 50 {}", middle + 2));
                assert_eq!(events[11], format!("DELETED large {last}"));
            }
            on(&backup, "check").await.success();
            assert!(fs::read(file).unwrap() == before, "the file has changed");
        };
        // With a small history, the past is read from the file.
        check(&etcd.snapshot().await, 1, "128MiB").await;
        check(&etcd.snapshot().await, 1, "4KiB").await;
        etcd.compact(middle).await;
        check(&etcd.snapshot().await, middle, "4KiB").await;
        etcd.client().defragment().await.unwrap();
        check(&etcd.snapshot().await, middle, "128MiB").await;
        // The last revision is a delete, of which a compaction may leave nothing.
        etcd.compact(last).await;
        etcd.process.terminate();
        etcd.process.exited().await;
        check(&etcd.database(), last, "128MiB").await;

        // Serving a member's file does not keep it from starting.
        let _backup = Sidecar::on_backup(&etcd.database()).start().await;
        etcd.restart().await;
    }
}

#[tokio::test]
async fn a_backup_shows_revisions_and_no_times_and_withholds_secrets() {
    let etcd = Etcd::start().await;
    let created = etcd.store(&config("web").payload("old")).await;
    etcd.compact(created).await;
    etcd.store(&config("web").payload("new")).await;
    let deleted = etcd.delete(config("web").key()).await;
    let file = etcd.snapshot().await;
    let backup = Sidecar::on_backup(&file).flag("--history-age=1ms");
    let backup = backup.start().await;
    assert_eq!(backup.logged("there is no authentication").len(), 1);
    assert_eq!(backup.logged("opened the backup")[0]["sha256"], "verified");
    assert_eq!(backup.http().get("/api/v1/secrets").await.status, 403);

    let report = parsed(on(&backup, "changes -o json").await);
    let expected = ["MODIFIED configmaps/web", "DELETED configmaps/web"];
    assert_eq!(changes(&report), expected);
    assert_eq!(report["forbidden"], serde_json::json!(["secrets"]));
    let history = on(&backup, "history cm web -n a").await.success();
    assert_has(&history, &["-  payload: old", &format!("{deleted}\n")]);
    let stats = parsed(on(&backup, "stats -o json").await);
    assert_eq!(stats["total"]["changes"], 2);
    let table = on(&backup, "changes").await.success();
    assert!(table.starts_with("REVISION"), "{table}");
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    for output in [report.to_string(), history, stats.to_string(), table] {
        assert!(!output.contains(&today), "{output}");
    }
    for (line, fault) in [
        ("changes --since 10m", "a backup has no times"),
        ("get cm --at 2026-01-05T10:00:00Z", "a backup has no times"),
        ("get cm --at 1", "serve an older backup"),
    ] {
        assert_has(&on(&backup, line).await.failure(), &[fault]);
    }

    let small = Sidecar::on_backup(&file).flag("--history-size=1KiB");
    let small = small.start().await;
    assert_has(&on(&small, "changes").await.stderr, &["--history-size"]);
    let line = format!("get cm web -n a -o yaml --at {created}");
    assert_has(&on(&small, &line).await.success(), &["payload: old"]);
    // What is not in memory is read from the file, which is now another.
    let mut bytes = fs::read(&file).unwrap();
    for place in Vec::from_iter(memchr::memmem::find_iter(&bytes, b"old")) {
        bytes[place] = b'O';
    }
    fs::write(&file, bytes).unwrap();
    let error = on(&small, &line).await.failure();
    assert_has(&error, &["the backup has changed since it was opened"]);
}

#[tokio::test]
async fn a_file_that_is_not_whole_or_not_at_rest_is_refused_with_the_cause() {
    let etcd = Etcd::start().await;
    store_all(&etcd, (0..100).map(|n| config(n).size(500))).await;
    let saved = etcd.snapshot().await;
    let whole = fs::read(&saved).unwrap();
    let refusal = async |file: &Path, flag: &str| {
        let sidecar = Sidecar::on_backup(file).flag(flag).spawn();
        assert_eq!(sidecar.process.exited().await.code(), Some(1));
        assert!(sidecar.logged("listening").is_empty());
        sidecar.process.log()
    };
    let changed = |bytes: &[u8], place: usize| {
        let mut bytes = bytes.to_vec();
        bytes[place] ^= 1;
        bytes
    };
    let bare = &whole[..whole.len() - 32];
    let key = memchr::memmem::find(bare, config(50).key().as_bytes()).unwrap();
    let mut wiped = bare.to_vec();
    wiped[key / 4096 * 4096..][..4096].fill(0);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&whole).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let (file, quiet) = (folder.path().join("backup"), "--log-level=info");
    for (bytes, fault) in [
        (Vec::new(), "it is empty"),
        (b"apiVersion: v1".to_vec(), "not an etcd backup"),
        (packer.finish().unwrap(), "unpack it first"),
        (whole[..100].to_vec(), "cut short"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..bare.len() - 4096].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "not a whole SHA-256"),
        ([&whole[..], b"\n"].concat(), "not a whole SHA-256"),
        (changed(&whole, key + 200), "does not match the SHA-256"),
        (changed(bare, 4096 + 40), "fails its checksum"),
        (wiped, "it is corrupt"),
    ] {
        fs::write(&file, bytes).unwrap();
        assert_has(&refusal(&file, quiet).await, &["--snapshot", fault]);
    }
    let mut pipe = Command::new("mkfifo");
    pipe.arg(folder.path().join("pipe"));
    run(pipe, "").await.success();
    for (path, fault) in [
        (folder.path().join("absent"), "No such file"),
        (folder.path().join("pipe"), "not a regular file"),
        (folder.path().into(), "member/snap/db"),
        (etcd.database(), "a running etcd is using it"),
    ] {
        assert_has(&refusal(&path, quiet).await, &[fault]);
    }
    for (flag, value) in [
        ("--apiserver-kubeconfig", file.display().to_string()),
        ("--etcd-listen", format!("unix:{}.sock", file.display())),
        ("--etcd-endpoints", etcd.url()),
    ] {
        let log = refusal(&saved, &format!("{flag}={value}")).await;
        assert_has(&log, &[&format!("--snapshot contradicts {flag}")]);
    }
}
