#!/usr/bin/env bash
# Runs a command beside a real Ollama or llama.cpp server that serves SmolLM2-135M as `smollm2`:
#
#   scripts/local-llm.sh ollama    kernelopt run --model resnet18 --llm smollm2
#   scripts/local-llm.sh llama.cpp kernelopt run --model resnet18 --llm smollm2
#
# The server and the command share a network namespace that has only loopback, and the command finds the
# server in OPENAI_BASE_URL. The model is downloaded once, into LOCAL_LLM_DIR.
set -euo pipefail

fail() { echo "local-llm.sh: $1" >&2; exit 2; }
[[ $# -ge 2 && $1 =~ ^(ollama|llama\.cpp)$ ]] || fail "usage: scripts/local-llm.sh ollama|llama.cpp COMMAND..."
folder=$(realpath -m "${LOCAL_LLM_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/kernelopt/local-llm}")

if [[ -z ${LOCAL_LLM_INSIDE:-} ]]; then
    # Ollama also converts the weights for llama.cpp.
    for program in ollama $([[ $1 == ollama ]] || echo llama-server llama-quantize); do
        command -v "$program" >/dev/null || fail "$program is not on PATH. conda-forge has ollama and llama.cpp."
    done
    for program in unshare ip; do
        command -v "$program" >/dev/null || fail "$program is not on PATH. Install util-linux and iproute2."
    done
    if [[ ! -f $folder/weights/model.safetensors ]]; then
        command -v hf >/dev/null || fail "hf is not on PATH: pip install huggingface_hub"
        # One file a call needs no listing of the repository. The weights come last, and mark a whole download.
        model=HuggingFaceTB/SmolLM2-135M-Instruct
        for file in {config,generation_config,special_tokens_map,tokenizer,tokenizer_config}.json model.safetensors; do
            HF_HUB_DISABLE_TELEMETRY=1 hf download "$model" "$file" --local-dir "$folder/weights" >&2 ||
                fail "$file of $model could not be downloaded. Try again, or put its files in $folder/weights."
        done
    fi
    LOCAL_LLM_INSIDE=1 exec unshare --net $([[ $EUID == 0 ]] || echo --map-root-user) bash "$0" "$@"
fi

ip link set lo up
log=$folder/server.log
server=
stop() { [[ -z $server ]] || { kill "$server" 2>/dev/null && wait "$server"; } || true; server=; }
trap stop EXIT

# start PORT PATH PROGRAM...: returns once the server answers at that path.
start() {
    local port=$1 path=$2
    "${@:3}" >"$log" 2>&1 &
    server=$!
    for _ in $(seq 600); do
        kill -0 "$server" 2>/dev/null || break
        if (exec 3<>"/dev/tcp/127.0.0.1/$port" && printf 'GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$path" >&3 &&
            head -1 <&3 | grep -q ' 200') 2>/dev/null; then
            export OPENAI_BASE_URL=http://127.0.0.1:$port/v1
            return
        fi
        sleep 0.2
    done
    fail "the server did not start: see $log"
}

ollama=(env HOME="$folder" OLLAMA_MODELS="$folder/models" OLLAMA_HOST=127.0.0.1:11434 OLLAMA_NO_CLOUD=1
    OLLAMA_CONTEXT_LENGTH=8192 ollama)
if [[ $1 == ollama || ! -e $folder/smollm2.gguf ]]; then
    start 11434 /api/version "${ollama[@]}" serve
fi
if [[ ! -e $folder/smollm2.gguf ]]; then
    printf 'FROM ./weights\n%s' "${LOCAL_LLM_THREADS:+PARAMETER num_thread $LOCAL_LLM_THREADS}" >"$folder/Modelfile"
    "${ollama[@]}" create smollm2 -f "$folder/Modelfile" >"$folder/create.log" 2>&1 ||
        fail "ollama could not import the model: see $folder/create.log"
    # The largest blob that Ollama wrote is a GGUF file.
    ln -sf "models/blobs/$(ls -S "$folder/models/blobs" | sed -n 1p)" "$folder/smollm2.gguf"
fi
if [[ $1 == llama.cpp ]]; then
    stop
    # conda-forge's build is several times slower on float16 weights.
    if [[ ! -f $folder/smollm2-q8.gguf ]]; then
        llama-quantize "$folder/smollm2.gguf" "$folder/partial.gguf" Q8_0 >"$log" 2>&1 || fail "see $log"
        mv "$folder/partial.gguf" "$folder/smollm2-q8.gguf"
    fi
    start 8080 /health llama-server -m "$folder/smollm2-q8.gguf" --alias smollm2 --host 127.0.0.1 --port 8080 \
        --ctx-size 8192 --parallel 1 --jinja ${LOCAL_LLM_THREADS:+--threads "$LOCAL_LLM_THREADS"}
fi

# Set, so that a real key in .env is not sent to the local server.
OPENAI_API_KEY=none "${@:2}"
