"""CK's instance strings, alone or in lists: `.conf` files, and logs with text around them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ckprof.profiler.io.importing.dialects import dialects
from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.forms import tight
from ckprof.registry.reading import quoted

MOST_LINE_LENGTH = 2000
_ANY_KERNEL = re.compile(r"\b[A-Z]\w*<(?:.*>(?:,?\w+:\w+)*)?")


def find_string(line: str) -> Entry | None:
    """Find the first of CK's strings in a line, whether or not its form is known."""
    text = tight(line[:MOST_LINE_LENGTH])
    found = []
    for dialect in dialects():
        for form in dialect.forms:
            # Without a name to look for, a string must be the whole line.
            if form.head in text and (
                match := form.pattern.search(text) if form.head else form.pattern.fullmatch(text)
            ):
                found.append((match, dialect, form))
    other = _ANY_KERNEL.search(text)
    if found:
        match, dialect, form = min(found, key=lambda each: (each[0].start(), -each[0].end()))
        if not other or other.start() >= match.start():
            values = form.values(match)
            short_text = tight(form.short.text(values)) if form.short else None
            return Entry(match[0], dialect, values, short_text=short_text)
    return other and Entry(other[0], refusal=_why_unread(other[0]))


def _why_unread(text: str) -> tuple[Status, str]:
    kernel = text.partition("<")[0]
    forms = [
        form
        for each in dialects()
        for form in each.forms
        if form.head and text.startswith(form.head)
    ]
    if ">" not in text:
        return Status.INVALID, f"{kernel}< is not closed by >"
    if not forms:
        return Status.NO_COUNTERPART, f"ckprof does not know the strings of {kernel}"
    counts = sorted({_parameters_in(form.template) for form in forms})
    if (count := _parameters_in(text)) not in counts:
        expected = " or ".join(map(str, counts))
        return Status.INVALID, f"{kernel} has {expected} parameters, not {count}"
    template = next(form.template for form in forms if _parameters_in(form.template) == count)
    return Status.INVALID, f"expected {template}"


def _parameters_in(text: str) -> int:
    return re.sub(r"\([^()]*\)", "", text.rpartition(">")[0]).count(",") + 1


def read_strings(path: Path, text: str, notes: list[str]) -> Iterator[Entry]:
    """Yield each line that holds a string. In a `.conf` file, CK's rules for comments apply."""
    is_conf, ignored = path.suffix.lower() == ".conf", 0
    for index, line in enumerate(re.split(r"\r\n|\r|\n", text)):
        entry = find_string(line)
        is_comment = line.lstrip().startswith(("#", ";"))
        if entry and is_comment:
            entry = Entry(entry.text, refusal=(Status.SKIPPED, "commented out"))
        elif entry and is_conf and ("#" in line or ";" in line):
            reason = "CK skips a line with # or ; anywhere in it"
            entry = Entry(entry.text, refusal=(Status.SKIPPED, reason))
        elif entry and (rest := tight(line).partition(entry.text)[2]) and find_string(rest):
            reason = "holds more than one string; give each its own line"
            entry = Entry(entry.text, refusal=(Status.INVALID, reason))
        elif not entry and line.strip() and not is_comment:
            if is_conf:
                reason = f"expected one of CK's instance strings, found {quoted(line.strip())}"
                entry = Entry(line.strip()[:MOST_LINE_LENGTH], refusal=(Status.INVALID, reason))
            else:
                ignored += 1
        if entry:
            yield replace(entry, path=path, line=index + 1, id=index)
    if ignored:
        notes.append(f"{path}: lines that hold no instance string are ignored ({ignored})")
