"""The product, except that it drops no frame for being late, as it would on a busy machine."""

from appliance.capture import decoder
from appliance.cli import main

decoder.MAX_LATE_S = 3600.0
if __name__ == "__main__":
    main()
