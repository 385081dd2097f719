"""Whether this machine has a GPU, found out without the vendor's software."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path("/")
# These classes are display controllers and processing accelerators. An MI300X is of the second.
_PCI_CLASSES = ("0x03", "0x12")


@dataclass(frozen=True)
class Vendor:
    """A maker of GPUs, and the signs by which one of its cards shows."""

    name: str
    pci_id: str
    driver_files: tuple[str, ...]
    """These exist even where a sandbox shows no PCI bus, or WSL shows a virtual one."""

    def has_gpu(self) -> bool:
        """Whether this machine has one of the vendor's cards, usable or not."""
        if any((_ROOT / file).exists() for file in self.driver_files):
            return True
        for device in _ROOT.glob("sys/bus/pci/devices/*"):
            with suppress(OSError):
                is_vendors = (device / "vendor").read_text().strip() == self.pci_id
                if is_vendors and (device / "class").read_text().startswith(_PCI_CLASSES):
                    return True
        return False
