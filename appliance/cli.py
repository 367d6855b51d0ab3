"""The command line. Each command imports what it needs, so that `--help` is instant."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from appliance.clock import parse_iso
from appliance.commands import frozen_imports
from appliance.errors import ApplianceError

DEFAULT_CONFIG = Path("/etc/appliance/appliance.yaml")

_Command = TypeVar("_Command", bound=Callable[..., None])
_WRITE_FAILURES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EFBIG: "the file would be too large",
    errno.EPIPE: "the output was closed",
}


class _PathNotUrl(click.Path):
    """Refuses a URL, which may hold a password that an error about a file would repeat."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from appliance.config.url import is_url

        if isinstance(value, str) and is_url(value):
            self.fail("this is a URL, and a path is needed", param, ctx)
        return super().convert(value, param, ctx)


# Each command says for itself what is wrong with a file, and exits with the right code.
_PATH = _PathNotUrl(path_type=Path, readable=False)


class _Commands(click.Group):
    """Turns expected failures into one message and an exit code."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        with _handle_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _handle_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _handle_errors(ctx: click.Context) -> Iterator[None]:
    try:
        try:
            yield
        finally:
            # Now, since a failure at exit would print Python's own error.
            if sys.stdout:
                sys.stdout.flush()
    except click.UsageError as error:
        from appliance.config.url import without_urls

        message = without_urls(error.format_message(), ctx.meta["arguments"])
        if message != error.format_message():
            raise click.UsageError(message, error.ctx) from None
        raise
    except ApplianceError as error:
        click.echo(error, err=True)
        ctx.exit(error.exit_code)
    except OSError as error:
        if error.errno not in _WRITE_FAILURES:
            raise
        what = f" {error.filename}" if error.filename else ""
        with suppress(OSError):
            click.echo(f"cannot write{what}: {_WRITE_FAILURES[error.errno]}", err=True)
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="appliance", message="%(package)s %(version)s")
def main() -> None:
    """Watches cameras, and publishes falls, fights and anomalies over MQTT."""
    # Pictures here are small, so a library's thread pool costs more than it saves.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    # Whatever the locale: CSV is UTF-8, and a name with other letters must not stop a command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def _parse_iso_time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_iso(text)
    except ValueError:
        raise click.BadParameter(f'"{text}" is not a time like 2027-01-31T08:00:00') from None


_config_argument = click.argument("config", type=_PATH, default=DEFAULT_CONFIG)
_videos_argument = click.argument("videos", metavar="VIDEO...", nargs=-1, required=True)
_start_option = click.option(
    "--start",
    metavar="ISO8601",
    callback=_parse_iso_time,
    help="When the first file begins; the others follow on. Default: each file's metadata.",
)


def _camera_options(command: _Command) -> _Command:
    for name, kind, metavar, text in (
        ("--state", _PATH, "DIR", "A camera's state folder."),
        ("--camera", str, "NAME", "Which camera, if the configuration has several."),
        ("--config", _PATH, "FILE", "Use the settings and state of a configured camera."),
    ):
        command = click.option(name, type=kind, metavar=metavar, help=text)(command)
    return command


@main.command()
@_config_argument
def run(config: Path) -> None:
    """Run the service until it is told to stop."""
    from appliance.commands.run import run

    run(config)


@main.command()
@click.argument("source", required=False)
@click.option("--config", type=_PATH, metavar="FILE", help="Zones, rules or a broker to try.")
def demo(source: str | None, config: Path | None) -> None:
    """Run with a built-in broker, and print what a subscriber gets.

    SOURCE is a file, a URL or "webcam". Without one, a simulated scene plays.
    """
    with frozen_imports():
        from appliance.commands.demo import demo

    demo(source, config)


@main.command()
@_videos_argument
@_camera_options
@_start_option
@click.option("--trace", type=_PATH, metavar="FILE", help="Write a JSON line for every frame.")
@click.option("--report", type=_PATH, metavar="FILE", help="Write a self-contained HTML page.")
@click.option(
    "--truth",
    type=_PATH,
    metavar="FILE",
    help="Score the events against a CSV of file,label,start_s,end_s.",
)
def analyze(
    videos: tuple[str, ...],
    start: datetime | None,
    trace: Path | None,
    report: Path | None,
    truth: Path | None,
    **camera: Any,
) -> None:
    """Print the events in video files, or folders of them, as JSON Lines."""
    with frozen_imports():
        from appliance.commands.analyze import analyze
        from appliance.commands.selection import select_camera

    chosen = select_camera(**camera)
    sys.exit(not analyze(videos, chosen, start, trace, report, truth, camera["config"]))


@main.command()
@_videos_argument
@_camera_options
@_start_option
def learn(videos: tuple[str, ...], start: datetime | None, **camera: Any) -> None:
    """Learn what is normal for a camera from video files, or folders of them."""
    with frozen_imports():
        from appliance.commands.learn import learn
        from appliance.commands.selection import select_camera

    chosen = select_camera(**camera)
    learn(videos, chosen.folder_to_write(), chosen.settings, chosen.timezone, start)


@main.command()
@click.argument("folder", type=_PATH)
@_camera_options
def teach(folder: Path, **camera: Any) -> None:
    """Teach a camera new actions from FOLDER/<label>/<clip>.

    The label "other" holds counter-examples.
    """
    with frozen_imports():
        from appliance.commands.selection import select_camera
        from appliance.commands.teach import teach

    chosen = select_camera(**camera)
    teach(folder, chosen.folder_to_write(), chosen.settings)


@main.command()
@_camera_options
@click.option("--undo", metavar="ID", multiple=True, help='Remove this mark, or "all".')
def marks(undo: tuple[str, ...], **camera: Any) -> None:
    """List the false alarms that a camera has learnt from, or undo them."""
    with frozen_imports():
        from appliance.commands.marks import marks
        from appliance.commands.selection import select_camera

    if not (camera["config"] or camera["state"]):
        camera["config"] = DEFAULT_CONFIG
    chosen = select_camera(**camera)
    folder = chosen.folder_to_read()
    assert folder is not None
    marks(folder, chosen.timezone, undo)


@main.command()
@click.option("--config", type=_PATH, metavar="FILE", default=DEFAULT_CONFIG, show_default=True)
@click.option("--since", metavar="WHEN", help="A local date or time, today, yesterday, or 12h, 7d.")
@click.option("--until", metavar="WHEN", help="Likewise. A date includes its whole day.")
@click.option("--camera", "cameras", metavar="NAME", multiple=True, help="Only this camera.")
@click.option("--label", "labels", metavar="NAME", multiple=True, help="Only this label or type.")
@click.option("--count", type=click.Choice(["hour", "day"]), help="Count them instead.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")
def events(**options: Any) -> None:
    """List or count the stored events, whether or not the service runs."""
    with frozen_imports():
        from appliance.commands.events import events

    events(**options)


@main.command()
@_config_argument
def check(config: Path) -> None:
    """Validate a configuration, touching no camera or network."""
    with frozen_imports():
        from appliance.commands.check import check

    check(config)


@main.command()
@_config_argument
def doctor(config: Path) -> None:
    """Try the cameras, accelerator, broker, disk and clock, and send a test to each target."""
    with frozen_imports():
        from appliance.commands.doctor import doctor

    sys.exit(not doctor(config))


@main.command("test-event")
@click.argument("label")
@click.option("--config", type=_PATH, metavar="FILE", default=DEFAULT_CONFIG, show_default=True)
@click.option("--camera", metavar="NAME", help="Which camera it comes from.")
def test_event(label: str, config: Path, camera: str | None) -> None:
    """Send a test event, such as a fall, to try an alert."""
    with frozen_imports():
        from appliance.commands.test_event import send_test_event

    send_test_event(config, label, camera)


@main.command()
@click.option("--config", "config_path", type=_PATH, metavar="FILE", help="Use its broker.")
@click.option("--host", help="The broker's host.")
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 1883, or 8883 with TLS.")
@click.option("--username", help="The login name.")
@click.option("--password", envvar="APPLIANCE_MQTT_PASSWORD", show_envvar=True)
@click.option("--password-file", type=_PATH, metavar="FILE", help="A file holding the password.")
@click.option("--tls", is_flag=True, help="Connect with TLS.")
@click.option("--ca", type=_PATH, metavar="FILE", help="A private CA's certificate.")
@click.option("--cert", type=_PATH, metavar="FILE", help="A client certificate.")
@click.option("--key", type=_PATH, metavar="FILE", help="The client certificate's key.")
@click.option("--prefix", help="The topics' prefix. Default: appliance.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines, for piping.")
def watch(**options: Any) -> None:
    """Show every device on a broker, and their events."""
    with frozen_imports():
        from appliance.commands.watch import watch

    watch(**options)
