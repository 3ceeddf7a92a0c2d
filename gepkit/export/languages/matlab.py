"""Elementwise functions in the subset of MATLAB that Octave supports."""

from gepkit.export.language import Language, SourceFunction, UsageNotes
from gepkit.export.layout import indent_lines


class Matlab(Language):
    key, title, aliases = "matlab", "MATLAB", ("octave",)
    # Includes the functions that this class calls, because a variable would shadow them.
    reserved_words = """
        arguments break case catch classdef continue do double else elseif end end_try_catch
        end_unwind_protect endarguments endclassdef endenumeration endevents endfor endfunction
        endif endmethods endparfor endproperties endspmd endswitch endwhile for function global if
        Inf NaN nargin nargout otherwise parfor persistent pi return spmd switch try until
        unwind_protect unwind_protect_cleanup varargin varargout while numel reshape zeros y
    """
    pi, infinity, nan = "pi", "Inf", "NaN"
    comment, header = "% {}", "function y = {name}({arguments})"
    terminator, continuation = ";", " ..."
    conversion = "double({})"  # Integer types saturate and round.
    puts_helpers_first = False  # A file exposes only its first function.

    def write_function(self, function: SourceFunction) -> list[str]:
        body = self.write_comments(function) + self.write_body(function, "y")
        return [*self.write_header(function), *indent_lines(body), "end"]

    def write_notes(self, notes: UsageNotes, functions: list[SourceFunction]) -> list[str]:
        """Write the file's first function, which returns the results of all the others."""
        arguments = functions[0].arguments
        body = super().write_notes(notes, functions)
        body.append("% The result has a column for each formula, in that order.")
        shape = f"numel({' + '.join(arguments) or 0}), {len(functions)}"
        body += self.write_statement("y = ", f"zeros({shape})")
        for number, function in enumerate(functions, 1):
            column = f"reshape({function.signature}, [], 1)"
            body += self.write_statement(f"y(:, {number}) = ", column)
        return self.write_function(SourceFunction(notes.name, arguments, body=body))
