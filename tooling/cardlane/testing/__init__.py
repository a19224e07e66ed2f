"""The harness for multi-card tests. It runs on the target Python, and imports torch or openai only when asked to."""

from cardlane.testing.engine import engine_settings
from cardlane.testing.lease import LeaseError, leased_cards
from cardlane.testing.memory import wait_for_free_memory
from cardlane.testing.ports import free_port
from cardlane.testing.rank_process import Rank
from cardlane.testing.ranks import RankError, run_data_parallel, run_ranks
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
