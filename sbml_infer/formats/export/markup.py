"""Edits to XML text that leave every other byte alone. libSBML's writer loses digits, comments and layout."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape

_TAG = re.compile(rb"""<(?:[^>"']+|"[^"]*"|'[^']*')*+>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_OTHER_ENCODING = re.compile(r"""\A(<\?xml[^>]*encoding\s*=\s*["'])(?!utf-8)[^"']*""", re.IGNORECASE)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the control characters that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)


def as_text(text: str) -> str:
    """Anyone's text, as XML content or as an attribute's value between double quotes."""
    return escape(printable(text), {'"': "&quot;"})


@dataclass(eq=False)
class Element:
    tag: str  # with its prefix
    attributes: dict[str, str]
    start: int  # positions are in bytes
    content: int  # just after the opening tag
    closing: int = 0  # where the closing tag starts
    end: int = 0
    children: list[Element] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tag.rpartition(":")[2]

    @property
    def prefix(self) -> str:
        return self.tag.removesuffix(self.name)

    def get(self, name: str) -> str | None:
        """An attribute, whatever its prefix."""
        found = (value for key, value in self.attributes.items() if key.rpartition(":")[2] == name)
        return self.attributes.get(name) or next(found, None)

    def find(self, *path: str) -> Iterator[Element]:
        """Descendants along a path of names, in which "a|b" means either."""
        for child in self.children:
            if child.name in path[0].split("|"):
                yield from child.find(*path[1:]) if path[1:] else [child]

    def first(self, *path: str) -> Element | None:
        return next(self.find(*path), None)


class Markup:
    """Edits are collected and applied by `text`, so elements describe the original throughout."""

    def __init__(self, text: str) -> None:
        # The text is decoded, and will be written as UTF-8. Nothing may precede a declaration.
        self._bytes = _OTHER_ENCODING.sub(r"\1UTF-8", text.lstrip("\ufeff \t\r\n")).encode()
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._edits: list[tuple[int, int, bytes]] = []
        self._opened: set[Element] = set()
        parser = expat.ParserCreate("utf-8")
        stack = [Element("", {}, 0, 0)]

        def enter(tag: str, attributes: dict[str, str]) -> None:
            opening = _TAG.match(self._bytes, parser.CurrentByteIndex)
            assert opening
            stack.append(Element(tag, attributes, *opening.span()))
            stack[-2].children.append(stack[-1])

        def leave(_: str) -> None:
            element = stack.pop()
            if self._bytes[element.content - 2 : element.content] == b"/>":
                element.closing = element.end = element.content
            else:
                element.closing = parser.CurrentByteIndex
                element.end = self._bytes.index(b">", element.closing) + 1

        parser.StartElementHandler, parser.EndElementHandler = enter, leave
        parser.Parse(self._bytes, True)
        [self.root] = stack[0].children

    def set(self, element: Element, name: str, value: str, instead_of: str = "") -> None:
        written = f'{name}="{as_text(value)}"'
        position = element.start + 1 + len(element.tag.encode())
        while match := _ATTRIBUTE.match(self._bytes, position, element.content):
            if match[1].decode() in (name, instead_of):
                return self._replace(match.start(1), match.end(), written)
            position = match.end()
        self._replace(position, position, " " + written)

    def remove(self, element: Element) -> None:
        self._replace(self._before_space(element.start), element.end, "")

    def insert(self, parent: Element, lines: list[str], first: bool = False) -> None:
        """Add lines of XML as the last children of `parent`, or the first."""
        indent = self._newline + self._indent(parent)
        block = "".join(f"{indent}  {line}" for line in lines)
        if parent.closing < parent.end:
            position = parent.content if first else self._before_space(parent.closing)
            return self._replace(position, position, block)
        if parent not in self._opened:
            self._opened.add(parent)
            self._replace(parent.end - 2, parent.end - 1, ">")
            self._replace(parent.end - 1, parent.end, f"{indent}</{parent.tag}>")
        self._replace(parent.end - 1, parent.end - 1, block)

    def text(self) -> str:
        pieces, position = [], 0
        for start, end, replacement in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._bytes[position:start], replacement]
            position = end
        return b"".join([*pieces, self._bytes[position:]]).decode()

    def _replace(self, start: int, end: int, replacement: str) -> None:
        self._edits.append((start, end, replacement.encode()))

    def _before_space(self, position: int) -> int:
        while self._bytes[position - 1 : position].isspace():
            position -= 1
        return position

    def _indent(self, element: Element) -> str:
        return self._bytes[self._before_space(element.start) : element.start].decode().rpartition("\n")[2]


def nest(tag: str, lines: list[str], attributes: str = "") -> list[str]:
    """Lines of XML inside a new element."""
    return [f"<{tag} {attributes}>" if attributes else f"<{tag}>", *(f"  {x}" for x in lines), f"</{tag}>"]
