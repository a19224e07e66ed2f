from cardlane.cli import main

raise SystemExit(main())
