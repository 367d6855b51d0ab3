"""Reads V4L2 from a real kernel driver: Debian's `vivid`, in a virtual machine.

Needs Debian on x86-64, with qemu-system-x86, busybox-static, kmod and cpio. It needs no root.
The guest sees this machine's files, read-only, and runs tests/support/vivid_guest.py.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.mediamtx import program

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache/drills/kernel"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "vivid")
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /host
for module in {modules}; do insmod /$module; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t devtmpfs none /host/dev
mount -t proc none /host/proc
mount -t sysfs none /host/sys
chroot /host /bin/sh -c {command}
poweroff -f
"""


def output(*command, **how):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **how).stdout


def debian_kernel():
    if not (CACHE / "boot").is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        depends = output(program("apt-cache"), "depends", "linux-image-amd64")
        output("apt-get", "download", re.search(r"Depends: (\S+)", depends)[1], cwd=CACHE)
        output("dpkg-deb", "-x", *CACHE.glob("*.deb"), CACHE)
    [image] = CACHE.glob("boot/vmlinuz-*")
    return image, image.name.removeprefix("vmlinuz-")


def make_initramfs(folder, release):
    (folder / "bin").mkdir(parents=True)
    shutil.copy(program("busybox"), folder / "bin")
    output(program("depmod"), "-b", CACHE, release)
    plan = output(program("modprobe"), "-d", CACHE, "-S", release, "-aD", *MODULES)
    modules = [
        Path(shutil.copy(path, folder)).name
        for path in dict.fromkeys(re.findall(r"insmod (\S+)", plan))
    ]
    guest = shlex.join(
        [sys.executable, "-u", "-X", "faulthandler", "-m", "tests.support.vivid_guest"]
    )
    command = f"cd {shlex.quote(str(ROOT))} && {guest}"
    (folder / "init").write_text(
        INIT.format(modules=" ".join(modules), command=shlex.quote(command))
    )
    (folder / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    disk = folder.with_suffix(".cpio")
    output(program("cpio"), "--quiet", "-o", "-H", "newc", "-O", disk, input=names, cwd=folder)
    return disk


def test_a_kernel_camera_is_read_frozen_unplugged_and_read_again(tmp_path):
    qemu = program("qemu-system-x86_64")
    kernel, release = debian_kernel()
    console = output(
        *(qemu, "-cpu", "Nehalem", "-m", "1500", "-nographic", "-no-reboot", "-nic", "none"),
        *("-kernel", kernel, "-initrd", make_initramfs(tmp_path / "disk", release)),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=1200,
    )
    print(*re.findall(r"vivid: .*", console), sep="\n")
    assert "vivid: all passed" in console, console[-4000:]
