"""`python -m micrograd`."""

from micrograd.cli import main

raise SystemExit(main())
