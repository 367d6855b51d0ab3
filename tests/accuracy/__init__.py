"""Accuracy figures, measured through the product's own commands. Run with `scripts/evaluate`."""
