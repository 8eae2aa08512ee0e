"""`contacts forget` and `contacts unforget`."""

import click

from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    is_interactive,
    print_sanitized,
    yes_option,
)
from msgbrowse.errors import UserError
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.contacts import forgetting
lazy from msgbrowse.services.contacts.erasure_plan import ErasurePlan, plan_erasure
lazy from msgbrowse.services.contacts.lookup import find_contact_ids_by_name
lazy from msgbrowse.services.secure_delete import list_database_copies


@click.command("forget", epilog=format_examples('contacts forget "Maya Okafor"', "contacts forget 3 --yes"))
@click.argument("contact")
@yes_option
@click.pass_obj
def forget_contact(app: AppContext, contact: str, yes: bool) -> None:
    """Delete a person from the archive, and omit them from later imports.

    It lists what will be deleted, and asks for confirmation. Your export files and backups are not touched.
    """
    with app.uow_factory.begin_read() as uow:
        contact_id, same_name_ids = None, sorted(find_contact_ids_by_name(uow, contact))
        # A repeated command must not match another contact that has this name, or has it as a part.
        if not forgetting.find_forgotten_records(uow, contact):
            plan = plan_erasure(uow, contact)
            contact_id, name = plan.contact.id, plan.contact.display_name
            _print_plan(plan, len(list_database_copies(app.uow_factory.database)))
    if contact_id is None:
        forgetting.resume_purge(app.uow_factory)
        if same_name_ids:
            ids = ", ".join(map(str, same_name_ids))
            raise UserError(f'One "{contact}" is forgotten already. To forget another, give their id: {ids}.')
        print_sanitized(f"{contact} is forgotten already.")
        return
    if not yes:
        if not is_interactive():
            raise UserError("Nothing was deleted. To go ahead without being asked, add --yes.")
        click.confirm("This cannot be undone. Forget them?", abort=True, err=True)
    forgetting.forget_contact(app.uow_factory, contact_id)
    _print_line(
        f"Forgot {name}. Imports leave them out until you run `msgbrowse contacts unforget` with that name."
    )


@click.command(
    "unforget", epilog=format_examples('contacts unforget "Maya Okafor"', "contacts unforget +12025550111")
)
@click.argument("name")
@click.pass_obj
def unforget_name(app: AppContext, name: str) -> None:
    """Allow a forgotten person to be imported again. Give a whole name, number or address that they had."""
    count = forgetting.unforget_name(app.uow_factory, name)
    who = name if count == 1 else f"the {count} people called {name}"
    print_sanitized(
        f"Imports no longer leave out {who}. Import your exports again to bring their messages back."
    )


def _print_plan(plan: ErasurePlan, copy_count: int) -> None:
    """Print what is deleted and what is kept. `copy_count` is the number of .bak files in the data directory."""
    _print_line(f"Forgetting {plan.contact.display_name} (contact {plan.contact.id}) deletes:")
    for conversation in plan.conversations:
        count = format_count(conversation.message_count, "message")
        _print_line(f'  the chat "{conversation.name}" ({conversation.source}), with all {count}')
    for membership in plan.memberships:
        count, group = format_count(membership.message_count, "message"), membership.conversation
        _print_line(f'  their {count} in "{group.name}" ({group.source})')
    _print_line(
        f"  {format_count(plan.fact_count, 'fact')} about them, your own and your corrections included"
    )
    _print_line("  their names, numbers, address-book card and reactions, and quotes of their words")
    if copy_count:
        _print_line(
            f"  {format_count(copy_count, '.bak file')} in the data directory, each a copy of the whole archive"
        )
    _print_line("These stay:")
    _print_line("  what others wrote about them, and your export files and backups")
    for membership in plan.ambiguous_memberships:
        count, label = format_count(membership.message_count, "message"), membership.member.label
        _print_line(f'  {count} by "{label}" in "{membership.conversation.name}", who may be a namesake')
    for other in plan.similar_contacts:
        _print_line(
            f"  {other.display_name} (contact {other.id}); if that is the same person, merge the two first"
        )


def _print_line(text: str) -> None:
    """Print `text` as one line, so that a name with a line break cannot add lines to the confirmation."""
    print_sanitized(" ".join(text.splitlines()))
