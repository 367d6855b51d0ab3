"""Each module has `measure(quick)`, which returns its figures."""
