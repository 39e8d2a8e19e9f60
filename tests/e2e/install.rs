//! The release archive, and the completions in a real shell. `scripts/check-install` does the slower checks.

use std::process::Command;

use crate::harness::{BINARY, Ran, Workspace, repository};

fn bash(workspace: &Workspace, script: &str) -> Ran {
    let mut command = Command::new("bash");
    command.args(["--norc", "-c", script]).current_dir(workspace.path("")).env("BINARY", BINARY);
    Ran::from(command.env("REPOSITORY", repository("")).output().unwrap()).exits(0)
}

/// Returns the completions that bash offers for the last word of the line.
fn offers(line: &str) -> Vec<String> {
    let script = format!(
        r#"source <("$BINARY" completions bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _spanfuzz spanfuzz "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
    );
    bash(&Workspace::new(), &script).stdout.split_whitespace().map(String::from).collect()
}

#[test]
fn bash_completes_what_the_help_shows() {
    assert_eq!(offers("spanfuzz dem"), ["demo"]);
    assert_eq!(offers("spanfuzz run --watc"), ["--watch"]);
    assert_eq!(offers("spanfuzz trace --watc"), [""; 0]);
    assert_eq!(offers("spanfuzz proto ext"), ["extract"]);
    assert_eq!(offers("spanfuzz run --coverage ''"), ["edge", "block"]);
}

#[test]
fn other_shells_get_their_scripts() {
    let workspace = Workspace::new();
    workspace.spanfuzz("completions zsh").exits(0).says("#compdef spanfuzz");
    workspace.spanfuzz("completions fish").exits(0).says("complete -c spanfuzz");
    workspace.spanfuzz("completions csh").exits(2).says("possible values: bash");
}

#[test]
fn the_archive_holds_a_release_and_matches_its_checksum() {
    // A debug build is large, and takes long to compress.
    let script = r#"set -e
        printf '#!/bin/sh\nexec "$BINARY" "$@"\n' > small; chmod +x small
        archive=$(SPANFUZZ=./small "$REPOSITORY/scripts/release" .)
        sha256sum --check "$archive.sha256"; tar -xf "$archive"; cd "${archive%.tar.gz}"
        ./spanfuzz --version; ls LICENSE README.md docs/install.md completions/{_spanfuzz,spanfuzz.bash}"#;
    bash(&Workspace::new(), script).says(".tar.gz: OK").says(concat!("spanfuzz ", env!("CARGO_PKG_VERSION")));
}
