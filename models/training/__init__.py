"""Makes the shipped model. Run with `scripts/train`."""
