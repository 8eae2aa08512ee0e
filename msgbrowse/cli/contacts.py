"""`contacts`: list, show, rename, merge, split and name people."""

from dataclasses import asdict
from pathlib import Path

import click

from msgbrowse.cli.brief import RECHECK_HINT
from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    json_option,
    print_json,
    print_rows,
    print_sanitized,
)
from msgbrowse.cli.export import all_option
from msgbrowse.cli.forgetting import forget_contact, unforget_name
from msgbrowse.domain.timestamps import truncate_to_day
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.contacts import batch_merging, choices, merging, naming, suggestions
lazy from msgbrowse.services.contacts.address_book import import_cards
lazy from msgbrowse.services.contacts.directory import build_profile, list_people
lazy from msgbrowse.services.contacts.lookup import find_contact
lazy from msgbrowse.services.export.rows import iter_contact_exports
lazy from msgbrowse.services.facts.contact_facts import get_contact_facts
lazy from msgbrowse.services.facts.labels import format_note
lazy from msgbrowse.services.facts.panel import needs_recheck
lazy from msgbrowse.sources.vcard import read_vcards


@click.group(epilog=format_examples("contacts list", 'contacts show "Maya Okafor"', "contacts merge 3 17"))
def contacts() -> None:
    """List, show, rename, merge, split, exclude and forget people.

    Name a contact by its id, or by any name, number or address that it has.
    """


@contacts.command(
    "list", epilog=format_examples("contacts list", "contacts list --sort silence", "contacts list --json")
)
@click.option(
    "--sort",
    type=click.Choice(["name", "recent", "silence"]),
    default="name",
    show_default=True,
    help="The order. With silence, whoever you have not heard from for longest is first; groups count.",
)
@json_option
@click.pass_obj
def list_contacts(app: AppContext, sort: str, as_json: bool) -> None:
    """List all contacts."""
    with app.uow_factory.begin_read() as uow:
        rows = [asdict(person) for person in list_people(uow, order=sort)]
    columns = ("id", "name", "sources", "messages", "last_ts", "group_messages")
    print_rows(rows, columns, as_json, "No contacts yet. Run `msgbrowse import PATH`.")


@contacts.command(
    "show", epilog=format_examples('contacts show "Maya Okafor"', "contacts show 3 --all --json")
)
@click.argument("contact")
@all_option
@json_option
@click.pass_obj
def show_contact(app: AppContext, contact: str, include_all: bool, as_json: bool) -> None:
    """Show a contact's conversations and facts."""
    with app.uow_factory.begin_read() as uow:
        contact_row = find_contact(uow, contact)
        facts = [
            row.to_dict() for d in iter_contact_exports(uow, [contact_row], include_all) for row in d.facts
        ]
        contact_profile, entries = build_profile(uow, contact_row), get_contact_facts(uow, contact_row)
    conversations = [
        {
            "id": item.conversation.id,
            "source": item.conversation.source,
            "name": item.conversation.name,
            "messages": item.conversation.message_count,
            "read_for_facts": item.read_count,
            "excluded": item.conversation.id in contact_profile.excluded_ids,
        }
        for item in contact_profile.conversations
    ]
    if as_json:
        person = {"id": contact_row.id, "name": contact_row.display_name, "handles": contact_profile.handles}
        print_json(person | {"conversations": conversations, "facts": facts})
        return
    print_sanitized(
        f"{contact_row.display_name} (contact {contact_row.id})  {', '.join(contact_profile.handles)}".rstrip()
        + "\n"
    )
    print_rows(conversations, ("id", "source", "name", "messages", "read_for_facts", "excluded"), False, "")
    origins = {fact["origin"] for fact in facts}
    yours = ", except those noted as yours" if "user" in origins else ""
    print_sanitized(f"\nFacts (AI-generated, possibly wrong{yours})" if "model" in origins else "")
    columns = ("id", "category", "fact", *(["status"] if include_all else []), "said", "link", "note")
    notes = {entry.id: format_note(entry) for entry in entries}
    dated = [fact | {"said": truncate_to_day(fact["source_ts"]), "note": notes[fact["id"]]} for fact in facts]
    print_rows(dated, columns, False, "No facts to show. `msgbrowse facts` looks for them.")
    if needs_recheck(contact_row, entries):
        print_sanitized(RECHECK_HINT, err=True)


@contacts.command("rename", epilog=format_examples('contacts rename +12025550111 "Maya Okafor"'))
@click.argument("contact")
@click.argument("name")
@click.pass_obj
def rename_contact(app: AppContext, contact: str, name: str) -> None:
    """Rename a contact. Later imports keep the new name."""
    with app.uow_factory.begin_write() as uow:
        contact_row = naming.rename_contact(uow, contact, name)
        print_sanitized(f"Contact {contact_row.id} is now {contact_row.display_name}.")


@contacts.command(
    "merge",
    epilog=format_examples(
        "contacts merge 3 17", "contacts merge MayaOkafor +12025550111", "contacts merge --suggested"
    ),
)
@click.argument("keep", required=False)
@click.argument("others", metavar="[OTHER]...", nargs=-1)
@click.option("--suggested", is_flag=True, help="Merge the pairs that `contacts suggest` lists as certain.")
@click.option(
    "--undo", is_flag=True, help="Undo the last merge of suggested pairs, made here or in the reader."
)
@click.pass_obj
def merge_contacts(
    app: AppContext, keep: str | None, others: tuple[str, ...], suggested: bool, undo: bool
) -> None:
    """Merge contacts into KEEP, combining their conversations and facts."""
    if (keep is not None) + suggested + undo != 1 or (keep is not None and not others):
        raise click.UsageError("Give either KEEP and at least one OTHER, or --suggested, or --undo.")
    if undo:
        with app.uow_factory.begin_write() as uow:
            print_sanitized(f"Separated {format_count(batch_merging.undo_batch(uow), 'pair')} again.")
        return
    if keep is None:
        _merge_certain_pairs(app)
        return
    with app.uow_factory.begin_write() as uow:
        kept = merging.merge_contacts(uow, keep, others)
        print_sanitized(
            f"Merged into {kept.display_name} (contact {kept.id}). `msgbrowse contacts split` undoes it."
        )


def _merge_certain_pairs(app: AppContext) -> None:
    """Run `contacts merge --suggested`, and print the merges and the number of pairs that remain."""
    with app.uow_factory.begin_write() as uow:
        batch = batch_merging.merge_certain_pairs(uow)
        remaining_count = suggestions.count_suggestions(uow)
    for kept_name, other_name in batch.merged_names:
        print_sanitized(f"Merged {other_name} into {kept_name}.")
    print_sanitized(
        f"Merged {format_count(len(batch.merged_names), 'pair')}. `msgbrowse contacts merge --undo` undoes it."
        if batch.merged_names
        else "No suggested pair is certain."
    )
    if remaining_count:
        print_sanitized(
            f"Left apart: {format_count(remaining_count, 'uncertain pair')}. See `msgbrowse contacts suggest`.",
            err=True,
        )


@contacts.command(
    "split", epilog=format_examples("contacts split 12", 'contacts split "John Smith" --group Choir')
)
@click.argument("conversation")
@click.option("--group", metavar="GROUP", help="Separate this group's member from the contact CONVERSATION.")
@click.pass_obj
def split_contact(app: AppContext, conversation: str, group: str | None) -> None:
    """Undo the merge that brought a conversation to its contact.

    Each side gets back its name, conversations, facts and corrections. For somebody who only writes in groups,
    give their name there. If a group's member is somebody else of the same name, add --group.
    """
    with app.uow_factory.begin_write() as uow:
        new = (
            merging.split_member(uow, conversation, group)
            if group
            else merging.split_contact(uow, conversation)
        )
        print_sanitized(
            f"That {'member' if group else 'conversation'} now belongs to {new.display_name} (contact {new.id})."
        )


@contacts.command("exclude", epilog=format_examples('contacts exclude "Noor Park"'))
@click.argument("contact")
@click.pass_obj
def exclude_contact(app: AppContext, contact: str) -> None:
    """Add one contact to the exclude list in the data directory's config.yaml."""
    contact_id, label = _resolve_contact(app, contact)
    choices.exclude_contact(app.uow_factory, contact_id)
    print_sanitized(f"{label} is excluded. `msgbrowse contacts include` undoes it.")


@contacts.command("include", epilog=format_examples('contacts include "Noor Park"', "contacts include 72975"))
@click.argument("contact")
@click.pass_obj
def include_contact(app: AppContext, contact: str) -> None:
    """Allow extraction for a contact who is excluded, automated or held back in a group.

    This also removes an entry that is remembered from --config or the variable. Namesakes stay excluded.
    """
    if choices.lift_unmatched_entry(app.uow_factory, contact):
        print_sanitized(f'The entry "{contact}" is no longer remembered.')
        return
    contact_id, label = _resolve_contact(app, contact)
    choices.include_contact(app.uow_factory, contact_id, lift_remembered=True)
    print_sanitized(f"{label} is no longer left out.")


def _resolve_contact(app: AppContext, reference: str) -> tuple[int, str]:
    """Return the contact's ID and a label that identifies it, because `reference` may be an ID or a partial name."""
    with app.uow_factory.begin_read() as uow:
        contact = find_contact(uow, reference)
        return contact.id, f"{contact.display_name} (contact {contact.id})"


@contacts.command("decline", epilog=format_examples("contacts decline 3 17"))
@click.argument("first")
@click.argument("second")
@click.pass_obj
def decline_merge(app: AppContext, first: str, second: str) -> None:
    """Mark two contacts as different people. Merging them is never suggested again."""
    with app.uow_factory.begin_write() as uow:
        a, b = merging.decline_merge(uow, first, second)
        print_sanitized(
            f"{a.display_name} (contact {a.id}) and {b.display_name} (contact {b.id}) stay apart."
        )


@contacts.command("suggest", epilog=format_examples("contacts suggest"))
@json_option
@click.pass_obj
def suggest_merges(app: AppContext, as_json: bool) -> None:
    """List contacts that are probably one person. Answer with `contacts merge` or `contacts decline`."""
    with app.uow_factory.begin_read() as uow:
        rows = [
            {
                "keep_id": suggestion.keep.id,
                "keep": suggestion.keep.display_name,
                "other_id": suggestion.other.id,
                "other": suggestion.other.display_name,
                "reason": suggestion.reason,
                "certain": suggestion.is_certain,
            }
            for suggestion in suggestions.suggest_merges(uow)
        ]
    print_rows(
        rows, ("keep_id", "keep", "other_id", "other", "reason", "certain"), as_json, "No likely merges."
    )


@contacts.command("import-vcard", epilog=format_examples("contacts import-vcard ~/Downloads/contacts.vcf"))
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path)
)
@click.pass_obj
def import_vcard(app: AppContext, files: tuple[Path, ...]) -> None:
    """Name contacts from an exported address book.

    Names, numbers, addresses and birthdays are kept, so later imports are named too.
    """
    address_books = [read_vcards(path) for path in files]
    cards = [card for address_book in address_books for card in address_book.cards]
    for remark in (remark for address_book in address_books for remark in address_book.warnings):
        print_sanitized(remark, err=True)
    with app.uow_factory.begin_write() as uow:
        result = import_cards(uow, cards)
    for before, after in result.renamed:
        print_sanitized(f"{before} is now {after}.")
    for contact, names in result.ambiguous:
        print_sanitized(
            f"{contact} is on several cards ({', '.join(names)}). Choose with `contacts rename`.", err=True
        )
    print_sanitized(
        f"Read {format_count(len(cards), 'card')} and named {format_count(len(result.renamed), 'contact')}."
    )
    print_sanitized("`msgbrowse contacts suggest` lists likely merges.", err=True)


contacts.add_command(forget_contact)
contacts.add_command(unforget_name)
