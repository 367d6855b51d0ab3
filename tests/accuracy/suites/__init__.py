"""Each module here has `measure(quick: bool) -> list[Figure]`; CI runs the quick form."""
