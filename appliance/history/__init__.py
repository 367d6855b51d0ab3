"""Every event, kept for `retention.days`: its storage, and lists, counts and CSV made from it."""
