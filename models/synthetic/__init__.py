"""Rendered footage of what real footage lacks."""
