"""Tell the YAML files of jobs that have several hosts to themselves from the other ones, without parsing them."""

import re

# A job with this many cards has its host to itself.
MOST_CARDS_IN_A_HOST = 16
# A key or an option that asks for more than one host, such as `num_nodes: 2` or `--nnodes 2`.
_HOST_COUNT = (
    r"""\b(?i:(n|n[_-]|num[_-]?)(nodes|hosts|machines)|(node|host)[_-](count|num))[\s"':=,-]+([2-9]|[1-9]\d)"""
)
_SEVERAL_HOSTS = rf"(?m:^[^#\n]*?{_HOST_COUNT})"


def on_one_host(sign: str) -> re.Pattern[str]:
    """Return a pattern for a text that has the sign, and doesn't ask for several hosts."""
    return re.compile(rf"(?s)\A(?=.*?{sign})(?!.*?{_SEVERAL_HOSTS})")


def on_several_hosts(*signs: str) -> re.Pattern[str]:
    """Return a pattern for a text that has all the signs, and asks for several hosts."""
    return re.compile(r"(?s)\A" + "".join(f"(?=.*?{sign})" for sign in (*signs, _SEVERAL_HOSTS)))
