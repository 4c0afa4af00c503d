from rljax.cli import main

raise SystemExit(main())
