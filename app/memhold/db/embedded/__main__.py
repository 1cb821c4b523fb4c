"""The keeper process. Its argument is the server's folder."""

import sys
from pathlib import Path

from memhold.db.embedded import keep

keep(Path(sys.argv[1]))
