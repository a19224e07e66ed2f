"""CPU time of each hook on 3 changed files, beside an empty nox session: `python benchmarks/hooks.py CLONE`."""

import resource
import statistics
import sys
from pathlib import Path

from clones import Copy, copy_of

ROUNDS = 15
FILES = ("vllm_ascend/worker/worker.py", "vllm_ascend/compilation/acl_graph.py", "tests/e2e/conftest.py")
EMPTY_SESSION = "import nox\n\n\n@nox.session\ndef empty(session):\n    pass\n"
EDITS = {"a tidy edit": "\n\nCHANGED = 1\n", "an edit that needs a fix and formatting": "\nimport wave\nchanged=1\n"}


def cpu_seconds(copy: Copy, command: list[str], edit: str) -> float:
    copy.run("git", "checkout", "--quiet", "--", *FILES)
    for file in FILES:
        with open(copy.folder / file, "a") as source:
            source.write(edit)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = copy.attempt(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(clone: str) -> None:
    scripts = Path(sys.executable).parent
    commands = {
        "empty nox session": [str(scripts / "nox"), "--session=empty"],
        "the same, no venv": [str(scripts / "nox"), "--session=empty", "--no-venv"],
        **{f"cardlane-{hook}": [str(scripts / "cardlane"), hook, *FILES] for hook in ("format", "lint")},
    }
    with copy_of(clone) as copy:
        copy.start_at("182b75ea84")
        (copy.folder / "noxfile.py").write_text(EMPTY_SESSION)
        for title, edit in EDITS.items():
            rounds = [{name: cpu_seconds(copy, it, edit) for name, it in commands.items()} for _ in range(ROUNDS)]
            medians = {name: statistics.median(times[name] for times in rounds) for name in commands}
            print(f"With {title} in each file: seconds, and the ratios to both sessions")
            for name, seconds in medians.items():
                print(f"  {name:18} {seconds:.2f}", *(f"{seconds / peer:.2f}" for peer in list(medians.values())[:2]))


if __name__ == "__main__":
    main(*sys.argv[1:])
