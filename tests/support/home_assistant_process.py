"""Runs under Home Assistant's own Python: FOLDER PORT [USER PASSWORD].

Answers each JSON line on stdin with one on stdout. It uses internal APIs, which is why the version
of Home Assistant is pinned.
"""

import asyncio
import json
import logging
import sys
from types import MappingProxyType

from homeassistant import auth, bootstrap, config, config_entries, core, loader, setup
from homeassistant.helpers import device_registry, entity_registry


async def start(folder, port, username=None, password=None):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await setup.async_setup_component(hass, "homeassistant", {})
    for name in ("file_upload", "websocket_api"):
        hass.config.components.add(name)
    # Entities of some platforms register a view; nothing here is served.
    hass.config.components.add("http")
    hass.http = type("NoServer", (), {"register_view": lambda *_: None})()
    return hass, {"broker": "127.0.0.1", "port": int(port), "protocol": "5"} | (
        {"username": username, "password": password} if username else {}
    )


async def add_mqtt(hass, broker):
    if hass.config_entries.async_entries("mqtt"):
        assert await setup.async_setup_component(hass, "mqtt", {})
        return
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data=broker,
        options={},
        version=2,
        minor_version=1,
        source="user",
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)


async def main():
    hass, broker = await start(*sys.argv[1:])
    notifications = []

    async def notify(call):
        notifications.append(dict(call.data))

    hass.services.async_register("notify", "notify", notify)
    # As the companion app does when a notification's button is tapped.
    hass.services.async_register(
        "phone", "tap", lambda call: hass.bus.fire("mobile_app_notification_action", call.data)
    )
    await add_mqtt(hass, broker)
    settings = await config.async_hass_config_yaml(hass)
    assert await setup.async_setup_component(hass, "automation", settings)
    await hass.async_start()

    while line := await hass.async_add_executor_job(sys.stdin.readline):
        if call := json.loads(line):
            await hass.services.async_call(*call, blocking=True)
        answer = {
            "states": {state.entity_id: state.as_dict() for state in hass.states.async_all()},
            "registered": list(entity_registry.async_get(hass).entities),
            "devices": [
                device.name
                for entry in hass.config_entries.async_entries("mqtt")
                for device in device_registry.async_entries_for_config_entry(
                    device_registry.async_get(hass), entry.entry_id
                )
            ],
            "notifications": notifications,
        }
        print(json.dumps(answer, default=str), flush=True)
    await hass.async_stop()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main())
