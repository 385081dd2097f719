"""Keeps the user's folders out of the files that are sent to other people."""

import os
import re

# The folders of an absolute path. A folder's name may have spaces in it, but not at either end.
_FOLDERS = re.compile(
    r"""(?:(?<![\w/.*)\]<>])|(?<=-I))/(?:[\w.~@+-](?:[^/\n:"`]{0,254}[^/\s:"`'(=])?/)+"""
)


def without_folders(message: str | None) -> str | None:
    """Cut each absolute path in a compiler's log or an error down to its last name."""
    if not message or "/" not in message:
        return message
    # The last name of the user's own folder is the user's name.
    user = os.path.expanduser("~").rstrip("/")  # noqa: PTH111 - this one never raises.
    if user:
        message = re.sub(rf"(?<![\w/]){re.escape(user)}(?![\w/-])", "~", message)
    return _FOLDERS.sub("", message)
