import signal

import pytest

from cardlane.processes.signals import Interrupted, Interrupts
from cardlane.processes.supervisor_client import describe_exit


def test_the_first_signal_is_noted_and_raised_only_where_that_is_allowed():
    old_handler = signal.getsignal(signal.SIGTERM)
    with Interrupts().caught() as interrupts:
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGINT)
        assert interrupts.received == signal.SIGTERM
        with pytest.raises(Interrupted), interrupts.allowed():
            pass
    assert signal.getsignal(signal.SIGTERM) == old_handler


def test_a_signal_interrupts_an_allowed_block_at_once():
    with Interrupts().caught() as interrupts, pytest.raises(Interrupted), interrupts.allowed():
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("returncode", "words"),
    [(0, "exited with status 0"), (-9, "was killed by SIGKILL"), (-43, "was killed by signal 43")],
)
def test_a_return_code_in_words(returncode, words):
    assert describe_exit(returncode) == words
