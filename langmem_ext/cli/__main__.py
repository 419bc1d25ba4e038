from langmem_ext.cli.main import main

raise SystemExit(main())
