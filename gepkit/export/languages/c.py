"""C99 that is also valid C++."""

from gepkit.export.language import Language, SourceFunction
from gepkit.export.layout import indent_lines, wrap_statement


class C(Language):
    key, title, aliases = "c", "C", ("c++", "cpp")
    # Includes the keywords of C++ and the macros of <math.h>, GCC and Arduino: firmware mixes them.
    reserved_words = """
        alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
        char32_t class co_await co_return co_yield compl concept const const_cast consteval
        constexpr constinit continue decltype default delete do double dynamic_cast else enum
        explicit export extern false float for friend goto if inline int long main mutable namespace
        new noexcept not not_eq nullptr operator or or_eq private protected public register
        reinterpret_cast requires restrict return short signed sizeof static static_assert
        static_cast struct switch template this thread_local throw true try typedef typeid typename
        typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
        FP_ILOGB0 FP_ILOGBNAN FP_INFINITE FP_NAN FP_NORMAL FP_SUBNORMAL FP_ZERO HUGE HUGE_VAL
        HUGE_VALF HUGE_VALL INFINITY MATH_ERREXCEPT MATH_ERRNO MAXFLOAT M_1_PI M_2_PI M_2_SQRTPI M_E
        M_LN10 M_LN2 M_LOG10E M_LOG2E M_PI M_PI_2 M_PI_4 M_SQRT1_2 M_SQRT2 NAN math_errhandling EOF
        HIGH INPUT LOW NULL OUTPUT PI errno i386 linux stderr stdin stdout unix
    """
    infinity, nan = "INFINITY", "NAN"  # M_PI is not standard.
    comment, imports = "/* {} */", "#include <math.h>"
    assignment_prefix, terminator, indent_width = "const double {} = ", ";", 4

    def write_header(self, function: SourceFunction) -> list[str]:
        parameters = ", ".join(f"double {name}" for name in function.arguments) or "void"
        header = f"{'static ' * function.is_helper}double {function.name}({parameters})"
        used = set(function.arguments) if function.body else function.referenced_names
        casts = [f"(void){name};" for name in function.arguments if name not in used]
        return [*wrap_statement(header), "{", *indent_lines(casts)]

    def write_literal(self, magnitude: float) -> str:
        return repr(magnitude)
