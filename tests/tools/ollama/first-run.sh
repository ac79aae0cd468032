#!/usr/bin/env bash
# Starts an Ollama, and has each model answer a short prompt and a long one. Prints Ollama's log,
# and last the microseconds of processor time that the last model's llama-server took in all.
# It needs a network and processes of its own, as simulate.sh gives.
# Usage: first-run.sh OLLAMA MODEL...
set -euo pipefail
ask() { curl --silent --show-error --fail-with-body --noproxy '*' "127.0.0.1:11434/api/$1" "${@:2}" >&2; }

OLLAMA_NO_CLOUD=1 OLLAMA_NOPRUNE=1 OLLAMA_MAX_LOADED_MODELS=1 "$1" serve 2>&1 &
server=$!
ask version --retry 100 --retry-delay 1 --retry-connrefused 2>/dev/null
for model in "${@:2}"; do
    for prompt in "Why is the sky blue and grass green" "$(printf 'and so on %.0s' {1..60})"; do
        request="{\"model\": \"$model\", \"prompt\": \"$prompt\", \"raw\": true, \"stream\": false"
        endpoint=generate
        [[ $model != minilm ]] || endpoint=embeddings
        ask $endpoint --data "$request, \"options\": {\"num_predict\": 4, \"temperature\": 0}}"
    done
done
read -ra status <"/proc/$(pgrep --newest --parent $server)/stat"
kill $server
wait
echo $(((status[13] + status[14]) * 1000000 / $(getconf CLK_TCK)))
