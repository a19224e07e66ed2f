# Copy it to .github/workflows/, and set the repository variable CARDLANE_SOURCE to what pip installs cardlane from,
# such as git+https://HOST/OWNER/cardlane@COMMIT.
name: npu

on:
  pull_request:
  # Two changes that each pass alone can fail together, so the checks also run on what is merged.
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

env:
  CARDLANE_SOURCE: ${{ vars.CARDLANE_SOURCE }}

jobs:
  check:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      # For a pull request this is its merge with the base. The ages of skips need the whole history.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: pipx install "$CARDLANE_SOURCE"
      - run: cardlane check
      - id: plan
        run: |
          matrix=$(cardlane plan --format github --shards 2)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  e2e:
    needs: check
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.check.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    container:
      image: ${{ matrix.image }}
      # Only privileged containers can take turns on a host's cards. On Kubernetes, delete `options` and `volumes`.
      options: --privileged --shm-size 16g
      volumes:
        - /run/lock/cardlane:/run/lock/cardlane
        - /usr/local/Ascend/driver:/usr/local/Ascend/driver:ro
        - /usr/local/dcmi:/usr/local/dcmi:ro
        - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
        - /etc/ascend_install.info:/etc/ascend_install.info:ro
    env:
      LANE: ${{ matrix.lane }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v5
      # Install your project here, as editable, so that servers import this checkout too.
      - run: |
          python3 -m venv "$RUNNER_TEMP/cardlane"
          "$RUNNER_TEMP/cardlane/bin/pip" install "$CARDLANE_SOURCE"
          export PATH="$PATH:$RUNNER_TEMP/cardlane/bin"
          cardlane run "$LANE" --shard "$SHARD" --out out
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ matrix.name }}
          path: out

  report:
    needs: [check, e2e]
    if: always() && needs.check.result == 'success'
    runs-on: ubuntu-latest
    steps:
      - run: pipx install "$CARDLANE_SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: runs
      - run: cardlane report runs/* --out runs/all
      # A lane whose every shard was lost leaves no folder to miss.
      - if: needs.e2e.result != 'success'
        run: exit 1
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: runs
