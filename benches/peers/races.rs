//! What is raced against what. Every script is bash, with the functions of `scripts/` at hand.

pub struct Race {
    pub work: &'static str,
    pub peer: &'static str,
    /// The least that the peer's time divided by ours should be.
    pub goal: f64,
    pub rounds: usize,
    /// Runs once, in the race's empty folder.
    pub prepare: &'static str,
    pub ours: Side,
    pub theirs: Side,
}

/// What runs before each round, and what is timed.
pub type Side = [&'static str; 2];

pub const RACES: [Race; 8] = [
    Race {
        work: "cold `ollama-sycl`",
        peer: "the plain script",
        goal: 2.5,
        rounds: 1,
        prepare: r#"tar -xf "$WORK"/crate/*.crate; mv whisper*/whisper.cpp/ggml .; touch ggml/ggml.pc.in"#,
        ours: ["downloads_only", "note_peak_memory $BUNDLE build --offline --store store"],
        theirs: ["", "install_toolchain; compile_backend ggml; copy_by_glob"],
    },
    Race {
        work: "cold ggml-sycl of recent llama.cpp",
        peer: "CMake and ninja",
        goal: 2.0,
        rounds: 1,
        prepare: r#"$BUNDLE init llama-cpp-sycl; install_toolchain
            tar -xf "$WORK"/sdist/*.gz; mv llama_cpp*/vendor/llama.cpp/ggml .; touch ggml/ggml.pc.in
            printf '[output.backend]\nrequires = ["backend"]\nfiles = {}' >>recipes/llama-cpp-sycl/recipe.toml"#,
        ours: [
            "downloads_only; $BUNDLE fetch llama-cpp-sycl --output backend --store store",
            "$BUNDLE build llama-cpp-sycl --output backend --offline --store store",
        ],
        theirs: ["", "compile_backend ggml"],
    },
    Race {
        work: "nothing changed",
        peer: "Nix, one built step",
        goal: 1.0,
        rounds: 51,
        prepare: r#"echo 'derivation { name = "one"; system = builtins.currentSystem;
            builder = "/bin/sh"; args = [ "-c" "echo >$out" ]; }' >default.nix; nix_build"#,
        ours: ["", "$BUNDLE build"],
        theirs: ["", "nix_build"],
    },
    Race {
        work: "cold `hello`",
        peer: "rattler-build",
        goal: 2.0,
        rounds: 5,
        prepare: r#"$BUNDLE init hello; cp "$SCRIPTS/hello.yaml" recipes/hello/recipe.yaml; index_channel "$WORK/hello""#,
        ours: ["downloads_only", "$BUNDLE build hello --offline --store store"],
        theirs: [
            "remove rattler output",
            r#"RATTLER_CACHE_DIR=$PWD/rattler "$RATTLER_BUILD" build --recipe recipes/hello --channel "file://$WORK/hello" --test skip"#,
        ],
    },
    Race {
        work: "only the packaging changed",
        peer: "`tar \\| zstd`",
        goal: 1.0 / 1.3,
        rounds: 5,
        prepare: r#"$BUNDLE init; tar -xf "$RUNNER""#,
        ours: [
            r#"sed -i "s/^version = .*/version = '$RANDOM.$RANDOM'/" recipes/ollama-sycl/recipe.toml"#,
            "$BUNDLE build --offline 2>&1 | tee log; [[ $(<log) != *Building* ]]",
        ],
        theirs: ["", "tar -cf - lib | zstd -9 --long=27 -B16M -T0 >runner.tar.zst"],
    },
    Race {
        work: "cache hit in an empty store",
        peer: "`curl` and `sha256sum`",
        goal: 1.0 / 1.5,
        rounds: 11,
        prepare: r#"$BUNDLE keygen keys; $BUNDLE build --cache "$WORK/served" --push --sign keys/bundle.key
            cp "$RUNNER" "$WORK/served/runner""#,
        ours: [
            "remove store",
            "$BUNDLE build --store store --cache $SERVER --trust keys/bundle.pub --require-cache",
        ],
        theirs: ["rm -f runner", "curl --fail --silent $SERVER/runner | tee runner | sha256sum"],
    },
    Race {
        work: "closure of the runner",
        peer: "`lddtree`",
        goal: 10.0,
        rounds: 21,
        prepare: r#"tar -xf "$RUNNER"; cp "$(tree_of ollama-sycl ollama)/lib/ollama/libggml-base.so.0" lib/ollama"#,
        ours: ["", "$BUNDLE pack lib/ollama --host libz.so.1 --dry-run"],
        theirs: [
            "",
            "/usr/bin/python3 /usr/bin/lddtree lib/ollama/sycl/{libggml-sycl.so,lib/{libur_adapter,libze}*}",
        ],
    },
    Race {
        work: "`pack` of 10 times the files, libraries and bytes",
        peer: "the smaller tree",
        goal: 1.0 / 12.0,
        rounds: 3,
        prepare: "make_tree small 1; make_tree large 10",
        ours: ["", "$BUNDLE pack large/tree --search large/libs -o large.tar.zst"],
        theirs: ["", "$BUNDLE pack small/tree --search small/libs -o small.tar.zst"],
    },
];
