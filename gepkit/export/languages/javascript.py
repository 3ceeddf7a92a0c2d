"""JavaScript functions of numbers."""

from gepkit.export.language import Language


class JavaScript(Language):
    key, title, aliases = "javascript", "JavaScript", ("js",)
    reserved_words = """
        arguments await break case catch class const continue debugger default delete do else enum
        eval export extends false finally for function if implements import in Infinity instanceof
        interface let Math NaN new null package private protected public return static super switch
        this throw true try typeof undefined var void while with yield
    """
    pi, infinity, nan = "Math.PI", "Infinity", "NaN"
    comment, library_prefix = "// {}", "Math."
    assignment_prefix, terminator = "const {} = ", ";"
    puts_helpers_first = False
