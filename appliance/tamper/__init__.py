"""Whether the camera still shows what it did, whatever the light."""
