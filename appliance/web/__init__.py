"""The set-up page that the device serves."""
