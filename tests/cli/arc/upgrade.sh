# Runs in container.sh: an Ollama service is set up, fails to come back, and is upgraded.
install_ollama() {
    rm -rf /usr/local/lib/ollama
    cp -r --remove-destination /given/ollama/{bin,lib} /usr/local
    systemctl restart ollama
}
lists_sycl() {
    journalctl -o cat "_SYSTEMD_INVOCATION_ID=$(systemctl show ollama -P InvocationID)" | grep library=SYCL
}
within_minutes() {
    for _ in {1..180}; do "$@" && return; sleep 1; done 2>/dev/null
    journalctl --no-pager -u bundle-follow
    return 1
}
setup() { /given/bundle setup --yes --cache /given/cache --trust /given/bundle.pub "$@"; }

units=/etc/systemd/system
mkdir $units/ollama.service.d
printf '%s\n' '[Service]' 'ExecStart=/usr/local/bin/ollama serve' User=ollama Restart=always \
    StateDirectory=ollama Environment=OLLAMA_NO_CLOUD=1 >$units/ollama.service
{ echo '[Service]'; cat /given/device.conf; } >$units/ollama.service.d/override.conf
systemctl daemon-reload
install_ollama
within_minutes ollama ps

printf '%s\n' '[Service]' 'ExecStartPre=/usr/bin/test ! -e /usr/local/lib/ollama/sycl' >$units/ollama.service.d/refuse.conf
setup 2>&1 | tee /tmp/failed && exit 1
grep 'is rolled back' /tmp/failed
ollama ps
rm $units/ollama.service.d/refuse.conf

setup --follow
lists_sycl
# The settings of this start reach Ollama.
has_settings() { grep -qz ^OLLAMA_SYCL_DEVICE=all "/proc/$(systemctl show ollama -P MainPID)/environ"; }
setup --device all
has_settings
setup --follow | grep 'nothing to change'

# The unit's user must be able to build, which takes a sandbox.
mkdir $units/bundle-follow.service.d
printf '%s\n' '[Service]' 'ExecStartPre=/usr/bin/bwrap --unshare-all --ro-bind / / --proc /proc true' \
    >$units/bundle-follow.service.d/sandbox.conf
# The first attempt fails, and the second comes soon.
printf '%s\n' '[Service]' RestartSec=1 'ExecStartPre=/bin/bash -c "! mkdir /var/cache/bundle-follow/tried"' \
    >$units/bundle-follow.service.d/fail-once.conf
systemctl daemon-reload
rm -r /usr/local/lib/bundle/ollama-sycl/versions
install_ollama
within_minutes lists_sycl
has_settings
[[ $(stat -c %U /var/cache/bundle-follow/v1) == bundle-follow ]]
journalctl --no-pager -o cat -u bundle-follow

/given/bundle uninstall
[[ ! -e $units/bundle-follow.path && ! -e /usr/local/lib/bundle ]]
[[ $(systemctl is-active bundle-follow.path) == inactive ]]
