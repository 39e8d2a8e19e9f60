//! What the agents report about an error.

use std::process::Command;

use serde_json::json;

use crate::harness::{BINARY, Ran, Service, Workspace, repository};

#[test]
fn a_panic_after_our_own_timeout_is_a_finding_of_its_sequence() {
    let work = Workspace::new();
    let mut build = Command::new(BINARY);
    build.args(["build", "--", "go", "build", "-o"]).arg(work.path("service"));
    Ran::from(build.current_dir(repository("targets/specimen/abandoned")).output().unwrap()).exits(0);
    let service = Service::start("abandoned", &mut Command::new(work.path("service")));

    work.seeds("ok.har", &["GET /ok"]);
    work.seeds("report.har", &["GET /report"]);
    let flags = format!("{} --timeout 1s", service.flags());
    work.spanfuzz(&format!("run {flags} --seeds ok.har --seeds report.har --requests 30")).exits(1);

    let findings = work.findings();
    let panic = findings.iter().find(|finding| finding["kind"] == "panic");
    let panic = panic.unwrap_or_else(|| panic!("{findings:?}"));
    assert_eq!(panic["operation"], "GET /report");
    assert!(panic["message"].as_str().unwrap().contains("nil pointer dereference"), "{panic}");
    assert!(findings.iter().any(|finding| finding["kind"] == "hang"), "{findings:?}");
}

/// Without the parameter `name`, it dereferences null, and its catch-all turns that into a 400.
const CATCH_ALL: &str = r#"package greeter;

import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;

public class Greeter {
    public static void main(String[] arguments) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 64);
        server.createContext("/", exchange -> {
            int status;
            try {
                status = greet(exchange.getRequestURI().getQuery());
            } catch (Exception error) {
                status = 400;
            }
            exchange.sendResponseHeaders(status, -1);
            exchange.close();
        });
        server.start();
        System.out.println("listening on 127.0.0.1:" + server.getAddress().getPort());
    }

    static int greet(String query) {
        return query.startsWith("name=") ? 200 : 404;
    }
}
"#;

#[test]
fn a_runtime_error_behind_a_400_is_traced_confirmed_and_replayed() {
    let work = Workspace::new();
    work.write("Greeter.java", CATCH_ALL);
    let mut compile = Command::new("javac");
    compile.args(["-d", "classes", "Greeter.java"]).current_dir(work.path(""));
    Ran::from(compile.output().unwrap()).exits(0);
    let agent = format!("-javaagent:{}", work.spanfuzz("agent java").exits(0).stdout.trim());
    let mut java = Command::new("java");
    java.args([&agent, "-XX:TieredStopAtLevel=1", "-cp", "classes", "greeter.Greeter"]);
    let service = Service::start("greeter", java.current_dir(work.path("")));

    work.seeds("named.har", &["GET /greeting?name=ada"]);
    work.seeds("nameless.har", &["GET /greeting"]);
    let flags = format!("{} --timeout 60s --trace-timeout 60s", service.flags());
    work.spanfuzz(&format!("trace nameless.har {flags}")).says("caught: java.lang.NullPointerException");

    work.spanfuzz(&format!("run {flags} --seeds named.har nameless.har --requests 200")).exits(1);
    let [finding] = &work.findings()[..] else { panic!("{:?}", work.findings()) };
    assert_eq!((&finding["kind"], &finding["status"]), (&json!("panic"), &json!(400)));
    assert_eq!((&finding["reproduced"], &finding["location"]["line"]), (&json!(true), &json!(24)));
    work.spanfuzz(&format!("replay spanfuzz-out {flags}")).exits(1).says("1 still failing");
}
