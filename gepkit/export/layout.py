"""Line wrapping and indentation of source code."""

import re
from collections.abc import Iterable

LINE_WIDTH = 88
# Lines break after an operator, because R ends a statement at any line that can be complete.
_LINE_BREAK = re.compile(r"(?<=[-+*/,]) |(?<=\()(?=\w{20}|\w+\()")


def measure_nesting(expression: str, calls_only: bool = False) -> int:
    """Return the maximum number of parentheses, or of calls, that are open at once."""
    depths, max_depth = [0], 0
    for bracket in re.findall(r"\w?\(|\)", expression):
        if bracket != ")":
            depths.append(depths[-1] + (bracket != "(" or not calls_only))
            max_depth = max(max_depth, depths[-1])
        elif len(depths) > 1:
            depths.pop()
    return max_depth


def wrap_statement(statement: str, continuation: str = "") -> list[str]:
    """Break a statement between its outermost terms, ending each broken line in `continuation`."""
    lines = []
    while len(statement) > LINE_WIDTH and (index := _find_line_break(statement)):
        lines.append(statement[:index] + continuation)
        statement = "    " + statement[index:].lstrip()
    return [*lines, statement]


def _find_line_break(text: str) -> int | None:
    def rank_break(index: int) -> tuple[int, bool, int]:
        depth = text.count("(", 0, index) - text.count(")", 0, index)
        return depth, text[index - 1] not in "+-,", -index

    breaks = [m.start() for m in _LINE_BREAK.finditer(text, LINE_WIDTH // 4, 2 * LINE_WIDTH)]
    return min([i for i in breaks if i <= LINE_WIDTH] or breaks[:1], key=rank_break, default=None)


def indent_lines(lines: Iterable[str], width: int = 4) -> list[str]:
    return [" " * width + line if line else line for line in lines]


def join_blocks(blocks: Iterable[list[str]], blank_line_count: int = 1) -> list[str]:
    separator = [""] * blank_line_count
    return [line for block in blocks if block for line in separator + block][blank_line_count:]
