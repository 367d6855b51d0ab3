"""Batch work on video files: listing them, joining segments, and running on several cores."""
