import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "tooling"))

from cardlane.sessions import register

register()
