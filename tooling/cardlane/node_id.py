"""pytest's way to name tests: a path, and perhaps `::` and the name of something in that file."""

from typing import NamedTuple

SEPARATOR = "::"


class NodeId(NamedTuple):
    """A path or a glob, with the name of a class or a test in it, as in `tests/test_a.py::TestB::test_c[1]`."""

    path: str
    # All that follows the first `::`. It is None if there is no `::`, and empty if nothing follows it.
    name: str | None = None

    @classmethod
    def parse(cls, text: str) -> "NodeId":
        """Split a node id, or a plain path. `str` of the result gives the same text back."""
        path, separator, name = text.partition(SEPARATOR)
        if separator:
            return cls(path, name)
        return cls(path)

    def __str__(self) -> str:
        if self.name is None:
            return self.path
        return f"{self.path}{SEPARATOR}{self.name}"

    def with_path(self, path: str) -> "NodeId":
        """Return the same name in another file."""
        return NodeId(path, self.name)

    @property
    def parts(self) -> list[str]:
        """The names of the classes and of the function, outermost first and without the parameters."""
        if not self.name:
            return []
        # The parameters go first, because they may contain `::` themselves.
        without_parameters = self.name.partition("[")[0]
        return without_parameters.split(SEPARATOR)

    @property
    def function(self) -> "NodeId":
        """The same node id without its parameters."""
        if self.name is None:
            return self
        return NodeId(self.path, SEPARATOR.join(self.parts))

    @property
    def parameters(self) -> str:
        """The parameters of the test with their brackets, or an empty text."""
        _, bracket, rest = (self.name or "").partition("[")
        return bracket + rest
