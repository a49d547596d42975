"""The command line. Each command is a thin call into the public API."""

import sys

from qatune.collisions import refuse_collisions

# `main` could not report this: its own imports are the ones that would fail.
try:
    refuse_collisions()
except ImportError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
