"""IEC 61131-3 Structured Text: functions of LREAL that use only the standard library."""

from collections.abc import Sequence

from gepkit.export.language import Language, SourceFunction
from gepkit.export.layout import indent_lines

_TYPES = """
    BOOL BYTE CHAR DATE DATE_AND_TIME DINT DT DWORD INT LDATE LDT LINT LREAL LTIME LTOD LWORD REAL
    SINT STRING TIME TIME_OF_DAY TOD UDINT UINT ULINT USINT WCHAR WORD WSTRING
"""
_BLOCKS = """
    ACTION CASE CLASS CONFIGURATION FOR FUNCTION FUNCTION_BLOCK IF INTERFACE METHOD NAMESPACE
    PROGRAM PROPERTY REPEAT RESOURCE STEP STRUCT TRANSITION TYPE UNION VAR WHILE
"""
# The standard functions and function blocks, and the operators of Instruction List, are keywords.
_KEYWORDS = """
    ABS ABSTRACT ACOS ADD ADR AND ANDN ANY ANY_BIT ANY_DATE ANY_INT ANY_NUM ANY_REAL ARRAY ASIN AT
    ATAN ATAN2 BIT BY CAL CALC CALCN CD CLK CONCAT CONSTANT CONTINUE COS CTD CTU CTUD CU DELETE DIV
    DO ELSE ELSIF EN ENO EQ EXIT EXP EXPT EXTENDS F_EDGE F_TRIG FALSE FINAL FIND FROM GE GT
    IMPLEMENTS IN INITIAL_STEP INSERT INTERNAL INTERVAL JMP JMPC JMPCN LD LDN LE LEFT LEN LIMIT LN
    LOG LT MAX MID MIN MOD MOVE MUL MUX NE NON_RETAIN NOT NULL OF ON OR ORN OVERLAP OVERRIDE PARAMS
    PERSISTENT POINTER PRIORITY PRIVATE PROTECTED PT PUBLIC PV R R1 R_EDGE R_TRIG READ_ONLY
    READ_WRITE REF REF_TO REFERENCE REPLACE RET RETAIN RETC RETCN RETURN RIGHT ROL ROR RS S S1 SEL
    SHL SHR SIN SINGLE SIZEOF SQRT SR ST STN SUB SUPER TAN TASK THEN THIS TO TOF TON TP TRUE TRUNC
    UNTIL USING VAR_ACCESS VAR_CONFIG VAR_EXTERNAL VAR_GLOBAL VAR_IN_OUT VAR_INPUT VAR_INST
    VAR_OUTPUT VAR_STAT VAR_TEMP WITH XOR XORN
"""


class StructuredText(Language):
    key, title, aliases = "st", "Structured Text", ("structuredtext", "iec611313")
    reserved_words = " ".join(
        [_TYPES, _BLOCKS, _KEYWORDS]
        + [f"END_{block}" for block in _BLOCKS.split()]
        + [f"TO_{target}" for target in _TYPES.split()]
        + [f"{source}_TO_{target}" for source in _TYPES.split() for target in _TYPES.split()]
    )
    max_name_length, ignores_case, indent_width = 32, True, 4
    comment, footer, assignment_prefix, terminator = "(* {} *)", "END_FUNCTION", "{} := ", ";"

    def write_header(self, function: SourceFunction) -> list[str]:
        return [
            f"FUNCTION {function.name} : LREAL",
            *_write_declarations("VAR_INPUT", function.arguments),
            *_write_declarations("VAR", ["y"] if function.body else function.local_names),
        ]

    def write_body(self, function: SourceFunction, result_variable: str = "") -> list[str]:
        body = super().write_body(function, function.name)
        return [*body, f"{function.name} := y;"] if function.body else body

    def write_call(self, name: str, arguments: Sequence[str]) -> str:
        return super().write_call(name.upper(), arguments)

    def write_literal(self, magnitude: float) -> str:
        # The type is explicit, because a controller may read a bare literal as a 32-bit REAL.
        digits, _, exponent = repr(magnitude).partition("e")
        digits += "" if "." in digits else ".0"
        return f"LREAL#{digits}E{int(exponent)}" if exponent else f"LREAL#{digits}"


def _write_declarations(block: str, names: Sequence[str]) -> list[str]:
    return [block, *indent_lines(f"{name} : LREAL;" for name in names), "END_VAR"] if names else []
