"""Checks the libraries, the disk, the clock, device permissions and a Pi 5's boot settings.

Library conflicts are found from package metadata alone, since importing some of them would crash.
"""

import mmap
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Literal

from appliance import clock
from appliance.accelerators import coral
from appliance.config.camera import Attached, Device
from appliance.config.settings import Settings

REPORTED_PACKAGES = (
    "appliance",
    "numpy",
    "av",
    "ai-edge-litert",
    "tflite-runtime",
    "picamera2",
    "onnxruntime-gpu",
)
# Google's own libedgetpu crashes beside this interpreter and all later ones.
TOO_NEW_FOR_GOOGLES_LIBRARY = (2, 12)
SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")

MEGABYTE = 10**6
# Room for the outbox and for what is learnt.
MIN_FREE_MB = 100
DEVICES = Path("/dev")
PCI_DEVICES = Path("/sys/bus/pci/devices")
DEVICE_TREE_COMPATIBLE = Path("/sys/firmware/devicetree/base/compatible")
PI_5_SOC = b"brcm,bcm2712"
CORAL_PCI_ID = b"pci:v00001AC1d0000089A"
DEVICE_NODE_GLOBS = {
    "webcam": ("video[0-9]*",),
    "picamera": ("video[0-9]*", "media[0-9]*", "dma_heap/*cma", "dma_heap/vidbuf_cached"),
    "csi": ("nvmap",),
    "tensorrt": ("nvmap", "nvhost-gpu"),
}


@dataclass(frozen=True, slots=True)
class CheckResult:
    """One line of the doctor's output."""

    status: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    """Unless the status is "ok", it ends with the fix."""


def check_libraries() -> Iterator[CheckResult]:
    conflicts = [*_numpy_conflicts(), *_coral_conflicts(), *_onnx_conflicts()]
    yield from (CheckResult("FAIL", "libraries", conflict) for conflict in conflicts)
    if not conflicts:
        versions = (
            f"{name} {found.version}" for name in REPORTED_PACKAGES if (found := _installed(name))
        )
        yield CheckResult("ok", "libraries", ", ".join(versions))


def _numpy_conflicts() -> Iterator[str]:
    if _release(_installed("numpy")) < (2,):
        return
    system_numpy = next(
        iter(metadata.distributions(name="numpy", path=[str(SYSTEM_PACKAGES)])), None
    )
    built_for_numpy_1 = {
        "picamera2": system_numpy and _release(system_numpy) < (2,),
        "tflite-runtime": _release(_installed("tflite-runtime")) < (2, 18),
        "onnxruntime-gpu": Path("/etc/nv_tegra_release").exists(),
    }
    for name, needs_numpy_1 in built_for_numpy_1.items():
        if needs_numpy_1 and _installed(name):
            yield (
                f"{name} was built for numpy 1, and numpy 2 is installed; run "
                "`pip install 'numpy<2' 'opencv-python-headless<4.12'` in the virtual environment"
            )


def _coral_conflicts() -> Iterator[str]:
    if _installed("pycoral") and not coral.has_googles_pycoral():
        yield "the pycoral that is installed is not Google's; run `pip uninstall pycoral`"
    library = libedgetpu_version()
    runtime = _installed("tflite-runtime")
    # The community's builds name their TensorFlow, as in 16.0TF2.17.1-1.
    is_googles = library and "tf" not in library.lower()
    if is_googles and not (runtime and _release(runtime) < TOO_NEW_FOR_GOOGLES_LIBRARY):
        yield (
            f"libedgetpu {library} crashes beside every interpreter after tflite-runtime 2.11; "
            f"install a newer build of it, as {coral.GUIDE} says"
        )


def _onnx_conflicts() -> Iterator[str]:
    if _installed("onnxruntime") and _installed("onnxruntime-gpu"):
        yield (
            "onnxruntime has overwritten onnxruntime-gpu; uninstall both, and install only "
            "onnxruntime-gpu again"
        )


def libedgetpu_version() -> str | None:
    command = ["dpkg-query", "--show", "--showformat=${Version}\n", "libedgetpu1-*"]
    with suppress(OSError):
        return next(
            iter(subprocess.run(command, capture_output=True, text=True).stdout.split()), None
        )
    return None


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _release(distribution: metadata.Distribution | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", distribution.version)[:2])) if distribution else ()


def check_disk(settings: Settings) -> CheckResult:
    """Makes no folder, since one made by the wrong user would lock the service out."""
    folder = settings.state_dir
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(bytes(4096))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        fix = "run this as the service's user, or set state_dir to a folder that it may write"
        return CheckResult("FAIL", "disk", f"cannot write in {nearest} ({error.strerror}); {fix}")
    free_mb = shutil.disk_usage(nearest).free // MEGABYTE
    text = f"{folder}: {free_mb} MB free"
    if free_mb < MIN_FREE_MB:
        return CheckResult("FAIL", "disk", f"{text}; free at least {MIN_FREE_MB} MB")
    return CheckResult("ok", "disk", text)


def check_clock(settings: Settings, unix_s: float) -> CheckResult:
    text = f"{datetime.fromtimestamp(unix_s, settings.timezone):%Y-%m-%d %H:%M %Z}"
    fix = "run `sudo timedatectl set-ntp true`, and let the device reach a time server"
    if not clock.is_set(unix_s):
        return CheckResult("FAIL", "clock", f"{text} cannot be right; {fix}")
    if _is_unsynchronised():
        return CheckResult("warn", "clock", f"{text}, but nothing keeps it right; {fix}")
    return CheckResult("ok", "clock", text)


def check_permissions(settings: Settings) -> Iterator[CheckResult]:
    nodes = needed_device_nodes(settings)
    if not nodes:
        return
    user = _service_user(settings.state_dir)
    denied: dict[str, Path] = {}
    for node in nodes:
        if not _may_open(user, node):
            denied.setdefault(_permission_fix(user, node), node)
    for fix, node in denied.items():
        yield CheckResult("FAIL", "permissions", f"{user.pw_name} may not open {node}; {fix}")
    if not denied:
        yield CheckResult("ok", "permissions", f"{user.pw_name} may open the devices that it needs")


def check_pcie_coral(settings: Settings) -> Iterator[CheckResult]:
    """On a Pi 5 its driver needs 4K pages, and the PCIe controller's own MSI interrupts."""
    if settings.accelerator not in {"auto", "coral"} or PI_5_SOC not in _read_or_empty(
        DEVICE_TREE_COMPATIBLE
    ):
        return
    devices = PCI_DEVICES.glob("*")
    cards = [card for card in devices if _read_or_empty(card / "modalias").startswith(CORAL_PCI_ID)]
    faults = {}
    if cards and mmap.PAGESIZE != 4096:
        faults["kernel=kernel8.img"] = f"its driver needs 4K pages, not {mmap.PAGESIZE // 1024}K"
    if not all(map(_has_controllers_own_msi, cards)):
        faults["dtoverlay=pciex1-compat-pi5,no-mip"] = "its driver cannot get interrupts"
    for line, fault in faults.items():
        fix = f"add `{line}` to /boot/firmware/config.txt, and reboot"
        yield CheckResult("FAIL", "PCIe Coral", f"{fault}; {fix}")
    if cards and not faults:
        yield CheckResult("ok", "PCIe Coral", "the kernel has 4K pages and the interrupt overlay")


def _has_controllers_own_msi(card: Path) -> bool:
    """Read from the live device tree, so that any overlay which does this counts."""
    for device in card.resolve().parents:
        if msi_parent := _read_or_empty(device / "of_node/msi-parent"):
            return msi_parent == _read_or_empty(device / "of_node/phandle")
    return True


def _read_or_empty(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _service_user(state_dir: Path) -> pwd.struct_passwd:
    """Root may open anything, so under sudo it is the state folder's owner who counts."""
    uid = os.geteuid()
    if uid == 0 and state_dir.is_dir():
        uid = state_dir.stat().st_uid
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        # A container may run as a bare number.
        return pwd.struct_passwd((str(uid), "", uid, uid, "", "", ""))


def _may_open(user: pwd.struct_passwd, node: Path) -> bool:
    if user.pw_uid == os.geteuid():
        return os.access(node, os.R_OK | os.W_OK)
    command: list[str | Path] = ["test", "-r", node, "-a", "-w", node]
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    done = subprocess.run(command, user=user.pw_uid, group=user.pw_gid, extra_groups=groups)
    return done.returncode == 0


def needed_device_nodes(settings: Settings) -> list[Path]:
    sources = [camera.source for camera in settings.cameras.values()]
    users = {source.kind for source in sources if isinstance(source, Attached)}
    nodes = {source.path for source in sources if isinstance(source, Device)}
    if settings.accelerator in {"auto", "coral"}:
        nodes.update(coral.device_nodes())
    if settings.accelerator in {"auto", "tensorrt"}:
        users.add("tensorrt")
    nodes.update(
        node for user in users for name in DEVICE_NODE_GLOBS[user] for node in DEVICES.glob(name)
    )
    return sorted(filter(os.path.exists, nodes))


def _permission_fix(user: pwd.struct_passwd, node: Path) -> str:
    with suppress(KeyError):
        if (group := node.group()) != "root":
            return f"run `sudo usermod -aG {group} {user.pw_name}`, then restart or log in again"
    return "give it to a group of this user with a udev rule"


def _is_unsynchronised() -> bool:
    command = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
    try:
        return subprocess.run(command, capture_output=True, timeout=5).stdout.strip() == b"no"
    except (OSError, subprocess.TimeoutExpired):
        return False
