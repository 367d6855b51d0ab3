"""Rules turn observations into findings, and the event life cycle turns those into events."""
