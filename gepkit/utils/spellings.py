"""The export templates that are too long for their row of `gepkit.functions.BUILTINS`."""


def make_guarded_helper(expression: str, fallback: str) -> str:
    """Build a Python helper that returns the IEEE 754 result where `expression` raises."""
    handler = f"except (ArithmeticError, ValueError):\n    return {fallback}"
    return f"try:\n    return {expression}\n{handler}"


def make_real_valued_helper(domain_violation: str, name: str) -> str:
    """Build a MATLAB helper that returns NaN where the built-in returns a complex number."""
    return f"a({domain_violation}) = NaN;\ny = {name}(a);"


def make_min_max_spellings(name: str, comparison: str) -> dict[str, str]:
    """Build templates for min or max that propagate NaN, which most built-ins ignore."""
    condition = f"{{0}} {comparison} {{1}}"
    return {
        "python": f"{{0}} if {condition} or math.isnan({{0}}) else {{1}}",
        "numpy": f"np.{name}imum({{0}}, {{1}})",
        "c": f"({condition} || isnan({{0}})) ? {{0}} : {{1}}",
        "fortran": f"merge({{0}}, {{1}}, {condition} .or. {{0}} /= {{0}})",
        "matlab": f"y = {name}(a, b);\ny(isnan(a) | isnan(b)) = NaN;",
        "r": f"p{name}({{0}}, {{1}})",
        "st": f"SEL({condition} OR {{0}} <> {{0}}, {{1}}, {{0}})",
        "sympy": f"sympy.{name.title()}({{0}}, {{1}}, evaluate=False)",
    }


# A negative base is undefined on many PLCs, and in Fortran unless the exponent is an integer.
POW = {
    "python": make_guarded_helper(
        "math.pow(a, b)",
        "(math.nan if a < 0 and b % 1 else\n"
        "            math.copysign(math.inf, a) if b % 2 == 1 else math.inf)",
    ),
    "c": "pow({0}, {1})",
    "r excel": "{0}^{1}",
    "latex": "{0}^{{1}}",
    "fortran": "y = abs(a)**b\n"
    "if (a < 0 .and. a >= -huge(a) .and. b /= aint(b)) y = sqrt(a)  ! NaN\n"
    "if (modulo(b, 2.0_real64) == 1) y = sign(y, a)",
    "fortran:whole fortran:fraction": "{0}**{1}",
    "matlab": "y = abs(a) .^ b .* (1 - 2 * ((a < 0 | 1 ./ a < 0) & mod(b, 2) == 1));\n"
    "y(a < 0 & a > -Inf & b ~= fix(b)) = NaN;",
    "matlab:whole": "{0} .^ {1}",
    "javascript": "{0} === 1 || ({0} === -1 && Math.abs({1}) === Infinity)"
    " ? 1 : Math.pow({0}, {1})",
    "javascript:nonzero": "Math.pow({0}, {1})",
    "st": "IF b = 0.0 THEN\n    y := 1.0;\n"
    "ELSIF a < 0.0 AND ABS(b) >= 9007199254740992.0 THEN\n    y := EXPT(-a, b);\n"
    "ELSIF a < 0.0 AND b = LINT_TO_LREAL(LREAL_TO_LINT(LIMIT(-1.0E16, b, 1.0E16))) THEN\n"
    "    y := EXPT(-a, b) * SEL(LREAL_TO_LINT(b) MOD 2 = 0, -1.0, 1.0);\n"
    "ELSE\n    y := EXPT(a, b);\nEND_IF;",
    "st:fraction": "EXPT({0}, {1})",
}
PROTECTED_DIV = {
    "python": "{0} / {1} if {1} != 0 else 1.0",
    "c javascript": "{1} != 0.0 ? {0} / {1} : 1.0",
    "numpy": "np.where({1} == 0, 1.0, np.divide({0}, {1}))",
    "r": "replace({0} / {1}, {1} == 0, 1)",
    "fortran": "y = 1\nif (b /= 0) y = a / b",
    "excel": "IF({1} = 0, 1, {0} / {1})",
    "matlab": "y = a ./ b;\ny(b == 0 & true(size(y))) = 1;",
    "st": "y := 1.0;\nIF b <> 0.0 THEN y := a / b; END_IF;",
    "sympy": "sympy.Piecewise((1, sympy.Eq({1}, 0, evaluate=False)), ({0} / {1}, True),"
    " evaluate=False)",
}
PROTECTED_LOG = {
    "python": "math.log(abs({0})) if {0} != 0 else 0.0",
    "c": "{0} != 0.0 ? log(fabs({0})) : 0.0",
    "numpy": "np.log(np.abs({0}) + ({0} == 0))",
    "matlab r": "log(abs({0}) + ({0} == 0))",
    "javascript": "{0} != 0.0 ? Math.log(Math.abs({0})) : 0.0",
    "fortran": "y = 0\nif (a /= 0) y = log(abs(a))",
    "excel": "IF({0} = 0, 0, LN(ABS({0})))",
    "st": "y := 0.0;\nIF a <> 0.0 THEN y := LN(ABS(a)); END_IF;",
    "sympy": "sympy.Piecewise((0, sympy.Eq({0}, 0, evaluate=False)),"
    " (sympy.log(sympy.Abs({0}, evaluate=False)), True), evaluate=False)",
}
TANH = {
    "python": "math.tanh({0})",
    "st": "y := 1.0 - 2.0 / (EXP(2.0 * LIMIT(-20.0, a, 20.0)) + 1.0);\n"
    "IF ABS(a) < 0.5 THEN  (* Where the above would lose digits. *)\n"
    "    y := a / (1.0 + a*a / (3.0 + a*a / (5.0 + a*a / (7.0 + a*a / (\n"
    "        9.0 + a*a / (11.0 + a*a / (13.0 + a*a / 15.0)))))));\n"
    "ELSIF a <> a THEN\n    y := a;\nEND_IF;",
}
