"""Where the set-up page listens."""

from appliance.config.section import Section


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: int = 8080
