"""The reference for commands, from the program's own help."""

import re
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperArgument

from datakit.cli.app import MAIN_COMMANDS, OTHER_COMMANDS, app, argument_usage
from manual import markdown


def commands_page() -> str:
    return markdown.page(_blocks())


def _blocks() -> Iterator[str]:
    program: Any = typer.main.get_command(app)
    topics = {"Main": MAIN_COMMANDS, **OTHER_COMMANDS}
    commands = {name: program.commands[name] for names in topics.values() for name in names}
    yield "# Commands"
    yield (
        "This is what `datakit COMMAND --help` prints. [The command line](../commands.md) "
        "explains exit codes, `--json` and `--params`."
    )
    yield markdown.table(
        ("Topic", "Command", "What it does"),
        (
            (topic, f"[`{name}`](#{name})", markdown.paragraphs(commands[name].help)[0])
            for topic, names in topics.items()
            for name in names
        ),
    )
    yield "These options go before the command:"
    yield _parameters(program)
    for name, command in commands.items():
        usage = " ".join(command.collect_usage_pieces(typer.Context(command)))
        yield f"## {name}"
        yield markdown.code(f"datakit {name} {usage}", "text")
        yield from markdown.paragraphs(command.help)
        yield _parameters(command)


def _parameters(command: Any) -> str:
    context = typer.Context(command)
    shown = sorted(command.params, key=lambda each: not isinstance(each, TyperArgument))
    records = ((each, each.get_help_record(context)) for each in shown)
    rows = (
        (
            f"`{argument_usage(each) if isinstance(each, TyperArgument) else record[0]}`",
            markdown.prose(_in_words(record[1])),
        )
        for each, record in records
        if record
    )
    return markdown.table(("Argument or option", "Meaning"), rows)


def _in_words(text: str) -> str:
    text = re.sub(r"\[default: (.+?)\](?=\s|$)", r"Default: `\1`.", text)
    return text.replace("[required]", "Required.")
