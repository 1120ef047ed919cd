import click
import pytest

from heeler.cli.main import COMMANDS, heeler


@pytest.mark.parametrize("name", COMMANDS)
def test_the_list_of_commands_gives_each_one_the_first_line_of_its_own_help(name):
    command = heeler.get_command(click.Context(heeler), name)
    assert command.name == name
    assert command.help.splitlines()[0] == COMMANDS[name][1]
