"""The `doctor` command."""

from dataclasses import asdict

import click

from msgbrowse.cli.common import AppContext, format_examples, json_option, print_rows
lazy from msgbrowse.services.doctor import run_checks


@click.command(epilog=format_examples("doctor", "doctor --check-llm"))
@click.option("--check-llm", is_flag=True, help="Also ask the model about one invented message.")
@json_option
@click.pass_obj
def doctor(app: AppContext, check_llm: bool, as_json: bool) -> None:
    """Check the settings, database and exclude list.

    Explains how to fix each problem, and exits with 1 if there is one.
    """
    checks = list(run_checks(lambda: app.settings, check_llm))
    print_rows([asdict(check) for check in checks], ("check", "state", "detail"), as_json, "")
    if any(check.state == "problem" for check in checks):
        raise click.exceptions.Exit(1)
