//! Tokens from commands.

use super::login::get;
use super::*;

fn with_command(run: &str, more: &str) -> (Session, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (offline(&format!("folder = {:?}\n[auth.command]\nrun = '''{run}'''\n{more}", folder.path())), folder)
}

#[tokio::test]
async fn the_token_is_a_line_or_a_field_and_is_masked() {
    for (run, more, header) in [
        ("echo $CARGO_PKG_NAME-1", "", "Authorization: Bearer spanfuzz-session-1"),
        (r#"echo '{"accessToken": "spanfuzz-session-1"}' "#, "header = 'X-Key'", "X-Key: spanfuzz-session-1"),
        (
            r#"echo '{"a": {"b": "spanfuzz-session-1"}}' "#,
            "token = 'a.b'\nprefix = ''",
            "Authorization: spanfuzz-session-1",
        ),
    ] {
        let (session, _folder) = with_command(run, more);
        assert_eq!(get(&session).await, format!("GET /|{header}"));
        assert_eq!(redacted(&session, "spanfuzz-session-1"), "***");
    }
}

#[tokio::test]
async fn the_command_runs_again_when_the_token_expires_or_is_rejected() {
    for (more, status) in [("lifetime = '300ms'", 200), ("", 401)] {
        let (session, _folder) = with_command("echo >> runs; echo token-$(grep -c '' runs)", more);
        let (step, mut context) = (step("GET /", &[], ""), Context::default());
        let renewal = async {
            while sent(&session, &mut context, &step).await.unwrap().ends_with("token-1") {
                respond(&session, &mut context, &step, status, "");
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(120), renewal).await.expect(more);
    }
}

#[tokio::test]
async fn a_failure_does_not_quote_the_output() {
    for (run, more, why) in [
        ("echo hunter2; echo hunter2 >&2; exit 7", "", "failed (exit status: 7)"),
        ("echo hunter2; echo hunter2", "", "printed no token"),
        (r#"echo '{"hunter2": 1}' "#, "", "printed no token"),
        ("yes hunter2", "", "printed over 65536 bytes"),
        ("echo hunter2; sleep 600", "timeout = '50ms'", "did not end within 50ms"),
    ] {
        let error = with_command(run, more).0.log_in().await.unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
    }
}
