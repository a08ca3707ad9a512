"""Work in which a bad case fails alone."""

from asmfw.errors import AsmfwError


def reason_for(error: Exception) -> str:
    """One line for a table of results."""
    if isinstance(error, MemoryError):
        return "there was not enough memory for it. Use fewer workers."
    text = str(error) if isinstance(error, AsmfwError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())
