//! Real cargo builds of `instrumentation/rust/testdata/workspace`, checked by the edge keys in the binary.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

const APP: &str = "app/src/main.rs";
const PRICING: &str = "pricing/src/lib.rs";
const OUTPUT: &str = "7 0 5 true\n";

struct Workspace(tempfile::TempDir);

impl Workspace {
    fn new() -> Self {
        let copy = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        let fixture =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../../instrumentation/rust/testdata/workspace/.");
        assert!(Command::new("cp").args(["-r", fixture]).arg(copy.path()).status().unwrap().success());
        Self(copy)
    }

    /// Returns whether the command succeeded, and everything that it printed.
    fn attempt(&self, mut cargo: Command) -> (bool, String) {
        let output =
            cargo.current_dir(&self.0).env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS").output();
        let output = output.unwrap();
        (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
    }

    fn run(&self, cargo: Command) -> String {
        let (succeeded, printed) = self.attempt(cargo);
        assert!(succeeded && !printed.contains("warning: spanfuzz"), "{printed}");
        printed
    }

    /// Checks that the program still works, and returns the source files that have edge keys in it.
    fn instrumented_files(&self, program: &str) -> Vec<String> {
        let program = self.0.path().join(program);
        assert_eq!(self.run(Command::new(&program)), OUTPUT);
        let bytes = fs::read(program).unwrap();
        let fields = bytes.split(|byte| *byte == b'\t').filter_map(|field| str::from_utf8(field).ok());
        let files = fields.filter(|field| field.ends_with(".rs") && !field.contains(char::is_control));
        files.map(String::from).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn instrumented(arguments: &str, settings: &[(&str, &str)]) -> Command {
    let arguments: Vec<_> = arguments.split(' ').map(OsString::from).collect();
    let variable = |name: &str| settings.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
    let mut cargo = spanfuzz_instrument::rust::command(Path::new("cargo"), &arguments, variable).unwrap();
    cargo.envs(settings.iter().copied());
    cargo
}

#[test]
fn each_change_of_mode_or_selection_gives_the_right_binary_in_the_usual_place() {
    let workspace = Workspace::new();
    let build = |cargo| {
        let printed = workspace.run(cargo);
        (workspace.instrumented_files("target/debug/shop-app"), printed.contains("Compiling"))
    };
    let plain = || {
        let mut cargo = Command::new("cargo");
        cargo.arg("build");
        cargo
    };
    assert_eq!(build(plain()), (vec![], true));
    assert_eq!(build(instrumented("build", &[])), (vec![APP.into(), PRICING.into()], true));
    assert_eq!(build(plain()), (vec![], false));
    assert_eq!(build(instrumented("build", &[])), (vec![APP.into(), PRICING.into()], false));

    assert_eq!(build(instrumented("build", &[("SPANFUZZ_EXCLUDE", "*-pricing")])).0, [APP]);
    assert_eq!(build(instrumented("build", &[])).0, [APP, PRICING]);
    let (files, _) = build(instrumented("build", &[("SPANFUZZ_INCLUDE", "fastrand,shop_p*")]));
    assert!(
        matches!(&files[..], [rng, pricing] if rng.starts_with("fastrand-2") && pricing == PRICING),
        "{files:?}"
    );
}

#[test]
fn run_test_and_install_work_with_lto_and_strip() {
    let workspace = Workspace::new();
    assert!(workspace.run(instrumented("run --release", &[])).ends_with(OUTPUT));
    assert_eq!(workspace.instrumented_files("target/release/shop-app"), [APP, PRICING]);
    let printed = workspace.run(instrumented("test -p shop-pricing", &[]));
    assert_eq!(printed.matches("1 passed").count(), 2, "{printed}");
    workspace.run(instrumented("install --locked --path app --root installed", &[]));
    assert_eq!(workspace.instrumented_files("installed/bin/shop-app"), [APP, PRICING]);
}

#[test]
fn a_library_is_built_without_its_hook_if_the_hook_does_not_apply() {
    let unknown = "// Nothing that the hook looks for.";
    let misleading = "pub fn say(builder: crate::Builder) { builder.log(&builder.build()); }";
    for (version, text) in [("0.4.98", unknown), ("0.4.99", misleading)] {
        let workspace = Workspace::new();
        let library = tempfile::tempdir().unwrap();
        let manifest = format!("[package]\nname = 'log'\nversion = '{version}'\nedition = '2021'");
        let root = "pub mod __private_api; pub struct Builder; \
                    impl Builder { pub fn build(&self) {} pub fn log(&self, _: &()) {} }";
        fs::create_dir(library.path().join("src")).unwrap();
        for (name, text) in [("Cargo.toml", &*manifest), ("src/lib.rs", root), ("src/__private_api.rs", text)]
        {
            fs::write(library.path().join(name), text).unwrap();
        }
        let user = workspace.0.path().join("pricing/Cargo.toml");
        let dependency = format!("\n[dependencies]\nlog.path = {:?}", library.path());
        fs::write(&user, fs::read_to_string(&user).unwrap() + &dependency).unwrap();
        let (succeeded, printed) = workspace.attempt(instrumented("build -p shop-pricing", &[]));
        assert!(succeeded && printed.contains(&format!("cannot hook log {version}")), "{printed}");
    }
}

#[test]
fn a_compile_error_is_reported_once_and_by_rustc() {
    let workspace = Workspace::new();
    fs::write(workspace.0.path().join(PRICING), "pub fn shipping() -> u32 { missing }").unwrap();
    let (succeeded, printed) = workspace.attempt(instrumented("build -p shop-pricing", &[]));
    assert!(!succeeded);
    assert_eq!(printed.matches("cannot find value `missing`").count(), 1, "{printed}");
    assert!(!printed.contains("SPANFUZZ_EXCLUDE"), "{printed}");
}
