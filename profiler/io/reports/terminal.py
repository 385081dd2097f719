"""Results go to standard output. Progress, notes and errors go to standard error."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, including Unicode's line separators and changes of text direction."""
_MOST_REASONS = 6


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit with status 1, which here means that a kernel was wrong.
        raise BrokenPipeError


def console(*, stderr: bool = False) -> Console:
    """Strings are never read as markup, since some come from the user."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: object) -> str:
    """Escape control characters, so that a user's text cannot send commands to the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def say(text: object = "", style: str = "") -> None:
    """Print one line of results. It is not wrapped here, so it can be copied whole."""
    console().print(Text(plain(text), style), soft_wrap=True)


def say_phrases(text: str, style: str = "") -> None:
    """Break a long line only after punctuation, so that `stride 2x2` stays together."""
    lines = [""]
    for phrase in re.split(r"(?<=[,;:.]) ", text):
        if lines[-1] and len(lines[-1]) + len(phrase) >= console().width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {phrase}".lstrip()
    say("\n".join(lines), style)


def note(text: object) -> None:
    _aside("note: ", "cyan", text)


def error(text: object) -> None:
    _aside("error: ", "bold red", text)


def _aside(prefix: str, style: str, text: object) -> None:
    message = re.sub(r"\n(?! )", "\n" + " " * len(prefix), plain(text))
    console(stderr=True).print(Text.assemble((prefix, style), message), soft_wrap=True)


def gist(reason: str | None) -> str:
    """Shorten a reason to one line. For a compiler's log, that is its first error."""
    lines = (reason or "").splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[0])


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record), flush=True)


def say_reasons(heading: str, reasons: Iterable[str | None]) -> None:
    """Print each reason with its count, starting with the commonest."""
    counts = Counter(reason or "no reason given" for reason in reasons)
    if not counts:
        return
    say(f"{heading} ({counts.total()}):", "dim")
    for reason, count in counts.most_common(_MOST_REASONS):
        say(f"{count:5} {reason}", "dim")
    if rest := sum(count for _, count in counts.most_common()[_MOST_REASONS:]):
        say(f"{rest:5} for other reasons, which --json lists", "dim")
