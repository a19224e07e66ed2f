# A workflow for self-hosted runners that start each job in Docker. The page ci.md explains it.
# Copy it to .github/workflows/, and set the repository variable CARDLANE_SOURCE to what pip installs cardlane from,
# such as git+https://HOST/OWNER/cardlane@COMMIT. Then adapt the vLLM versions and the steps "Install the project".
name: npu

on:
  pull_request:
  # Two changes that each pass alone can fail together, so the checks also run on what is merged.
  merge_group:
  push:
    branches: [main]
  # Each night every job runs, and records the code that it ran.
  schedule:
    - cron: "17 18 * * *"

permissions:
  contents: read
  actions: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

# In a container, the default would be `sh`.
defaults:
  run:
    shell: bash

env:
  CARDLANE_SOURCE: ${{ vars.CARDLANE_SOURCE }}
  VLLM_SOURCE: git+https://github.com/vllm-project/vllm
  VLLM_RELEASE: v0.27.1
  VLLM_MAIN: cdc4824a21eaa986d4d1fee90a7e6465c9f706e6

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      empty: ${{ steps.plan.outputs.empty }}
    steps:
      # For a pull request this is its merge with the base. `--since` and the ages of skips need the whole history.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: pipx install "$CARDLANE_SOURCE"
      # It includes `cardlane check`. No card is booked for a change that fails here.
      - name: Lint
        run: cardlane lint
      # Without a record, `plan` warns and chooses every job. The nightly run needs just that.
      - name: Fetch the newest record
        if: github.event_name != 'schedule'
        uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/runs
          key: record-${{ github.run_id }}
          restore-keys: record-
      - name: Plan
        id: plan
        run: |
          cardlane plan --format github --unit --label "$VLLM_RELEASE" --label "$VLLM_MAIN" \
            --since HEAD^ --coverage-from "$RUNNER_TEMP/runs" \
            --out "$RUNNER_TEMP/planned/plan" --github-output "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: run-plan
          path: ${{ runner.temp }}/planned
          overwrite: true

  typecheck:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pipx install "$CARDLANE_SOURCE"
      - name: Install the project
        run: |
          VLLM_TARGET_DEVICE=empty pip install "$VLLM_SOURCE@$VLLM_MAIN"
          pip install --requirement requirements-lint.txt
      - name: Check the types
        run: cardlane typecheck

  test:
    needs: plan
    if: needs.plan.outputs.empty != 'true'
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    # A row without an image runs on the host itself.
    container:
      image: ${{ matrix.image }}
      # Only privileged containers can take turns on a host's cards. Docker's 64 MB of shared memory are too few.
      options: --privileged --shm-size 16g
      volumes:
        - /run/lock/cardlane:/run/lock/cardlane
        - /usr/local/Ascend/driver:/usr/local/Ascend/driver:ro
        - /usr/local/dcmi:/usr/local/dcmi:ro
        - /etc/ascend_install.info:/etc/ascend_install.info:ro
        # npu-smi is in one of these two. For a file that the host lacks, Docker would make and mount an empty folder.
        - /usr/local/sbin:/host/sbin:ro
        - /usr/local/bin:/host/bin:ro
    env:
      ROW: ${{ matrix.row }}
      NAME: ${{ matrix.name }}
      VLLM: ${{ matrix.label }}
    steps:
      # The runner can't delete what root has written in an earlier job's container.
      - name: Remove what earlier jobs left
        run: rm -rf "${RUNNER_TEMP:?}"/{cardlane,bin,earlier,runs}
      - uses: actions/checkout@v5
        with:
          submodules: recursive
      # Only `cardlane` goes on PATH, so that `python` and `pip` stay those of the image.
      - name: Install cardlane
        run: |
          python3 -m venv "$RUNNER_TEMP/cardlane"
          "$RUNNER_TEMP/cardlane/bin/pip" install "$CARDLANE_SOURCE"
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP/cardlane/bin/cardlane" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          # The checkout belongs to the runner's user, and git in the container runs as root.
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # The runner replaces the image's entry point and its HOME, so nothing that those set up is there.
      - name: Find the driver
        if: matrix.kind == 'lane'
        run: |
          ln -s "$(PATH="/host/sbin:/host/bin:$PATH" command -v npu-smi)" "$RUNNER_TEMP/bin"
          lib=/usr/local/Ascend/driver/lib64
          echo "LD_LIBRARY_PATH=$lib:$lib/common:$lib/driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" >> "$GITHUB_ENV"
      # As editable, so that servers import this checkout too. The login shell loads CANN for the build.
      - name: Install the project
        shell: bash -el {0}
        env:
          KIND: ${{ matrix.kind }}
          CHIP: ${{ matrix.chip }}
        run: |
          if [ "$KIND" = unit ]; then
            export SOC_VERSION=ascend910b1 COMPILE_CUSTOM_KERNELS=0
          fi
          VLLM_TARGET_DEVICE=empty pip install "$VLLM_SOURCE@$VLLM"
          pip uninstall --yes triton
          pip install --requirement requirements-dev.txt
          pip install --editable .
          if [ "$CHIP" = 310p ]; then
            pip uninstall --yes triton-ascend triton
          fi
      # After "Re-run failed jobs", the row runs only what didn't pass. A pattern that matches nothing is no error.
      - name: Fetch the earlier attempt
        if: github.run_attempt != 1
        uses: actions/download-artifact@v5
        with:
          pattern: run-${{ matrix.name }}
          merge-multiple: true
          path: ${{ runner.temp }}/earlier
          github-token: ${{ github.token }}
      - name: Run the lane's tests
        if: matrix.kind == 'lane' && github.event_name != 'schedule'
        run: cardlane run --row "$ROW" --resume "$RUNNER_TEMP/earlier/$NAME" --out "$RUNNER_TEMP/runs/$NAME"
      - name: Run the lane's tests, and record them
        if: matrix.kind == 'lane' && github.event_name == 'schedule'
        run: cardlane run --row "$ROW" --resume "$RUNNER_TEMP/earlier/$NAME" --out "$RUNNER_TEMP/runs/$NAME" --coverage
      - name: Run the unit tests
        if: matrix.kind == 'unit'
        run: cardlane unit --row "$ROW" --out "$RUNNER_TEMP/runs/$NAME"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ matrix.name }}
          path: ${{ runner.temp }}/runs
          overwrite: true

  # Make this job the required check. It always runs, because GitHub takes a skipped check for a passed one.
  report:
    needs: [plan, typecheck, test]
    if: always()
    runs-on: ubuntu-latest
    steps:
      - name: Require a plan
        if: needs.plan.result != 'success'
        run: exit 1
      - run: pipx install "$CARDLANE_SOURCE"
      # Each artifact has one folder. With the token, those of earlier attempts are found too.
      - uses: actions/download-artifact@v5
        with:
          pattern: run-*
          merge-multiple: true
          path: ${{ runner.temp }}/runs
          github-token: ${{ github.token }}
      # A night with failures is a record too: a job that didn't pass is always chosen.
      - name: Keep the record
        if: github.event_name == 'schedule'
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/runs
          key: record-${{ github.run_id }}-${{ github.run_attempt }}
      # The plan's folder lists the rows, so a row that left no folder is an error.
      - name: Merge the reports
        run: cardlane report "$RUNNER_TEMP/runs/plan" "$RUNNER_TEMP"/runs/* --out "$RUNNER_TEMP/runs/all"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: ${{ runner.temp }}/runs
          overwrite: true
      - name: Require every job
        if: needs.typecheck.result != 'success' || (needs.test.result != 'success' && needs.plan.outputs.empty != 'true')
        run: exit 1
