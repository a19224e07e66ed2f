"""Made-up libraries for a warm server to import. Their `torch` notes each time that it is really imported."""

from cardlane.warm.preload import MODULE_LIST

TORCH = """
    import os

    SETTING = os.environ.get("MY_TORCH_SETTING")
    state = []
    with open(os.environ["IMPORTS_FILE"], "a") as file:
        print(os.getpid(), file=file)
"""
# A supervisor needs psutil, and importing the standard library costs little.
KEPT_LIBRARIES = {"torch", "psutil", "multiprocessing"}


def install_libraries(workspace):
    """Put the made-up torch on the workspace's path. Hide the other slow libraries, which this Python may have."""
    site = workspace.bin / "site"
    workspace.write(site / "torch/__init__.py", TORCH)
    for line in MODULE_LIST.read_text(encoding="utf-8").splitlines():
        library = line.partition(".")[0]
        if library.isidentifier() and library not in KEPT_LIBRARIES:
            workspace.write(site / f"{library}.py", "raise ModuleNotFoundError(__name__)")
    workspace.env["PYTHONPATH"] = str(site)
    workspace.env["IMPORTS_FILE"] = str(workspace.bin / "imports")


def importers_of_torch(workspace):
    """Return the id of each process that has imported torch."""
    return (workspace.bin / "imports").read_text().split()
