"""Runs the subset of IEC 61131-3 Structured Text that gepkit writes, by translating it to Python.

It is as strict as the strictest controllers: names ignore case, real literals need a decimal
point, operators cannot be adjacent, and EXPT is undefined for a negative base and for 0**0.
"""

import re

import numpy as np

LIBRARY = {
    **{name: getattr(np, name.lower()) for name in ("ABS", "SQRT", "EXP", "SIN", "COS", "TAN")},
    **{name: getattr(np, f"arc{name[1:].lower()}") for name in ("ASIN", "ACOS", "ATAN")},
    "LN": np.log,
    "EXPT": lambda a, b: np.float64("nan") if -np.inf < a < 0 or a == b == 0 else a**b,
    "SEL": lambda condition, if_false, if_true: if_true if condition else if_false,
    "LIMIT": lambda lower, value, upper: np.fmin(np.fmax(value, lower), upper),
    "LREAL_TO_LINT": round,
    "LINT_TO_LREAL": np.float64,
}
OPERATORS = {"AND": "and", "OR": "or", "MOD": "%", "<>": "!=", "=": "==", ":=": "="}
KEYWORDS = {"IF", "THEN", "ELSIF", "ELSE", "VAR", "LREAL", "TIME", "FUNCTION", *OPERATORS, *LIBRARY}
TOKEN = re.compile(r"(?:LREAL#)?(\d+\.\d+(?:E-?\d+)?)|[A-Z]\w*|\d+\b|:=|<>|[<>]=?|[-+*/(),=]|(\S)")
FUNCTION = re.compile(
    r"\s*FUNCTION (\w+) : LREAL\s+(?:VAR_INPUT(.*?)END_VAR\b)?\s*(?:VAR\b(.*?)END_VAR\b)?"
    r"(.*?)\bEND_FUNCTION\b\s*",
    re.DOTALL,
)


def load_functions(source):
    """Return the functions of a source text, by their upper-case names."""
    code = re.sub(r"\(\*((?!\(\*).)*?\*\)", "", source).upper()
    assert FUNCTION.sub("", code) == ""
    scope = {**LIBRARY, "real": np.float64, "__builtins__": {}}
    for name, inputs, variables, body in FUNCTION.findall(code):
        arguments = parse_declarations(inputs)
        names = [name, *arguments, *parse_declarations(variables)]
        assert len(set(names)) == len(names) and not KEYWORDS.intersection(names), names
        assert all(re.fullmatch(r"[A-Z](_?[A-Z0-9])*", n) and len(n) <= 32 for n in names), names
        assert name not in scope
        lines = [
            f"def {name}({', '.join(arguments)}):",
            *translate_statements(body, {*names, *scope}),
        ]
        exec("\n".join([*lines, f" return {name}"]), scope)
    return scope


def parse_declarations(block):
    return [line.removesuffix(" : LREAL").strip() for line in block.split(";")[:-1]]


def translate_statements(body, known_names):
    level = 1
    for part in filter(None, map(str.strip, re.split(r";|\bTHEN\b|(?<=\bELSE)\s", body))):
        word, _, condition = part.partition(" ")
        level -= word in ("ELSIF", "ELSE", "END_IF")
        if word in ("IF", "ELSIF", "ELSE"):
            keyword = word.lower().replace("elsif", "elif")
            yield f"{' ' * level}{keyword} {translate_expression(condition, known_names)}:"
            level += 1
        elif word != "END_IF":
            yield " " * level + translate_expression(part, known_names)
    assert level == 1


def translate_expression(text, known_names):
    def translate_token(token):
        assert not token[2], f"unexpected {token[2]!r} in {text}"
        assert not token[0].isidentifier() or token[0] in known_names | set(OPERATORS), token[0]
        return f"real({token[1]})" if token[1] else OPERATORS.get(token[0], token[0])

    assert not re.search(r"[-+*/]\s*[-+*/]", text), text
    return " ".join(map(translate_token, TOKEN.finditer(text)))
