"""What the commands' options have in common."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from shrinkwood.errors import ShrinkwoodError


class StrictCommand(TyperCommand):
    """Refuses an option given twice, of which the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for parameter, count in Counter(given).items():
            if count > 1 and not parameter.multiple and not parameter.is_eager:
                raise repeated(parameter.opts[0])
        return super().parse_args(ctx, args)


def option(flags: str, metavar: str, about: str, panel: str | None = None) -> Any:
    return typer.Option(*flags.split(), metavar=metavar, help=about, rich_help_panel=panel)


def repeated(flag: str) -> ShrinkwoodError:
    return ShrinkwoodError(f"{flag} is given more than once, but takes one value. Keep one.")
