#!/usr/bin/env bash
# Fills the working folder with what the samples speak of. They run in app/, beside the checkout.
set -euo pipefail

ln -s "$CHECKOUT" gpuscope
mkdir -p app/{src,bin,logs,ranks,main-runs,branch-runs,target/release}
cd app
printf '[package]\nname = "app"\nedition = "2024"\n' >Cargo.toml
touch src/main.rs

# The reader's own programs, and tools that only take our output.
for program in before after game server target/release/app bin/{python,python3,xprof}; do
    printf '#!/bin/sh\n' >"$program"
    chmod +x "$program"
done
printf '#!/bin/sh\ncat >/dev/null\n' >bin/jq
chmod +x bin/jq

cat >trace.json <<'END'
{"traceEvents": [
{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "tid": 1, "ts": 10, "dur": 3000000},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 2100000, "dur": 3, "args": {"correlation": 1}},
{"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": 2100010, "dur": 50, "args": {"correlation": 1}}]}
END
gzip <trace.json >model.pt.trace.json.gz
for file in {run,before,after,{logs,ranks,main-runs,branch-runs}/0}.xplane.pb; do
    "$GPUSCOPE" convert trace.json -o "$file"
done
