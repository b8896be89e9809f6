from kernelopt.cli.main import main

raise SystemExit(main())
