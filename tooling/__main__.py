"""`python tooling COMMAND` runs this checkout's cardlane. The repository's own hooks use it."""

from cardlane.cli import main

raise SystemExit(main())
