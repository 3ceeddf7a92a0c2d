"""Readers for tables in text files and workbooks.

`table.TableReader` is the entry point. It decodes the file (`workbook` converts a sheet to CSV),
infers the separator from the first lines (`preview`), locates the header (`header`), names the
columns (`layout`), strips the lines that are not data (`body`) and has pandas parse the rest into
`column`s. `selection` picks the columns for a fit, and `matching` those for a saved model.
"""

from collections.abc import Callable

type WarningHandler = Callable[[str], None]
