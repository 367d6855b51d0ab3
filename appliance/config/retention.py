"""How much evidence is kept, over all cameras."""

from typing import Annotated

from pydantic import Field

from appliance.config.section import Section


class RetentionSettings(Section):
    days: Annotated[float, Field(gt=0)] = 30
    megabytes: Annotated[float, Field(ge=1)] = 2000
