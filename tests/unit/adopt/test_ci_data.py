"""What `init` takes from the data in a project's CI files."""

import json

from cardlane.adopt.init import ci_data
from cardlane.adopt.init.config_tables import find_missing_tables
from support.adopting import make_inventory


def test_durations_skips_and_runners_in_each_shape(tmp_path, capsys):
    a, b, c, d = (f"tests/a3_2/test_{name}.py" for name in "abcd")
    listing = f"""
        estimated_times: {{./{a}: 1000, tests/test_gone.py: 5, {c}: soon, {d}: .nan}}
        timeouts: {{{d}: 9}}
        suite:
          - {{name: {b}::test_x, estimated_time: 7.5, is_skipped: true}}
          - {{name: {d}, is_skipped: false}}
          - {{tests: [{a}], skip_tests: [{c}, tests/test_gone.py]}}
    """
    runners = {"small": {"chip": "a3", "npu_num": 2.0}, "large": {"chip": "a3", "npu_num": 4}}
    files = {".ci/a.yml": listing, ".ci/b.json": json.dumps(runners), ".ci/broken.yaml": "a: [", b: "", c: "", d: ""}
    inventory = make_inventory(tmp_path, "tests/a3_2", files=files)
    durations = ci_data.read_durations(inventory)
    assert durations == {a: 1000, f"{b}::test_x": 7.5}
    tables = find_missing_tables(inventory, durations)
    lane = tables["lanes", "2cards"]
    assert tables["lanes", "2cards", "skip"] == dict.fromkeys([c, f"{b}::test_x"], "skipped in .ci/a.yml")
    assert (lane["timeout"], lane["runner"]) == (2400, "small")
    assert ".ci/broken.yaml" in capsys.readouterr().err
