"""Where the labelled footage is. It is not part of the project; see docs/development.md."""

import os
from pathlib import Path

DATA = Path(os.environ.get("APPLIANCE_DATA", Path(__file__).parents[2] / "shared" / "data"))
SCENES = DATA / "scenes"
ACTIONS = DATA / "actions"
