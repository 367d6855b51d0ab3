"""Snapshots and clips of events, kept on the device."""
