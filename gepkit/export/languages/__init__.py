"""The export languages. To add one, subclass `Language` in a new module and list it here."""

from gepkit.export.languages.c import C
from gepkit.export.languages.excel import Excel
from gepkit.export.languages.fortran import Fortran
from gepkit.export.languages.javascript import JavaScript
from gepkit.export.languages.matlab import Matlab
from gepkit.export.languages.numpy import NumPy
from gepkit.export.languages.python import Python
from gepkit.export.languages.r import R
from gepkit.export.languages.structured_text import StructuredText
from gepkit.export.languages.sympy import SymPy

REGISTRY = Python, NumPy, SymPy, C, Fortran, Matlab, R, JavaScript, Excel, StructuredText
