"""What Windows and Intel Macs need, as far as it can be checked from any machine."""

import re
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
from babel.messages.pofile import read_po
from packaging.requirements import Requirement

from shrinkwood.runtime import shell
from shrinkwood.runtime.shell import shell_word
from tests.support import ROOT

SOURCE = ROOT / "src" / "shrinkwood"


@pytest.mark.parametrize(
    ("system", "machine", "is_capped"),
    [("darwin", "x86_64", True), ("darwin", "arm64", False), ("linux", "x86_64", False)],
)
def test_only_intel_macs_are_kept_to_the_last_numba_with_a_wheel_for_them(
    system, machine, is_capped
):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    platform = {"sys_platform": system, "platform_machine": machine}
    bounds = [
        need.specifier
        for need in map(Requirement, project["dependencies"])
        if need.name == "numba" and (not need.marker or need.marker.evaluate(platform))
    ]
    assert all("0.62.1" in bound for bound in bounds)
    assert all("0.63.0" in bound for bound in bounds) != is_capped


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("âge=number", "âge=number"),
        (";", '";"'),
        ("", '""'),
        ("l'an prochain", '"l\'an prochain"'),
        ("R&D <5", '"R&D <5"'),
        ("US$", '"US$"'),
        ('5" & up', '"5"" & up"'),
        ("a b\\", '"a b\\\\"'),
    ],
)
def test_a_word_is_quoted_as_cmd_exe_reads_it(text, expected, monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    assert shell_word(text) == expected


def test_this_machines_shell_gives_each_word_back():
    words = [
        "",
        ";",
        "|",
        "#N/A",
        "l'an",
        "a b",
        "R&D",
        "$HOME",
        "`id`",
        '5" & up',
        "a\\",
        "~",
        "*",
    ]
    program = "import sys; print(ascii(sys.argv[1:]))"
    command = " ".join(map(shell_word, [sys.executable, "-c", program, *words]))
    assert subprocess.check_output(command, shell=True, text=True).strip() == ascii(words)


def test_no_message_quotes_a_command_as_only_unix_would():
    single_quoted = re.compile(r"(pip install|--[a-z][\w-]*) '")
    faulty = [
        message.id
        for path in SOURCE.glob("locale/fr/*.po")
        for message in read_po(path.read_text("utf-8").splitlines())
        if single_quoted.search(f"{message.id} {message.string}")
    ]
    assert faulty == []
    users = [path.name for path in SOURCE.rglob("*.py") if b"shlex" in path.read_bytes()]
    assert users == ["shell.py"]
