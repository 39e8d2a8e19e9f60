//! Work that reaches a long-lived worker through tokio's channels.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::service::{PREFIX, Service, get};

const WAYS: [&str; 8] = ["plain", "select", "left", "right", "concurrent", "thread", "shared", "broadcast"];

fn work_edges(service: &mut Service, path: &str) -> Vec<(String, u8)> {
    service.edges(path).into_iter().filter(|(key, _)| key.starts_with("queues::work ")).collect()
}

#[test]
fn a_worker_counts_toward_the_request_whose_item_it_has() {
    let mut service = Service::of("queues");
    let expected = work_edges(&mut service, "/plain/1");
    assert!(!expected.is_empty() && expected != work_edges(&mut service, "/plain/2"));
    for way in WAYS {
        assert_eq!(work_edges(&mut service, &format!("/{way}/1")), expected, "{way}");
    }

    let (address, done) = (service.address.clone(), AtomicBool::new(false));
    let crowded = std::thread::scope(|scope| {
        for way in WAYS.iter().cycle().take(64) {
            let (address, done) = (&address, &done);
            scope.spawn(move || {
                while !done.load(Relaxed) {
                    get(address, &format!("/{way}/2"), PREFIX + 1);
                }
            });
        }
        let ways = WAYS.iter().cycle().take(80);
        let crowded: Vec<_> = ways.map(|way| (way, work_edges(&mut service, &format!("/{way}/1")))).collect();
        done.store(true, Relaxed);
        crowded
    });
    for (way, edges) in crowded {
        assert_eq!(edges, expected, "{way}");
    }
}
