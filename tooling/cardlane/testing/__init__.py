"""The public harness for multi-card tests. The names in `__all__` and the plugin's module name are a promise to users.

The harness runs on the target Python, inside a test's process. It needs only the standard library, and imports torch
or openai only in a helper that needs them. It imports nothing of the runner, which tells it about the lease through
environment variables. Projects' tests and `cardlane.suites` use it. The runner's own code in a job is `cardlane.agent`.
"""

from cardlane.testing.engine import engine_settings
from cardlane.testing.lease import LeaseError, leased_cards
from cardlane.testing.memory import wait_for_free_memory
from cardlane.testing.ports import free_port
from cardlane.testing.rank_group import RankError
from cardlane.testing.rank_process import Rank
from cardlane.testing.ranks import run_data_parallel, run_ranks
from cardlane.testing.server import Server, ServerError, vllm_server
from cardlane.testing.spies import Spies, Spy, SpyError

__all__ = [
    "LeaseError",
    "Rank",
    "RankError",
    "Server",
    "ServerError",
    "Spies",
    "Spy",
    "SpyError",
    "engine_settings",
    "free_port",
    "leased_cards",
    "run_data_parallel",
    "run_ranks",
    "vllm_server",
    "wait_for_free_memory",
]
