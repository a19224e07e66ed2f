import os
import sys
from textwrap import dedent

import pytest

from cardlane.pythons.probe import ProbeError, ask_python


def ask(code, *arguments, **options):
    return ask_python(sys.executable, dedent(code), arguments, **options)


def error_of(code, **options):
    with pytest.raises(ProbeError) as raised:
        ask(code, **options)
    return raised.value


def test_the_code_gets_its_arguments_its_variables_and_its_folder(tmp_path):
    code = """
        import os, sys
        answer = {"arguments": sys.argv[1:], "word": os.environ["WORD"], "folder": os.getcwd(), "nothing": None}
    """
    answer = ask(code, "-x", "昇腾", env={**os.environ, "WORD": "hello"}, cwd=tmp_path)
    assert answer == {"arguments": ["-x", "昇腾"], "word": "hello", "folder": str(tmp_path), "nothing": None}


def test_output_before_and_after_the_answer_is_ignored():
    code = r"""
        import atexit, os
        os.write(1, b"[INFO] \xff no end of line")
        atexit.register(print, "8")
        answer = 4
    """
    assert ask(code) == 4


def test_isolated_code_cannot_import_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    (tmp_path / "nearby.py").write_text("answer = 1")
    assert ask("from nearby import answer", cwd=tmp_path) == 1
    error = error_of("from nearby import answer", cwd=tmp_path, isolated=True)
    assert error.reason == "ModuleNotFoundError: No module named 'nearby'"


def test_each_error_of_a_chain_is_quoted():
    error = error_of("raise RuntimeError('no backend') from ImportError('libhccl.so')")
    assert error.reason == "ImportError: libhccl.so; RuntimeError: no backend"
    assert sys.executable in str(error)
    assert "Traceback" in error.stderr


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("raise SystemExit(0)", "it ended with 0"),
        ("import atexit, os; atexit.register(os._exit, 7); answer = 1", "it ended with 7"),
        ("print('cardlane-answer:[1, [INFO]'); raise SystemExit(0)", "it ended with 0"),
    ],
    ids=["early exit", "crash after the answer", "damaged answer"],
)
def test_only_a_whole_answer_and_a_clean_exit_count(code, reason):
    assert error_of(code).reason == reason


def test_a_python_that_hangs_is_ended():
    assert error_of("import time; time.sleep(600)", timeout=0.05).reason == "no answer in 0.05 s"


def test_a_missing_python_is_an_expected_error(tmp_path):
    with pytest.raises(ProbeError, match="No such file"):
        ask_python(tmp_path / "python", "answer = 1")
