"""`python -m patchbay` is the `patchbay` program."""

import sys

from patchbay.cli.main import main

sys.exit(main())
