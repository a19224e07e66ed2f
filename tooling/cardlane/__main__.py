"""`python -m cardlane` runs the `cardlane` command."""

from cardlane.cli import main

raise SystemExit(main())
