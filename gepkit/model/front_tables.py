"""The records of `Front.to_records` as a table for a terminal, Jupyter or a spreadsheet."""

import csv
import html
import io
import re
from typing import Any

from gepkit.utils.files import FilePath, write_atomically

_ALIGN_LEFT = 'style="text-align:left"'


def format_text(records: list[dict[str, Any]], loss_name: str) -> str:
    """Align the errors in columns, and mark the chosen model with an asterisk."""
    headings = _format_errors(max(records, key=len), loss_name)
    lines = [f"  size  {'  '.join(heading.rjust(9) for heading in headings)}  formula"]
    for record in records:
        errors = _format_errors(record, loss_name).items()
        cells = "  ".join(cell.rjust(max(len(heading), 9)) for heading, cell in errors)
        marker = "*" if record["chosen"] else " "
        lines.append(f"{marker} {record['size']:4}  {cells}  {record['formula']}")
    return "\n".join(lines)


def format_html(records: list[dict[str, Any]], loss_name: str) -> str:
    headings = ["size", *_format_errors(max(records, key=len), loss_name)]
    head = "".join(f"<th>{html.escape(heading)}</th>" for heading in headings)
    body = "".join(_format_html_row(record, loss_name) for record in records)
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'  # MathJax would typeset a name like $x_1$.
        f"<thead><tr>{head}<th {_ALIGN_LEFT}>formula</th></tr></thead><tbody>{body}</tbody></table>"
    )


def _format_html_row(record: dict[str, Any], loss_name: str) -> str:
    marker, weight = ("★ ", "bold") if record["chosen"] else ("", "normal")
    cells = [f"{marker}{record['size']}", *_format_errors(record, loss_name).values()]
    numbers = "".join(f"<td>{cell}</td>" for cell in cells)
    formula = f"<td {_ALIGN_LEFT}><code>{html.escape(record['formula'])}</code></td>"
    return f'<tr style="font-weight:{weight}">{numbers}{formula}</tr>'


def _format_errors(record: dict[str, Any], loss_name: str) -> dict[str, str]:
    """Return the displayed errors of a record, keyed by column heading."""
    headings = {"loss": loss_name, "rmse": "RMSE", "r2": "R2"}
    headings["rmse_without_outliers"] = "RMSE w/o outliers"
    headings["held_out_loss" if "held_out_loss" in record else "held_out_rmse"] = "held out"
    return {
        heading: format(record[key], "z.6f" if key == "r2" else ".4g")
        for key, heading in headings.items()
        if key in record
    }


def write_csv(path: FilePath, records: list[dict[str, Any]]) -> None:
    """Write the records so that a spreadsheet evaluates no cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, max(records, key=len), extrasaction="ignore")
    writer.writeheader()
    for record in records:
        if record["formula"].startswith("-"):  # Unlike a quote, brackets keep the text parsable.
            record = record | {"formula": f"({record['formula']})"}
        writer.writerow({key: escape_cell(cell) for key, cell in record.items()})
    write_atomically(path, text.getvalue().encode())


def escape_cell(cell: object) -> str:
    """Prevent formula injection in a spreadsheet, whichever separator it splits at."""
    if not isinstance(cell, str):
        return str(cell)
    return re.sub(r"(^|[;\t\r\n])(?=\s*[-=+@])", r"\1'", cell)
