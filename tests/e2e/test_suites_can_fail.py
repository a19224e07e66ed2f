"""Break the stand-in on purpose. Each time the suite must go red, with a message that points at the cause."""

WRONG_SUM = """
libhccl.REDUCTIONS[0] = torch.distributed.ReduceOp.MAX
"""
IDLE_BROADCAST = """
libhccl.HcclBroadcast = lambda *arguments: libhccl.SUCCESS
"""
DEAD_RANK = """
import os, signal
if os.environ.get("RANK") == "1":
    libhccl.HcclBroadcast = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
"""
STALE_REPLAY = """
def capture_for_one_replay(self, capture_end=npu.NPUGraph.capture_end):
    capture_end(self)
    self._tape.steps.append(self._tape.steps.clear)
npu.NPUGraph.capture_end = capture_for_one_replay
"""
NEVER_REPLAYED = """
def capture_and_forget(self, capture_end=npu.NPUGraph.capture_end):
    capture_end(self)
    self.replay = lambda: None
npu.NPUGraph.capture_end = capture_and_forget
"""
SHORT_ROUND = ("-k", "right_tokens and 4")


def test_a_wrong_sum(space, run_suite):
    run_suite("hccl", sabotage=WRONG_SUM).expect(1, "all_reduce of float32 gave rank 0 a wrong sum")
    assert list(space.outcomes().values()) == ["failure", "passed"]


def test_a_broadcast_that_does_nothing(space, run_suite):
    run_suite("hccl", sabotage=IDLE_BROADCAST).expect(1, "from root 1 left rank 0 with its own values")
    assert list(space.outcomes().values()) == ["passed", "failure"]


def test_a_rank_that_dies(space, run_suite):
    run_suite("hccl", sabotage=DEAD_RANK).expect(1)
    assert all("Rank 1 died: it was killed by signal 9" in message for _, message in space.cases().values())


def test_a_replay_that_returns_stale_output(space, run_suite):
    run_suite("aclgraph", *SHORT_ROUND, sabotage=STALE_REPLAY).expect(1)
    ((outcome, message),) = space.cases().values()
    assert outcome == "failure"
    assert "gave wrong tokens" in message
    assert "stale inputs or outputs" in message


def test_a_graph_that_is_never_replayed(space, run_suite):
    run_suite("aclgraph", *SHORT_ROUND, sabotage=NEVER_REPLAYED).expect(1)
    ((outcome, message),) = space.cases().values()
    assert outcome == "failure"
    assert "Rank 0 never replayed a graph" in message
