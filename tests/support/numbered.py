"""The audited product, with each alert's id in its text in place of where it happened."""

from importlib import import_module

from appliance.notify.wording import Writer

Writer._place = lambda _, alert: f"id={alert.ids[0]}"
import_module("tests.support.audited")
