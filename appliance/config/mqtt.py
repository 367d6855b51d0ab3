"""How to reach the broker."""

from appliance.config.section import Section


class MqttSettings(Section):
    host: str = "localhost"
    port: int = 1883
    prefix: str = "appliance"
