"""One file for each type of event. `roster.py` lists them."""
