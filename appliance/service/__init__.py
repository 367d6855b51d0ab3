"""The running device: the only place that wires the parts together and owns threads."""
