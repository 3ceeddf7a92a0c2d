"""R functions of vectors."""

from gepkit.export.language import Language


class R(Language):
    key, title = "r", "R"
    reserved_words = """
        break else FALSE for function if in Inf NA NA_character_ NA_complex_ NA_integer_ NA_real_
        NaN next NULL pi repeat return TRUE while
    """
    pi, infinity, nan = "pi", "Inf", "NaN"
    header, assignment_prefix, return_prefix = "{name} <- function({arguments}) {{", "{} <- ", ""
    conversion = "as.double({})"  # `read.csv` returns integers, whose products overflow to NA.
