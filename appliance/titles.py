"""A few words for an event, the same on the page, in the report and in `watch`."""

_FORMS = {
    "presence": "{label}",
    "action": "{label}",
    "anomaly": "unusual {label}",
    "tamper": "camera {label}",
    "crossing": "crossed {label}, {direction}",
}


def title(event_type: str, label: str, direction: str | None = None) -> str:
    form = _FORMS.get(event_type, "{rule}: {label}")
    return form.format(rule=event_type.replace("_", " "), label=label, direction=direction or "")
