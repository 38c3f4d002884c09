# The set-up that scripts/demo and scripts/test share. It keeps to bash 3.2, which macOS ships.
# A function that cannot do its job says why and returns non-zero. Callers test that status, which
# turns `set -e` off inside the function, so each step checks its own.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/toolstate
# Under /tmp, not TMPDIR: as root, PostgreSQL runs as another user, who must reach this folder.
scratch=$(mktemp -d /tmp/toolstate.XXXXXX)
servers=""

stop_servers() {
    for pid in $servers; do
        kill "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
    rm -rf "$scratch"
}
trap stop_servers EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

find_python() {
    local name
    for name in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    say "toolstate needs Python 3.11 or newer on PATH."
    return 1
}

# use_environment FOLDER REQUIREMENT...: make it if it is missing or stale, and put it on PATH.
use_environment() {
    local folder=$PWD/$1 stamp python
    shift
    stamp="$folder $* $(cksum <pyproject.toml)"
    if [ "$(cat "$folder/stamp" 2>/dev/null)" != "$stamp" ]; then
        python=$(find_python) || return
        say "Installing toolstate in $folder"
        "$python" -m venv --clear "$folder" || return
        "$folder/bin/python" -m pip install -qq --disable-pip-version-check "$@" || return
        echo "$stamp" >"$folder/stamp"
    fi
    export PATH=$folder/bin:$PATH
}

# from_conda_forge FOLDER PACKAGE PROGRAM: install it unless it is there, and print its path.
from_conda_forge() {
    local program=$1/bin/$3 installer quiet=--quiet
    if [ -t 2 ]; then quiet=""; fi # progress bars flood a log
    if [ ! -x "$program" ]; then
        if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
            say "Cannot install $3. Install it, or micromamba to fetch it from conda-forge."
            return 1
        fi
        say "Installing $3 from conda-forge in $1"
        "$installer" create --yes $quiet --prefix "$1" --override-channels --channel conda-forge \
            "$2" >&2 || return
    fi
    echo "$program"
}

free_port() {
    python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# start_server NAME READY COMMAND...: run COMMAND until this script ends, and wait for READY.
start_server() {
    local name=$1 ready=$2 log=$scratch/$1.log deadline=$((SECONDS + 120)) pid
    shift 2
    say "Starting a private $name server"
    "$@" >"$log" 2>&1 &
    pid=$!
    servers="$servers $pid"
    until "$ready" >/dev/null 2>&1; do
        if ! kill -0 "$pid" 2>/dev/null || [ "$SECONDS" -gt "$deadline" ]; then
            say "$name did not start. Its log ends:"
            tail "$log" >&2
            return 1
        fi
        sleep 0.5
    done
}

ollama_answers() { python -c 'import ollama; ollama.Client(timeout=10).list()' 2>/dev/null; }

ollama_has() {
    python -c 'import ollama, sys; ollama.Client(timeout=60).show(sys.argv[1])' "$1" 2>/dev/null
}

find_ollama() { command -v ollama || from_conda_forge "$cache/ollama" 'ollama=*=cpu*' ollama; }

start_ollama() {
    local ollama
    ollama=$(find_ollama) || return
    export OLLAMA_HOST=127.0.0.1:$(free_port)
    start_server Ollama ollama_answers \
        env OLLAMA_MODELS="$cache/models" OLLAMA_NO_CLOUD=1 "$ollama" serve
}

smollm2_name() { echo "smollm2-tools:$1" | tr '[:upper:]' '[:lower:]'; }

# add_smollm2 SIZE [MODELFILE LINE]: give the server SmolLM2 from Hugging Face. Returns 3 if the hub
# refuses it.
add_smollm2() {
    local name weights=$cache/weights/$1 ollama
    name=$(smollm2_name "$1")
    ollama_has "$name" && return
    ollama=$(find_ollama) || return
    say "Downloading SmolLM2-$1-Instruct from Hugging Face"
    python scripts/download_smollm2.py "$1" "$weights" || return
    { cat scripts/smollm2-tools.Modelfile && echo "${2:-}"; } >"$weights/Modelfile" || return
    say "Converting it to the Ollama model $name"
    # Ollama redraws its progress in place, which floods a log.
    if ! "$ollama" create "$name" -q q8_0 -f "$weights/Modelfile" >"$scratch/create.log" 2>&1; then
        tail -n 1 "$scratch/create.log" >&2
        return 1
    fi
    rm -rf "$weights"
}
