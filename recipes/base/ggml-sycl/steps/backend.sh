# Links the backend's units against the libggml-base in the folder $BASE, with any $MORE_TO_LINK.

ln -s /in/backend-plan/* .
base=("$BASE"/libggml-base.so.*)
ln -s "${base[0]}" libggml-base.so

# It names the headers that it was compiled with, so that a program can be held to the same.
headers=$(cd ggml; find include src -maxdepth 1 -name '*.h' ! -name ggml-sycl.h | sort | xargs cat | sha256sum)

mkdir /out/lib
printf '%s\n' /in/backend-units/*/*.host.o /in/backend-units/*/*.device.o >objects
# The device images are made, so this is a plain link with the libraries that -fsycl would add.
eval "$(sed -E 's/ (-f(no-)?sycl\S*|-Xs \S+)//g' link-command) ${MORE_TO_LINK-} -lsycl -lsycl-devicelib-host" \
    "-Wl,--defsym=ggml_headers_${headers%% *}=0"

# ggml turns these off with only a message when it dislikes what it finds.
imports=$(x86_64-conda-linux-gnu-nm --dynamic --undefined-only /out/lib/libggml-sycl.so)
require() {
    [[ $imports == *" $1"* ]] && return
    echo "$2, but libggml-sycl.so does not call $1: see \`bundle log --step backend-plan\`" >&2
    exit 1
}
if [[ $GEMM == onednn ]]; then
    require dnnl_ "gemm=onednn"
fi
if grep -q ze_loader ggml/src/ggml-sycl/CMakeLists.txt; then
    require zeMemAllocDevice "this ggml-sycl calls Level Zero"
fi
