"""How test code spells a number of cards. The plan reads this from the source, and a job's pytest from live objects."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

OUR_MARKER = "cards"
# Text that counts cards contains this, and so does the name of a function that counts them.
COUNT_SIGN = re.compile(
    r"device_count|leased_cards|ASCEND_RT_VISIBLE_DEVICES|CARDLANE_CARDS"
    r"|(npu|gpu|card)_count|get_(npu|gpu|card|device)_num|get_num_(npus|gpus|cards|devices)"
)
_SIZE_KEYWORD = re.compile(r"^n$|card|device|npu|gpu|world|proc|rank|count|num|size")


def find_marked_size(args: Sequence[Any], keywords: Mapping[Any, Any]) -> int | None:
    """Return the number of cards among a marker's arguments: the first argument, or else a keyword."""
    if args and _is_size(args[0]):
        return int(args[0])
    sizes = {name: value for name, value in keywords.items() if _is_size(value)}
    named_sizes = [value for name, value in sizes.items() if _SIZE_KEYWORD.search(str(name))]
    if named_sizes:
        return int(max(named_sizes))
    if len(sizes) == 1:
        return int(*sizes.values())
    return None


def _is_size(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1
