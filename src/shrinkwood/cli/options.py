"""What the commands' options have in common."""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.language import LANGUAGES, choose, of_locale


class StrictCommand(TyperCommand):
    """Applies --lang, and refuses an option given twice, of which the parser keeps the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _rest, given = self.make_parser(ctx).parse_args(list(args))
        _choose_language(values.get("lang"))  # first, so that it words the other options' errors
        for parameter, count in Counter(given).items():
            if count > 1 and not parameter.multiple and not parameter.is_eager:
                raise repeated(parameter.opts[0])
        return super().parse_args(ctx, args)


def _choose_language(named: object) -> None:
    choose(of_locale())
    if isinstance(named, str):
        check_choice("--lang", named, LANGUAGES)
        choose(named)


def option(flags: str, metavar: str, about: str, panel: str | None = None) -> Any:
    return typer.Option(*flags.split(), metavar=metavar, help=about, rich_help_panel=panel)


def shared_option(
    name: str, kind: Any, flag: str, metavar: str, about: str, *, panel: str
) -> inspect.Parameter:
    """One of a set that several commands take, and receive as a single argument."""
    described = Annotated[kind | None, option(flag, metavar, about, panel)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=described
    )


def with_signature(
    wrapper: Any, command: Callable[..., None], gathered: str, options: list[inspect.Parameter]
) -> Callable[..., None]:
    """The parser sees `command`'s parameters, with `options` in the place of `gathered`."""
    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != gathered]
    wrapper.__signature__ = inspect.Signature(parameters + options)
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters + options}
    return wrapper


Language = Annotated[
    str | None,
    option("--lang", "en|fr", "The language of results and messages; by default, your locale's."),
]
"""Every command declares it, and `StrictCommand` applies it."""


def repeated(flag: str) -> ShrinkwoodError:
    return ShrinkwoodError(
        "{flag} is given more than once, but takes one value. Keep one.", flag=flag
    )
