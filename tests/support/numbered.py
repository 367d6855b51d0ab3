"""The audited product, with each alert's id in its text in place of where it happened."""

from appliance.notify.wording import Writer
from tests.support import audited

Writer._place = lambda _, alert: f"id={alert.ids[0]}"
if __name__ == "__main__":
    audited.run()
