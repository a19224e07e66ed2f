"""The lane keys that `init` writes for a CI with routes: `card-env` and `may-be-empty`."""

import sys

from support.workspace import WITNESS

PASSES = "def test_it(): pass"


def test_only_jobs_on_real_cards_get_card_env_and_the_shell_wins(space):
    space.write("tests/test_a.py", WITNESS)
    space.write("fetch.py", WITNESS + "test_witness()")
    space.lane(prepare=["python", "fetch.py"], card_env={"HUB": "offline", "LEVEL": "error"})
    space.run(LEVEL="debug").expect(0)
    space.run("--backend", "virtual", "--python", sys.executable).expect(0)
    seen = [(record.get("HUB"), record.get("LEVEL")) for record in space.seen()]
    assert seen == [(None, "debug"), ("offline", "debug"), (None, None), (None, None)]


def test_a_lane_that_may_be_empty_is_silent_until_it_has_a_file(quick):
    quick.write("tests/test_a.py", PASSES)
    quick.lane()
    quick.lane("later", paths=["tests/**/a3_2", "gone"], may_be_empty=True)
    assert "later" not in quick.run().expect(0, "1 passed").text
    quick.run("later").expect(4)

    quick.write("tests/ops/a3_2/test_b.py", PASSES)
    assert "Warning: lane" not in quick.run("later").expect(0, "1 passed").text
