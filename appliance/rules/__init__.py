"""One file for each type of event. `registry.py` lists them."""
