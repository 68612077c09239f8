# Fails a pull request that makes GPU work more than 5% slower. Copy it to .github/workflows.
name: GPU time

on: pull_request

permissions:
  contents: read

# Two jobs on one GPU would slow each other.
concurrency: gpu

jobs:
  gate:
    # A machine of yours with a GPU, and with gpuscope on its PATH.
    runs-on: [self-hosted, linux]
    # A pull request runs its own code on that machine, so those from forks are left out.
    if: github.event.pull_request.head.repo.full_name == github.repository
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/checkout@v4
        with:
          path: new
      - name: Build both
        run: |
          (cd base && cargo build --release --example benchmark)
          (cd new && cargo build --release --example benchmark)
      - name: Record five runs a side, in turn
        run: |
          mkdir "$RUNNER_TEMP/base" "$RUNNER_TEMP/new"
          for run in 1 2 3 4 5; do
            for side in base new; do
              gpuscope record --strict -o "$RUNNER_TEMP/$side/$run.xplane.pb" \
                -- "$side/target/release/examples/benchmark"
            done
          done
      - name: Compare
        run: |
          gpuscope diff "$RUNNER_TEMP/base" "$RUNNER_TEMP/new" --fail-above 5 --format markdown \
            | tee -a "$GITHUB_STEP_SUMMARY"
