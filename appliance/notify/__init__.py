"""Alerts to people: what is owed to each target, when, in what words, and their answers."""
