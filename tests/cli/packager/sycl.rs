//! `use = ["shipped:sycl"]`, for a program of one's own.

use crate::harness::{Runs, Workspace, checkout, device, driver};
use crate::simulation::check_in;

/// Saves each file of the guide's section, whose name ends the sentence before its text.
fn from_the_guide(workspace: &Workspace, heading: &str) {
    let guide = fs_err::read_to_string(checkout("docs/guide-packager.md")).unwrap();
    let section = guide.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let parts: Vec<&str> = section.split("```").collect();
    for pair in parts.chunks_exact(2) {
        if let Some((_, name)) =
            pair[0].trim_end().strip_suffix("`:").and_then(|it| it.rsplit_once('`'))
        {
            workspace.write(name, pair[1].split_once('\n').unwrap().1);
        }
    }
}

#[test]
fn the_guides_program_builds_with_no_lock_and_runs_moved_on_the_cpu_device() {
    let workspace = Workspace::shared();
    from_the_guide(&workspace, "A SYCL program");
    workspace.bundle(["check", "."]).succeeds().never_says("warning").says("ran a kernel");
    let artifact = workspace.build(&["."]);
    let tree = workspace.unpack(&artifact, "moved here");
    workspace
        .program(tree.join("bin/squares"))
        .envs(device::cpu())
        .run()
        .succeeds()
        .says("9 squared is 81");
    let libraries = workspace.shell("ls 'moved here/lib'").says("libur_adapter_level_zero_v2.so.0");
    libraries.says("libze_loader").says(".spv").never_says("mkl").never_says("dnnl");
    workspace.bundle(["plan", "."]).succeeds().never_says("onemkl").never_says("onednn");

    // The pins that `lock` writes, and the recipe that is carried or shown, give the same artifact.
    workspace.shell("$BUNDLE lock --offline; $BUNDLE show . >shown.toml");
    for recipe in [".", "shown.toml", "moved here/.bundle/recipe"] {
        assert_eq!(workspace.build(&[recipe]), artifact);
    }
}

#[test]
fn the_example_is_three_files_and_launches_on_a_simulated_gpu() {
    let workspace = Workspace::shared();
    workspace.bundle(["init", "sycl-hello"]).succeeds();
    let files = workspace.shell("find . -type f -printf '%f\\n' | sort").stdout;
    assert_eq!(files, "compile.sh\nhello.cpp\nrecipe.toml\n");
    workspace.bundle(["check", "sycl-hello"]).succeeds().says("adds 1 to 100: 5050");
    for family in ["bmg", "dg2"] {
        let report = check_in(&workspace, &["sycl-hello"], family, &driver::testing()).succeeds();
        report.says("ok      launches: Intel").says("took a kernel, no value compared");
    }
}

#[test]
fn what_the_sycl_library_opens_comes_along_through_another_recipe_and_other_outputs_are_spared() {
    let workspace = Workspace::shared();
    workspace.write(
        "recipe.toml",
        "schema = 3\nname = 'mine'\nversion = '1'\nuse = ['shipped:sycl']
        source.hello.recipe = 'shipped:sycl-hello'
        source.zlib.recipe = 'shipped:hello'
        output.both = { extends = 'sycl', files = { bin = 'hello:bin', 'other/hello' = 'zlib:bin/hello' } }
        [output.plain]
        files = { bin = 'hello:bin' }
        host = { libraries = ['libstdc++.so.6', 'libgcc_s.so.1', 'libz.so.1'], from = 'baseline' }",
    );
    let listing =
        workspace.program("tar").arg("-tf").arg(workspace.build(&[".", "--output=plain"])).run();
    listing.says("libur_adapter_level_zero_v2.so.0").says("libze_loader").says(".spv");
    let shown = workspace.bundle(["show", ".", "--json"]).succeeds().json();
    assert_eq!(shown["check"]["sycl-runtime"]["outputs"], serde_json::json!(["both"]));
    assert!(shown["output"]["both"]["search"].to_string().contains("zlib:lib"));
}

#[test]
fn slips_are_answered_with_what_was_meant() {
    let workspace = Workspace::shared();
    workspace.bundle(["init", "sycl-hello"]).succeeds();
    let (file, build) = ("recipes/sycl-hello/recipe.toml", ["build", "sycl-hello"]);
    let (recipe, key) = (workspace.read(file), workspace.bundle(["key", "sycl-hello"]).stdout);
    for (old, new, said) in [
        ("shipped:sycl", "shipped:sicl", "shipped:sycl"),
        (r#"extends = "sycl", "#, "", r#"write `extends = "sycl"`"#),
        (r#", files = { bin = "compile:bin" }"#, "", "output `sycl-hello` has no `files`"),
        ("compile:bin", "compile:bin/hello", "`compile:bin` holds: sycl-hello"),
        ("compile:bin", "compile:usr/bin", "`compile:.` holds: bin/"),
        (r#"path = "src", embed = true"#, "recipe = 'shipped:helo'", "the shipped recipes are"),
    ] {
        workspace.edit(file, old, new);
        workspace.bundle(build).exits(1).says(said);
        workspace.write(file, &recipe);
    }
    workspace.write(file, format!("{recipe}check.typo.run = ['/artifact/bin/helo']"));
    workspace.bundle(["check", "sycl-hello"]).exits(1).says("its `bin` holds: sycl-hello");
    workspace.write(file, &recipe);
    workspace.edit(file, "shipped:sycl", " Shipped: SYCL ");
    assert_eq!(workspace.bundle(["key", "sycl-hello"]).succeeds().stdout, key);
}

#[test]
#[ignore = "slow: sycl-libraries"]
fn onemkl_and_onednn_ship_exactly_if_they_are_linked() {
    let workspace = Workspace::shared();
    workspace.write(
        "recipe.toml",
        "schema = 3\nname = 'mine'\nversion = '1'\nuse = ['shipped:sycl']\nsource.code.path = 'code'
        step.compile = { env = 'oneapi', inputs = ['code', 'onednn', 'onemkl'], script = 'compile.sh' }
        option.program.values = ['cmake', 'flag', 'primitive', 'plain']
        output.mine = { extends = 'sycl', files = { 'bin/it' = 'compile:{{program}}' } }
        check.it = { device = 'cpu', run = ['/artifact/bin/it'] }",
    );
    workspace.write(
        "code/product.cpp",
        "#include <mkl_cblas.h>\n#include <oneapi/mkl/blas.hpp>
        int main() { sycl::queue queue; float *x = sycl::malloc_shared<float>(3, queue); x[0] = 6; x[1] = 7;
            oneapi::mkl::blas::column_major::dot(queue, 1, x, 1, x + 1, 1, x + 2).wait();
            return x[2] != 42 || cblas_sdot(1, x, 1, x + 1, 1) != 42; }",
    );
    workspace.write(
        "code/primitive.cpp",
        "#include <dnnl.hpp>\nint main() { return dnnl::engine::get_count(dnnl::engine::kind::cpu) != 1; }",
    );
    workspace.write(
        "code/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(mine CXX)\nfind_package(MKL REQUIRED)\nfind_package(DNNL REQUIRED)
        add_executable(cmake product.cpp)\ntarget_link_libraries(cmake MKL::MKL_SYCL::BLAS)
        add_executable(primitive primitive.cpp)\ntarget_link_libraries(primitive DNNL::dnnl)",
    );
    workspace.write(
        "compile.sh",
        "cmake /in/code; make -j $JOBS; cp cmake primitive /out; icpx -fsycl -qmkl=sequential /in/code/product.cpp -o /out/flag
        icpx /in/code/primitive.cpp -ldnnl -o /out/plain",
    );
    for (program, linked, other) in [
        ("cmake", "libmkl", "libdnnl"),
        ("flag", "libmkl", "libdnnl"),
        ("primitive", "libdnnl", "libmkl"),
        ("plain", "libdnnl", "libmkl"),
    ] {
        let variant = [".", &format!("--with=program={program}")];
        workspace.command(["check"]).args(variant).run().succeeds().never_says("warning");
        workspace
            .program("tar")
            .arg("-tf")
            .arg(workspace.build(&variant))
            .arg("lib")
            .run()
            .says(linked)
            .never_says(other);
    }
}
