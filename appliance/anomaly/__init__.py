"""Anomaly detection: an online model of what is normal for one camera.

Optical flow and embeddings become features. The scorer compares them with the scene model and
then updates it, and the store keeps it on disk. `rules/anomaly.py` makes events of the alarms.
"""
