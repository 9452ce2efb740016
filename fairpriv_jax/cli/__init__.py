"""The `fairpriv` command. JAX loads only once the arguments have parsed."""

import os
import sys
from typing import NoReturn

import typer

from fairpriv_jax.cli.commands import app
from fairpriv_jax.cli.machines import keep_compilations
from fairpriv_jax.cli.running import say
from fairpriv_jax.errors import InputError, LostProcessError


def main() -> NoReturn:
    """Runs the command. Any mistake of the user's is one line, with exit code 2."""
    keep_compilations()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="fairpriv", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
    except LostProcessError as error:
        say(f"Error: {error}", err=True)
        os._exit(1)  # an orderly exit would wait for that process
    except (InputError, OSError) as error:
        message = str(error)
    say(f"Error: {message}", err=True)
    sys.exit(2)
