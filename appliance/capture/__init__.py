"""Frames from video files, IP cameras, webcams and CSI cameras."""
