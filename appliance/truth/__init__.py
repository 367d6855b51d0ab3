"""`analyze --truth`: the events of recordings, scored against a table of what happens in them."""
