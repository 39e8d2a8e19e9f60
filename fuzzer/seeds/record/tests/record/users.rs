//! Attributing requests to users, and importing a recording as seeds.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};

use super::*;

/// Issues a new token or cookie on every request for one.
fn issue(request: Request<Bytes>) -> Response<Bytes> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    match request.uri().path() {
        "/login" | "/refresh" => Response::new(format!(r#"{{"token":"tok-{count:06}"}}"#).into()),
        "/form" => {
            Response::builder().header("set-cookie", format!("sid=tok-{count:06}")).body("".into()).unwrap()
        }
        _ => Response::new("{}".into()),
    }
}

fn token(response: &str) -> &str {
    &response[response.find("tok-").unwrap()..][..10]
}

#[tokio::test]
async fn a_user_is_sampled_whole_across_renewals() {
    let proxy = Running::start(&serve(issue).await, |config| config.sample = 0.5).await;
    for user in 0..40 {
        let account = format!(r#"{{"username":"user{user}","password":"hunter22"}}"#);
        let first = proxy.send(&format!("POST /login?of={user}"), &account).await;
        let refresh = format!(r#"{{"refresh_token":"{}"}}"#, token(&first));
        let second = proxy.send(&format!("POST /refresh?of={user}"), refresh).await;
        let third = proxy.send(&format!("POST /login?of={user}"), &account).await;
        for response in [first, second, third] {
            let head = format!(
                "POST /users?of={user}\nX-API-Key: everyones\nAuthorization: Bearer {}",
                token(&response)
            );
            proxy.send(&head, r#"{"username":"new","password":"hunter23"}"#).await;
        }
    }
    let (summary, text, lines) = proxy.finish().await;
    let mut users: HashMap<_, Vec<_>> = HashMap::new();
    for line in &lines {
        users.entry(&line.user).or_default().push(line.request.url.split('=').nth(1));
    }
    assert!(users.values().all(|of| of.len() == 6 && of.iter().all(|user| *user == of[0])), "{users:?}");
    // The chance that a fair sample has nobody or everybody is 2 in 10^12.
    assert!((1..40).contains(&users.len()) && summary.recorded + summary.unsampled == 240);
    assert!(!text.contains("tok-"));
}

#[tokio::test]
async fn a_recording_imports_with_its_steps_tied_to_their_login() {
    let proxy = Running::start(&serve(issue).await, |_| {}).await;
    let cookie = format!("Cookie: sid={}", token(&proxy.send("GET /form", "").await));
    let login = proxy.send(&format!("POST /login\n{cookie}"), "user=ada&password=hunter22").await;
    proxy.send(&format!("GET /orders\nAuthorization: Bearer {}", token(&login)), "").await;
    proxy.send("GET /form", "").await;
    let (_, text, lines) = proxy.finish().await;
    let is_first_user: Vec<bool> = lines.iter().map(|line| line.user == lines[0].user).collect();
    assert_eq!(is_first_user, [true, true, true, false]);

    let import = spanfuzz_import::import_bytes("traffic", text.as_bytes(), &Default::default()).unwrap();
    let steps = &import.sequences.iter().max_by_key(|sequence| sequence.steps.len()).unwrap().steps;
    assert_eq!((steps[1].sources(), steps[2].sources()), (vec![steps[0].id], vec![steps[1].id]));
}
