"""Trains the model. Run with `python -m models.training`."""
