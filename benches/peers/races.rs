//! What is raced against what. Every script is bash, with the functions of `scripts/` at hand.

use bytesize::ByteSize;

pub struct Race {
    pub work: &'static str,
    pub peer: &'static str,
    /// The least that the peer's time divided by ours should be.
    pub goal: f64,
    pub rounds: usize,
    /// Runs once, in the race's empty folder.
    pub prepare: &'static str,
    pub ours: Side,
    /// Their times add up. In a race of one round, a side that has run already is not run again.
    pub theirs: &'static [Side],
    /// The most that our side should download.
    pub most_download: Option<ByteSize>,
    /// Runs at the end, and fails if our side's result is wrong.
    pub check: &'static str,
}

const USUAL: Race = Race {
    work: "",
    peer: "",
    goal: 1.0,
    rounds: 1,
    prepare: "",
    ours: ["", ""],
    theirs: &[],
    most_download: None,
    check: "",
};

/// What runs before each round, and what is timed.
pub type Side = [&'static str; 2];

pub const COLD_NEWEST: Side = [
    r#"downloads_only "$WORK/newest""#,
    r#"note_peak_memory local $BUNDLE build --with ollama=0.40.18 --offline --store "$WORK/newest" --trace "$RESULTS/ollama-0.40.18.json""#,
];
const WITH_TOOLCHAIN: &str =
    r#"ln -sf "$(tool micromamba)" .; install_toolchain; unpack_llama_cpp"#;
const UPSTREAM_BACKEND: Side = [WITH_TOOLCHAIN, "compile_backend llama.cpp/ggml"];

pub const RACES: [Race; 13] = [
    Race {
        work: "cold runner for Ollama 0.24.0",
        peer: "the plain script",
        goal: 5.0,
        prepare: r#"tar -xf "$WORK"/crate/*.crate; mv whisper*/whisper.cpp/ggml .; touch ggml/ggml.pc.in
            ln -s "$(tool micromamba)" ."#,
        ours: [
            "downloads_only",
            "note_peak_memory local $BUNDLE build --with ollama=0.24.0 --offline --store store",
        ],
        theirs: &[["", "install_toolchain; compile_backend ggml; copy_by_glob"]],
        ..USUAL
    },
    Race {
        work: "cold runner for Ollama 0.40.18",
        peer: "CMake and ninja, the backend alone",
        goal: 3.5,
        ours: COLD_NEWEST,
        theirs: &[UPSTREAM_BACKEND],
        ..USUAL
    },
    Race {
        work: "first `setup` for 0.40.18",
        peer: "our cold build",
        goal: 30.0,
        rounds: 3,
        prepare: "serve_wheels; prepare_device",
        ours: [
            r#"publish_runner 0.40.18 "$(newest_store)"; new_machine; install_ollama "$(current_ollama)""#,
            "owners_setup",
        ],
        theirs: &[COLD_NEWEST],
        most_download: Some(ByteSize::mb(135)),
        check: "has_the_built_files",
    },
    Race {
        work: "`setup` after an upgrade of Ollama",
        peer: "`curl` and `tar` of the whole runner",
        goal: 1.0,
        rounds: 3,
        prepare: r#"serve_wheels; prepare_device
            publish_runner 0.24.0 "$BUNDLE_STORE"; publish_runner 0.40.18 "$(newest_store)""#,
        ours: [
            r#"new_machine; install_ollama "$(tree_of ollama-sycl ollama --with ollama=0.24.0)"
            owners_setup; install_ollama "$(current_ollama)""#,
            "owners_setup",
        ],
        theirs: &[[
            "remove whole; mkdir whole",
            "curl --fail --silent $SERVER/runner-0.40.18 | tar --zstd -xC whole",
        ]],
        most_download: Some(ByteSize::mb(7)),
        check: "has_the_built_files",
    },
    Race {
        work: "that runner, its slowest file edited",
        peer: "our cold build",
        goal: 4.0,
        ours: [
            "$BUNDLE init; edit_backend fused-gemm.cpp",
            r#"$BUNDLE build --with ollama=0.40.18 --offline --store "$WORK/newest" 2>&1 | tee log
            [[ $(grep -c 'Building backend-units' log) == 1 && $(<log) == *'Finished backend in'* ]]"#,
        ],
        theirs: &[COLD_NEWEST],
        ..USUAL
    },
    Race {
        work: "second remote build for 0.24.0, in an empty store",
        peer: "the first",
        goal: 1.0,
        prepare: r#"ln -s "$(tree_of "$FARM_TOOLS" buildbox)/buildstream/subprojects/buildbox" ."#,
        ours: [
            "downloads_only",
            "remote_build 2>&1 | tee log; [[ $(<log) != *Sent* && $(<log) != *Building* ]]",
        ],
        theirs: &[["downloads_only", "remote_build"]],
        ..USUAL
    },
    Race {
        work: "cold `llama-cpp-sycl`",
        peer: "CMake and ninja, the same programs",
        goal: 2.0,
        ours: [
            r#"downloads_only "$WORK/whole""#,
            r#"note_peak_memory local $BUNDLE build llama-cpp-sycl --offline --store "$WORK/whole" --trace "$RESULTS/llama-cpp-sycl.json"
            $BUNDLE log --store "$WORK/whole" --step tools >"$RESULTS/tools.log""#,
        ],
        theirs: &[UPSTREAM_BACKEND, [WITH_TOOLCHAIN, "compile_programs llama.cpp"]],
        ..USUAL
    },
    Race {
        work: "nothing changed",
        peer: "Nix, one built step",
        goal: 3.0,
        rounds: 51,
        prepare: r#"echo 'derivation { name = "one"; system = builtins.currentSystem;
            builder = "/bin/sh"; args = [ "-c" "echo >$out" ]; }' >default.nix; nix_build; old_runner"#,
        ours: ["", "$BUNDLE build --with ollama=0.24.0"],
        theirs: &[["", "nix_build"]],
        ..USUAL
    },
    Race {
        work: "cold `hello`",
        peer: "rattler-build",
        goal: 2.0,
        rounds: 5,
        prepare: r#"$BUNDLE init hello; cp "$SCRIPTS/hello.yaml" recipes/hello/recipe.yaml; index_channel "$WORK/hello"
            ln -s "$(tool rattler-build)" ."#,
        ours: ["downloads_only", "$BUNDLE build hello --offline --store store"],
        theirs: &[[
            "remove rattler output",
            r#"RATTLER_CACHE_DIR=$PWD/rattler ./rattler-build build --recipe recipes/hello --channel "file://$WORK/hello" --test skip"#,
        ]],
        ..USUAL
    },
    Race {
        work: "only the packaging changed",
        peer: "`tar \\| zstd`",
        goal: 1.0 / 1.3,
        rounds: 5,
        prepare: r#"$BUNDLE init; tar -xf "$(old_runner)""#,
        ours: [
            r#"sed -i "s/^version = .*/version = '$RANDOM.$RANDOM'/" recipes/ollama-sycl/recipe.toml"#,
            "$BUNDLE build --with ollama=0.24.0 --offline 2>&1 | tee log; [[ $(<log) != *Building* ]]",
        ],
        theirs: &[["", "tar -cf - lib | zstd -9 --long=27 -B16M -T0 >runner.tar.zst"]],
        ..USUAL
    },
    Race {
        work: "cache hit in an empty store",
        peer: "`curl` and `sha256sum`",
        goal: 1.0 / 1.5,
        rounds: 11,
        prepare: r#"$BUNDLE keygen keys; $BUNDLE build --with ollama=0.24.0 --cache "$WORK/served" --push --sign keys/bundle.key
            cp "$(old_runner)" "$WORK/served/runner""#,
        ours: [
            "remove store",
            "$BUNDLE build --with ollama=0.24.0 --store store --cache $SERVER --trust keys/bundle.pub --require-cache",
        ],
        theirs: &[["rm -f runner", "curl --fail --silent $SERVER/runner | tee runner | sha256sum"]],
        ..USUAL
    },
    Race {
        work: "closure of the runner",
        peer: "`lddtree`",
        goal: 10.0,
        rounds: 21,
        prepare: r#"tar -xf "$(old_runner)"; cp "$(tree_of ollama-sycl ollama --with ollama=0.24.0)/lib/ollama/libggml-base.so.0" lib/ollama"#,
        ours: ["", "$BUNDLE pack lib/ollama --host libz.so.1 --dry-run"],
        theirs: &[[
            "",
            "/usr/bin/python3 /usr/bin/lddtree lib/ollama/sycl/{libggml-sycl.so,lib/{libur_adapter,libze}*}",
        ]],
        ..USUAL
    },
    Race {
        work: "`pack` of 10 times the files, libraries and bytes",
        peer: "the smaller tree",
        goal: 1.0 / 12.0,
        rounds: 3,
        prepare: "make_tree small 1; make_tree large 10",
        ours: ["", "$BUNDLE pack large/tree --search large/libs -o large.tar.zst"],
        theirs: &[["", "$BUNDLE pack small/tree --search small/libs -o small.tar.zst"]],
        ..USUAL
    },
];
