"""Where a camera's pictures come from."""

from appliance.config.section import Section


class SourceSettings(Section):
    source: str
    loop: bool = False
    doze: bool = False
