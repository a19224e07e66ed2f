"""The names that vllm-ascend gives to its own helpers, options and files.

General code takes them from here, and never spells one out. Each comment says where vllm-ascend has the name.
"""

# examples/offline_external_launcher.py: its options for torchrun's `--nproc-per-node` and `--nnodes`.
PROCESSES_PER_NODE_OPTION = "proc_per_node"
NODE_COUNT_OPTION = "node_size"

# The YAML files of the nightly tests: the keys that hold a server's command line.
SERVER_COMMAND_KEYS = ("server_cmd", "server_args")

# tests/e2e/conftest.py: the end of the name of each class that starts an engine, and the fixture that gives one.
RUNNER_CLASS_SUFFIX = "Runner"
RUNNER_FIXTURE = "vllm_runner"

# The end-to-end tests call this function of vLLM to write several environment variables.
UPDATE_ENVIRONMENT_FUNCTION = "update_environment_variables"

# tests/e2e/utils.py: a part of the name of each decorator that gives a test a process of its own.
OWN_PROCESS_DECORATOR_WORD = "new_process"

# vllm_ascend/utils.py: `vllm_version_is("0.1.0")` compares the installed version of a package.
VERSION_GUARD_SUFFIX = "_version_is"

# The end of the name of a test file for the 310P chip.
CHIP_310P_FILE_SUFFIX = "_310p.py"

# vllm_ascend/device/hardware_profile.py: the chips on which each worker loads ATB as it starts.
CHIPS_THAT_NEED_ATB = ("a2", "a3")

# Importing this package patches vLLM, so an import of it is never unused.
PATCH_PACKAGE = "vllm_ascend.patch"

# The test that runs one YAML file on a single host, and the variables that tell it the file's folder and name.
MODEL_TEST = "tests/e2e/nightly/single_node/models/scripts/test_single_node.py"
MODEL_FOLDER_VARIABLE = "CONFIG_BASE_PATH"
MODEL_FILE_VARIABLE = "CONFIG_YAML_PATH"
# The folders of those files, by the schedule on which CI runs them.
MODEL_FOLDERS = {
    "nightly": "tests/e2e/nightly/single_node/models/configs",
    "weekly": "tests/e2e/weekly/single_node/configs",
}
# .github/workflows/configs: the keys with which an entry names its YAML file and its runner.
MODEL_FILE_KEY = "config_file_path"
MODEL_RUNNER_KEY = "os"

# Files for people, bots and linters, CI's lists of tests and times, and the settings of tests on several hosts.
# Never add a file that pins vLLM, or a workflow that sets an image or a variable for tests.
PATHS_THAT_NO_TEST_READS = (
    ".agents",
    ".clang-format",
    ".claude",
    ".gemini",
    ".github/CODEOWNERS",
    ".github/ISSUE_TEMPLATE",
    ".github/actionlint.yaml",
    ".github/dependabot.yml",
    ".github/issue-labeler.yml",
    ".github/labeler.yml",
    ".github/workflows/bot_*",
    ".github/workflows/matchers",
    ".github/workflows/scripts/test_config.yaml",
    ".gitleaks.toml",
    ".markdownlint.yaml",
    ".readthedocs.yaml",
    "codecov.yml",
    "mypy.ini",
    "tests/e2e/nightly/multi_node/*/config",
    "tests/e2e/weekly/multi_node/*/config",
    "typos.toml",
)
