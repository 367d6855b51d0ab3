"""Things that are not events, rendered over a picture. Each seed gives another variant."""

from models.synthetic.nuisances import camera, light, weather
from models.synthetic.nuisances.effect import Nuisance

NUISANCES: dict[str, Nuisance] = {
    "trees": weather.trees,
    "water": weather.water,
    "rain": weather.rain,
    "snow": weather.snow,
    "insect": weather.insect,
    "web": weather.web,
    "clouds": light.clouds,
    "light switch": light.switch,
    "infrared": light.infrared,
    "exposure": light.exposure,
    "headlights": light.headlights,
    "night noise": camera.night_noise,
    "shake": camera.shake,
    "key frame pulse": camera.key_frame_pulse,
    "refocus": camera.refocus,
    "packet loss": camera.packet_loss,
    "clock": camera.clock,
}
FROM_THE_START = frozenset({"trees", "water", "web"})
"""Moving backgrounds, which the gate is given time to learn."""
