"""`appliance test-event`: sends a test event, through the service or directly."""

import time
from contextlib import closing
from pathlib import Path

import click

from appliance import clock
from appliance.apprise_url import Result
from appliance.commands.selection import camera_named
from appliance.config import Settings, load
from appliance.errors import ApplianceError
from appliance.events import Event
from appliance.notify.alerts import Alert, Moment
from appliance.notify.escalation import Batch
from appliance.notify.target import try_targets
from appliance.notify.wording import Writer
from appliance.publish.client import Client, Connected, PubAck, side_client_id
from appliance.publish.identity import base_topic
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import Entry
from appliance.publish.sender import Sender
from appliance.service import control, test_event
from appliance.storage import DEVICE_FOLDER


def send_test_event(config_path: Path, label: str, camera: str | None) -> None:
    settings = load(config_path, check_files=False)
    camera = camera_named(settings, camera)
    folder = settings.state_dir / DEVICE_FOLDER
    if (report := control.request(folder, camera, label, 3 * test_event.TIMEOUT_S)) is not None:
        click.echo(f'The service sent a test "{label}".\n{report}')
        return
    event = test_event.create(label, settings.cameras[camera])
    click.echo(
        f'A test "{label}" is sent directly, as no service is running in {settings.state_dir}, so '
        "it has no snapshot or buttons, and changes no sensor."
    )
    results, broker_problem = _notify_directly(settings, camera, event), None
    if settings.mqtt.is_on:
        try:
            _publish_directly(settings, camera, event)
        except ApplianceError as error:
            broker_problem = str(error)
    click.echo(test_event.report(settings, broker_problem, results))


def _notify_directly(settings: Settings, camera: str, event: Event) -> dict[int, Result]:
    message = event.message(settings.device, camera, 0.0) | test_event.TEST_FIELDS
    now = Moment("", clock.since_boot_s(), time.time())
    batch = Batch([Alert(message, [event.id], now, now)])
    targets = {index: each for index, each in enumerate(settings.notify) if each.takes(message)}
    return try_targets(targets, Writer(settings.device, settings.timezone, now).write(batch, ""))


def _publish_directly(settings: Settings, camera: str, event: Event) -> None:
    """It leaves the device's stored state and retained topics alone."""
    # No service is running, so the ID that the broker's policy names is free.
    client_id = settings.mqtt.client_id or side_client_id(settings.mqtt, "test")
    with (
        closing(Outbox(None)) as outbox,
        closing(Client(settings.mqtt, client_id)) as client,
    ):
        sender = Sender(outbox, client, base_topic(settings))

        def deliver(event: Event, start: Entry | None) -> Entry:
            message = event.message(settings.device, camera, 0.0) | test_event.TEST_FIELDS
            shift_s = clock.suspended_s()
            entry = outbox.add(message, event.start_s + shift_s, event.time_s + shift_s, start)
            _drain(outbox, client, sender)
            return entry

        start = deliver(event, None)
        if event.phase == "start":
            time.sleep(test_event.DURATION_S)
            deliver(test_event.end_of(event), start)


def _drain(outbox: Outbox, client: Client, sender: Sender) -> None:
    deadline_s = time.monotonic() + test_event.TIMEOUT_S
    while outbox.depth:
        problem = sender.refusal or client.failure
        if problem or time.monotonic() > deadline_s:
            raise ApplianceError(problem or test_event.NO_PUBACK)
        if client.is_connected:
            sender.send()
        for incoming in client.wait(1.0):
            if isinstance(incoming, Connected):
                sender.restart()
            elif isinstance(incoming, PubAck):
                sender.on_puback(incoming)
