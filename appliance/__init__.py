"""Smart-camera software that publishes what happened over MQTT."""
