"""What is normal for one camera: measuring it, learning it, judging by it and keeping it."""
