"""The product, except that it drops no frame for being late, as it would on a busy machine."""

from appliance.capture import decoding
from appliance.cli import main

decoding.MOST_LATE_S = 3600.0
main()
