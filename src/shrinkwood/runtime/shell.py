"""The words of a command that a message asks the user to type."""

import re
import shlex
import sys


def shell_word(text: str) -> str:
    """`text` as one argument, in double quotes where needed: cmd.exe knows no single ones."""
    if re.fullmatch(r"[\w.+=:/-]+", text):
        return text
    if sys.platform != "win32" and re.search(r'["$`\\!]', text):  # active within double quotes
        return shlex.quote(text)
    # Windows doubles a quote, and the backslashes that come before one.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", text) + '"'
