"""Trains, exports and scores the object detector."""
