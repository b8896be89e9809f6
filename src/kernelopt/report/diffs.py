"""A patch beside what it replaces, as a syntax-highlighted diff."""

import difflib
from typing import Literal, NamedTuple

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String

_CLASSES = {
    Comment: "comment",
    String: "string",
    Number: "number",
    Keyword: "keyword",
    Name.Decorator: "keyword",
    Name.Function: "function",
}


class Line(NamedTuple):
    change: Literal["added", "removed", "kept"]
    # Pieces of the line, each with its CSS class.
    tokens: list[tuple[str, str]]


def _highlighted(source: str) -> list[list[tuple[str, str]]]:
    """The whole text is read at once, so that a string over several lines keeps its colour."""
    lines: list[list[tuple[str, str]]] = [[]]
    for kind, text in PythonLexer().get_tokens(source) if source.strip() else ():
        css = next((name for family, name in _CLASSES.items() if kind in family), "")
        for at, piece in enumerate(text.split("\n")):
            if at:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == css:
                lines[-1][-1] = (css, lines[-1][-1][1] + piece)
            elif piece:
                lines[-1].append((css, piece))
    return lines[:-1]


def diff(original: str, source: str) -> list[Line]:
    old, new = _highlighted(original), _highlighted(source)
    texts = [["".join(text for _, text in line) for line in lines] for lines in (old, new)]
    # Unrelated functions share only blank lines, and matching those would interleave them.
    matcher = difflib.SequenceMatcher(lambda line: not line.strip(), texts[0], texts[1], autojunk=False)
    found = []
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action != "equal":
            found += [Line("removed", line) for line in old[old_start:old_end]]
        found += [Line("kept" if action == "equal" else "added", line) for line in new[new_start:new_end]]
    return found
