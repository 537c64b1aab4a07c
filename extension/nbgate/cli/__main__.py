"""`python -m nbgate.cli`, which `connect` uses to pin an agent to this Python."""

import sys

from nbgate.cli import main

sys.exit(main())
