"""Whether this machine has a GPU, found out without the vendor's software."""

from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")
_PCI_VENDORS = {"hip": "0x1002", "cuda": "0x10de"}
# These classes are display controllers and processing accelerators. An MI300X is of the second.
_PCI_CLASSES = ("0x03", "0x12")
# Some sandboxes show no PCI bus, and WSL shows a virtual one. The driver's files are still there.
_DRIVER_FILES = {"hip": ("dev/kfd",), "cuda": ("dev/nvidia0", "usr/lib/wsl/lib/libcuda.so.1")}


def has_gpu(kind: str) -> bool:
    """Whether there is a card for the back end `kind`, usable or not."""
    if any((_ROOT / file).exists() for file in _DRIVER_FILES[kind]):
        return True
    for device in _ROOT.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            is_vendors = (device / "vendor").read_text().strip() == _PCI_VENDORS[kind]
            if is_vendors and (device / "class").read_text().startswith(_PCI_CLASSES):
                return True
    return False
