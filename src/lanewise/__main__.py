from lanewise.cli import main

raise SystemExit(main())
