"""The errors that ckprof raises on purpose. Their messages are written for the user."""


class CkprofError(Exception):
    """The base of every error that is reported without a traceback."""


class InputError(CkprofError, ValueError):
    """An argument, a file or a declaration is wrong."""


class DeclarationError(InputError):
    """A fault in a user's Python module. The message starts with the file and the line."""


class UnsupportedError(CkprofError):
    """An instance, or every instance, cannot run a problem. The message is the reason."""


class CompileError(CkprofError):
    """A compiler is missing or rejected a kernel."""


class DeviceError(CkprofError):
    """A device is missing, or a call to it failed."""


class OutOfMemoryError(DeviceError):
    """An allocation does not fit. The device stays usable."""


def refuse_unless(condition: bool, reason: str) -> None:
    """State one rule of a support check. Equal reasons are counted together in reports."""
    if not condition:
        raise UnsupportedError(reason)
