"""Comparing what a page or a notebook shows with what a fresh run prints."""

import re


def _close(first, second):
    places = len(first.partition(".")[2])
    return places and "." in second and abs(float(first) - float(second)) < 1.5 * 10 ** -min(places, 4)


def alike(first, second):
    """Whether two texts differ only in their padding, and by what another CPU may do to a decimal's last digits."""
    first, second = (re.findall(r"\d+\.\d+|-(?=\d)|[^\s─═╌.-]", text) for text in (first, second))
    return len(first) == len(second) and all(a == b or _close(a, b) for a, b in zip(first, second, strict=True))


def text_of(cell):
    """The text among a cell's outputs. Pictures, and the notices on stderr, depend on the machine."""
    parts = []
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if output.get("name") == "stdout":
            parts += output["text"]
        elif "text/html" in data:
            parts += re.sub(r"(?s)<(style|script)\b.*?</\1>|<[^>]*>", " ", "".join(data["text/html"]))
        elif not any(kind.startswith(("image/", "application/")) for kind in data):
            parts += data.get("text/markdown") or data.get("text/plain", "")
    return re.sub(r" at 0x[\da-f]+", "", "".join(parts))
