"""A few words for an event, the same on the page, in the report and in `watch`."""

_FORMS = {
    "presence": "{label}",
    "action": "{label}",
    "anomaly": "unusual {label}",
    "tamper": "camera {label}",
    "crossing": "crossed {label}, {direction}",
}
_HEALTH = {
    "offline": "camera offline",
    "slow": "analysis too slow",
    "disk": "disk full or failing",
    "config": "reload refused",
    "state": "stored data damaged or lost",
    "delivery": "alerts not getting through",
}


def title(event_type: str, label: str, direction: str | None = None) -> str:
    if event_type == "health" and label in _HEALTH:
        return _HEALTH[label]
    form = _FORMS.get(event_type, "{rule}: {label}")
    return form.format(rule=event_type.replace("_", " "), label=label, direction=direction or "")
