"""`msgbrowse conversations`."""

from dataclasses import asdict, fields

import click

from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    is_interactive,
    json_option,
    print_rows,
    print_sanitized,
    yes_option,
)
lazy from msgbrowse.domain.records import ConversationKind
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.browsing import conversations as browsing
lazy from msgbrowse.services.contacts import choices, kinds
lazy from msgbrowse.services.contacts.lookup import find_conversation
lazy from msgbrowse.services.importing import joining
lazy from msgbrowse.services.importing.joining import JoinCandidate, list_join_candidates

_KIND_DESCRIPTIONS = {
    "direct": "a conversation with one person",
    "group": "a group",
    "self": "notes to yourself",
    "automated": "an automated sender",
}


@click.group(
    invoke_without_command=True,
    epilog=format_examples(
        "conversations", "conversations --name ada --json", 'conversations mark "Quiz Night" group'
    ),
)
@click.option("--name", default="", metavar="TEXT", help="Only those with this in a name or number.")
@json_option
@click.pass_context
def conversations(ctx: click.Context, name: str, as_json: bool) -> None:
    """List the conversations, most recent first."""
    if ctx.invoked_subcommand:
        return
    app: AppContext = ctx.obj
    with app.uow_factory.begin_read() as uow:
        automated_ids = choices.get_automated_conversation_ids(uow)
        summaries = browsing.list_conversations(uow, name)
    print_rows(
        [asdict(summary) | {"automated": summary.id in automated_ids} for summary in summaries],
        [
            "id",
            "title",
            "source",
            "kind",
            "messages",
            "last_ts",
            *(["excluded"] if any(s.excluded for s in summaries) else []),
            *(["automated"] if automated_ids else []),
        ],
        as_json,
        "No conversation has that name." if name else "No conversations yet. Run `msgbrowse import PATH`.",
    )


@conversations.command(
    "mark", epilog=format_examples('conversations mark "Quiz Night" group', "conversations mark 12 direct")
)
@click.argument("conversation")
@click.argument("kind", type=click.Choice(list(_KIND_DESCRIPTIONS)))
@yes_option
@click.pass_obj
def mark_conversation(app: AppContext, conversation: str, kind: str, yes: bool) -> None:
    """Set the kind of a conversation, given by id or name.

    A direct conversation has a contact and is sent to the model. If several people wrote in it, you are warned
    first, and on a terminal asked. An automated one is not sent. Later imports keep your choice.
    """
    if kind == "automated":
        with app.uow_factory.begin_write() as uow:
            print_sanitized(
                f"{kinds.mark_automated(uow, conversation).name} is now {_KIND_DESCRIPTIONS[kind]}."
            )
        return
    with app.uow_factory.begin_read() as uow:
        marked = find_conversation(uow, conversation)
        conversation_id, warning = marked.id, kinds.get_marking_warning(uow, marked, ConversationKind(kind))
    if warning:
        print_sanitized(warning, err=True)
        if not yes and is_interactive():
            click.confirm("Are they all one person?", abort=True, err=True)
    with app.uow_factory.begin_write() as uow:
        marked = kinds.mark_conversation(uow, conversation_id, ConversationKind(kind))
        print_sanitized(f"{marked.name} is now {_KIND_DESCRIPTIONS[kind]}.")


@conversations.command("join", epilog=format_examples("conversations join 12 31"))
@click.argument("keep")
@click.argument("other")
@click.pass_obj
def join_conversations(app: AppContext, keep: str, other: str) -> None:
    """Join two conversations from one app, each given by id or name.

    KEEP takes OTHER's messages, facts and later imports, and their contacts become one. This cannot be undone.
    """
    joined = joining.join_conversations(app.uow_factory, keep, other)
    duplicate_note = f" Both had {joined.duplicate_count:,} of them." if joined.duplicate_count else ""
    print_sanitized(
        f"Joined. {joined.name} (conversation {joined.id}) "
        f"has {format_count(joined.message_count, 'message')}.{duplicate_note}"
    )


@conversations.command("suggest", epilog=format_examples("conversations suggest"))
@json_option
@click.pass_obj
def suggest_joins(app: AppContext, as_json: bool) -> None:
    """List pairs that may be one conversation. Answer with `conversations join` or `contacts decline`."""
    with app.uow_factory.begin_read() as uow:
        pairs = [asdict(pair) for pair in list_join_candidates(uow)]
    print_rows(
        pairs,
        [field.name for field in fields(JoinCandidate)],
        as_json,
        "No conversations look like one history.",
    )


@conversations.command(
    "include", epilog=format_examples("conversations include Family", "conversations include 12")
)
@click.argument("group")
@click.pass_obj
def include_group(app: AppContext, group: str) -> None:
    """Extract facts from one group, by adding it to facts.groups. Other groups of that name are not affected."""
    conversation_id, label = _resolve_group(app, group)
    choices.include_group(app.uow_factory, conversation_id, lift_remembered=True)
    print_sanitized(f"The group {label} is read for facts, member by member.")


@conversations.command("exclude", epilog=format_examples("conversations exclude 12"))
@click.argument("group")
@click.pass_obj
def exclude_group(app: AppContext, group: str) -> None:
    """Stop extracting facts from one group, or decline one that waits for your decision."""
    conversation_id, label = _resolve_group(app, group)
    choices.exclude_group(app.uow_factory, conversation_id)
    print_sanitized(f"The group {label} is not read for facts.")


def _resolve_group(app: AppContext, reference: str) -> tuple[int, str]:
    """Return the conversation's ID and a label that identifies it, because `reference` may be an ID or an old name."""
    with app.uow_factory.begin_read() as uow:
        conversation = find_conversation(uow, reference)
        return conversation.id, f"{conversation.name} (conversation {conversation.id})"


@conversations.command("waiting", epilog=format_examples("conversations waiting"))
@json_option
@click.pass_obj
def list_pending_decisions(app: AppContext, as_json: bool) -> None:
    """List the conversations and group members that are not read for facts until you decide."""
    with app.uow_factory.begin_read() as uow:
        rows = [
            {
                "id": decision.conversation_id,
                "title": decision.conversation_name,
                "source": decision.source,
                "member": decision.member_name,
                "reason": decision.omission.text,
            }
            for decision in choices.list_pending_decisions(uow)
        ]
    print_rows(
        rows, ("id", "title", "source", "member", "reason"), as_json, "Nothing waits for your decision."
    )
