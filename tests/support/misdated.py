"""The staged product, for running under libfaketime, which shifts the end of `time.sleep` too."""

import select
import time

from appliance.cli import main
from tests.support.staged import add_cued_detector

time.sleep = lambda seconds: select.select([], [], [], seconds)
add_cued_detector()
if __name__ == "__main__":
    main()
