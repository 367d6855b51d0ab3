"""Work on video files: which there are, which follow on, and how they are shared among cores."""
