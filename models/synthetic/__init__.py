"""Synthetic footage, for what real footage lacks: falls from any angle, pets and weather."""
