"""The time limits that a job gets from its lane and from its recorded time."""

import json
import math

import pytest

from cardlane.config import Lane, Variant
from cardlane.config.lane import ScaledTimeout
from cardlane.lanes import Job
from cardlane.runner.time_limits import choose_limits

FILE = "tests/test_a.py"


def choose_seconds(root, durations, *, is_simulated=False, variant=None, **keys):
    (root / ".test_durations").write_text(json.dumps(durations))
    job = Job(Lane("main", 1, scaled_timeout=ScaledTimeout(), **keys), FILE, variant=variant)
    limits = choose_limits(job, root, is_simulated=is_simulated)
    return limits["job"].seconds, limits["test"].seconds, limits["idle"].seconds


@pytest.mark.parametrize(
    ("durations", "expected"),
    [
        ({FILE: 120, "tests/test_long.py": 3600}, (1800, 840, 840)),
        ({FILE: 3600}, (7800, 7800, 7800)),
        ({f"{FILE}::test_x": 50, f"{FILE}::test_y": 70}, (1800, 840, 840)),
        ({FILE: 120, f"{FILE}::test_x": 100}, (1800, 840, 840)),
        ({"tests/test_other.py": 5}, (1800, math.inf, math.inf)),
    ],
)
def test_each_file_gets_a_limit_from_its_own_time(tmp_path, durations, expected):
    assert choose_seconds(tmp_path, durations) == expected


def test_a_test_gets_the_shorter_of_two_limits(tmp_path):
    assert choose_seconds(tmp_path, {FILE: 120}, test_timeout=300) == (1800, 300, 840)
    assert choose_seconds(tmp_path, {FILE: 120}, test_timeout=900) == (1800, 840, 840)


def test_on_the_cpu_a_recorded_time_only_raises_the_limit(tmp_path):
    assert choose_seconds(tmp_path, {FILE: 120}, is_simulated=True) == (1800, math.inf, math.inf)
    assert choose_seconds(tmp_path, {FILE: 3600}, is_simulated=True) == (7800, math.inf, math.inf)


def test_a_variant_needs_a_time_of_its_own(tmp_path):
    durations = {FILE: 1, f"{FILE}@main@big": 120}
    assert choose_seconds(tmp_path, durations, variant=Variant("big")) == (1800, 840, 840)
    assert choose_seconds(tmp_path, durations, variant=Variant("new")) == (1800, math.inf, math.inf)
