"""The `fact` commands, which add or correct one fact."""

import click

from msgbrowse.cli.common import AppContext, format_examples, print_sanitized
from msgbrowse.domain.records import CATEGORIES
from msgbrowse.domain.topics import TOPICS
lazy from msgbrowse.domain.facts import FactView
lazy from msgbrowse.services.contacts.lookup import find_contact
lazy from msgbrowse.services.facts.corrections import apply_correction, edit_fact
lazy from msgbrowse.services.facts.labels import format_birthday_hint, format_validity, get_topic
lazy from msgbrowse.services.facts.user_facts import add_user_fact
lazy from msgbrowse.services.unit_of_work import UnitOfWork

_ACTION_HELP = {
    "dismiss": "Hide a fact and its rewordings, also in later runs.",
    "restore": "Undo a dismissal or a retirement, or separate a duplicate.",
    "pin": "Put a fact first, and keep it current.",
    "unpin": "Remove a fact's pin.",
    "confirm": "Confirm a doubtful fact.",
    "unconfirm": "Undo a confirmation.",
    "retire": "Move a fact that is no longer true to the earlier ones.",
}
_fact_id_argument = click.argument("fact_id", metavar="ID", type=int)


@click.group(epilog=format_examples("fact dismiss 42", 'fact edit 42 --text "Has two cats"'))
def fact() -> None:
    """Add a fact of your own, or correct one. No later run undoes either.

    `msgbrowse contacts show NAME --all` lists the ids.
    """


def _register_action(action: str, summary: str) -> None:
    @fact.command(action, help=summary, epilog=format_examples(f"fact {action} 42"))
    @_fact_id_argument
    @click.pass_obj
    def run_action(app: AppContext, fact_id: int) -> None:
        with app.uow_factory.begin_write() as uow:
            _print_fact(uow, apply_correction(uow, fact_id, action))


for _action, _summary in _ACTION_HELP.items():
    _register_action(_action, _summary)


@fact.command(epilog=format_examples('fact edit 42 --text "Has two cats"', "fact edit 42 --topic allergy"))
@_fact_id_argument
@click.option("--text", help="The new wording.")
@click.option("--category", type=click.Choice(CATEGORIES), help="The new category.")
@click.option("--topic", type=click.Choice(list(TOPICS)), help="The new topic, which also sets the category.")
@click.pass_obj
def edit(app: AppContext, fact_id: int, text: str | None, category: str | None, topic: str | None) -> None:
    """Change a fact's wording, topic or category."""
    if text is None and category is None and topic is None:
        raise click.UsageError("Give at least one of --text, --topic and --category.")
    with app.uow_factory.begin_write() as uow:
        _print_fact(uow, edit_fact(uow, fact_id, text, category, topic))


@fact.command(
    epilog=format_examples('fact add Maya "Allergic to walnuts" --topic allergy', 'fact add 3 "Keeps bees"')
)
@click.argument("contact")
@click.argument("text")
@click.option("--category", type=click.Choice(CATEGORIES), help="By default the topic's, or else other.")
@click.option(
    "--topic", type=click.Choice(list(TOPICS)), help="What it is about, which places it in the brief."
)
@click.pass_obj
def add(app: AppContext, contact: str, text: str, category: str | None, topic: str | None) -> None:
    """Add a fact that you know yourself. It is marked as yours, and never sent to the model."""
    with app.uow_factory.begin_write() as uow:
        _print_fact(uow, add_user_fact(uow, contact, text, category, topic))


def _print_fact(uow: UnitOfWork, corrected: FactView) -> None:
    pinned = ", pinned" if corrected.overrides.pinned else ""
    details = filter(None, (corrected.category, get_topic(corrected), format_validity(corrected)))
    print_sanitized(
        f"Fact {corrected.id} is {corrected.status}{pinned}: {corrected.text} ({', '.join(details)})"
    )
    if hint := format_birthday_hint(corrected, find_contact(uow, corrected.contact_id).display_name):
        print_sanitized(hint, err=True)
