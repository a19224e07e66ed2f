"""Write counts, lists of names and durations for people."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 card` and `2 cards`."""
    if number == 1:
        return f"{number} {noun}"
    return f"{number} {noun}s"


def name_some(names: Sequence[str], most: int) -> str:
    """Write the first names and count the others, as in `a, b and 3 more`."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def clock(seconds: float) -> str:
    """Write a duration as `M:SS`, or as `H:MM:SS` from one hour on."""
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}"
