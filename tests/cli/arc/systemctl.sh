#!/bin/bash
# A stand-in for systemctl, for the machine in $TOP or else in ./root. It really starts Ollama, from
# the unit and its drop-ins. As systemd does, it reads the files of variables before each command.
top=${TOP-$PWD/root}
top=${top%/}
units=$top/etc/systemd/system
runs() { [[ $(ps -o stat= -p "$(cat pid)") == [^Z]* ]]; }
setting() { sed -n "s|^$1=-\?||p" loaded | sed "s|%t|$top/run|g"; }
become() {
    mapfile -t variables < <(setting Environment; setting EnvironmentFile | xargs -r cat 2>/dev/null)
    exec env -i HOME="$PWD" IS_SERVICE=1 "${variables[@]}" "$@" >>journal 2>&1 </dev/null
}
[[ ! $NO_BUS || $EUID == 0 ]] || exit 1
case "$*" in
show*)
    runs && printf 'ActiveState=active\nSubState=running\n' || printf 'ActiveState=failed\nSubState=failed\n'
    printf 'InvocationID=1\nExecMainStartTimestamp=%s\n' "$(cat started)"
    [[ $(cat "$units"/ollama.service{,.d/*.conf}) == "$(cat loaded)" ]] || echo NeedDaemonReload=yes ;;
daemon-reload) cat "$units"/ollama.service{,.d/*.conf} >loaded 2>/dev/null || true ;;
'stop ollama.service')
    [[ ! -e pid ]] || { kill "$(cat pid)"; while runs; do sleep 0.05; done; rm pid; } 2>/dev/null
    rm -rf "$top/run/ollama-sycl" ;;
'restart ollama.service')
    "$0" stop ollama.service
    date -u '+%a %F %T UTC' >started
    : >journal
    for folder in $(setting RuntimeDirectory); do mkdir -p "$top/run/$folder"; done
    before=$(setting ExecStartPre | sed "s|\"/|\"$top/|g")
    [[ ! $before ]] || (eval "become $before --root '$top/'")
    become "$top/usr/local/bin/ollama" serve &
    echo $! >pid ;;
esac
