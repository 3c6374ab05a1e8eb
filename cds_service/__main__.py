"""`python -m cds_service`, which does what the `sepsis-cds` command does."""

import sys

# Unless it has -P, Python puts the working folder first on the path, where a models.py would hide our package.
if not sys.flags.safe_path:
    del sys.path[0]

from cds_service.cli import main

main()
