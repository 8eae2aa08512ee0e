"""Decides what a run does: whose messages are unread, and where each cursor will be."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from msgbrowse.config import LLMSettings
from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME, MULTILINGUAL_MODEL_NAME
from msgbrowse.domain.language import is_other_than_english
from msgbrowse.errors import UserError
from msgbrowse.repositories.extraction import Cursor, SpeakerKey, StoredCursor, UnreadMessage
from msgbrowse.scoring.confidence import SHORTLIST_THRESHOLD
from msgbrowse.scoring.models import ENCODER
from msgbrowse.services.contacts.lookup import find_conversation, require_matched_entries
from msgbrowse.services.contacts.repeated_text import find_withheld_message_ids
from msgbrowse.services.extraction.speakers import OmittedSpeaker, Speaker, select_speakers
from msgbrowse.services.unit_of_work import UnitOfWork

_SAMPLED_CONVERSATIONS = 20  # the largest ones
_SAMPLED_MESSAGES = 200  # of each, the latest


class Tier(IntEnum):
    """A message's priority class."""

    UNLIKELY = 0
    UNSCORED = 1
    SHORTLIST = 2


def get_tier(message: UnreadMessage) -> Tier:
    if message.score is None:
        return Tier.UNSCORED
    return Tier.SHORTLIST if message.score >= SHORTLIST_THRESHOLD else Tier.UNLIKELY


@dataclass(frozen=True, slots=True, kw_only=True)
class ExtractionOptions:
    """The options of `msgbrowse facts`."""

    conversation: str | None = None
    batch_size: int | None = None
    concurrency: int | None = None
    reset: bool = False
    retry_skipped: bool = False
    recheck: bool = False
    shortlist_only: bool = False
    local: bool = False


@dataclass(slots=True, kw_only=True, eq=False)
class Backlog:
    """The unread messages of one speaker.

    The first results that are stored move the cursor to `new_cursor`, and queue `new_ids` in the same transaction.
    From then on the queue records what is unread, so messages can be read in any order.
    """

    speaker: Speaker
    has_cursor: bool
    messages: list[UnreadMessage] = field(default_factory=list)
    new_ids: list[int] = field(default_factory=list)  # after the stored cursor, the withheld ones included
    new_cursor: Cursor | None = None  # None if the conversation has not changed


@dataclass(kw_only=True)
class Plan:
    llm: LLMSettings
    options: ExtractionOptions
    conversation_ids: list[int]  # all that the options select, those that are left out too
    speakers: list[Speaker]
    omitted: list[OmittedSpeaker]
    last_message_id: int  # of all messages; what is imported during the run waits for the next
    withheld_ids: set[int]  # messages that repeat an excluded person's words, in the conversations with work
    due_check_count: int  # left by a stopped run; with --recheck, all
    has_due_comparisons: bool
    backlogs: list[Backlog] = field(default_factory=list)
    up_to_date: list[Speaker] = field(default_factory=list)
    outdated_check_keys: list[SpeakerKey] = field(default_factory=list)  # unchanged, but checked long ago
    has_undescribed_facts: bool = False  # the user's own or edited ones, which this run can give a topic
    skipped_count: int = 0  # messages that failed in earlier runs, and are not tried in this one

    @property
    def contact_ids(self) -> set[int]:
        return {speaker.contact_id for speaker in self.speakers if speaker.contact_id}

    def may_send(self, message: UnreadMessage) -> bool:
        """Return whether the run reads `message`, or may do so once it has a score."""
        return not self.options.shortlist_only or get_tier(message) > Tier.UNLIKELY

    @property
    def has_work(self) -> bool:
        """Whether a run has to start. After a finished shortlist, only a run for all messages has to."""
        has_unread = any(b.new_cursor or any(map(self.may_send, b.messages)) for b in self.backlogs)
        return bool(
            has_unread or self.due_check_count or self.has_due_comparisons or self.has_undescribed_facts
        )


def build_plan(uow: UnitOfWork, options: ExtractionOptions) -> Plan:
    """Return the plan for a run with `options`. Nothing is written."""
    require_matched_entries(uow, include_groups=True)
    conversations = uow.facts.extraction.list_conversations()
    llm = uow.settings.llm
    if options.local:  # with neither the user's address, nor their key or request parameters
        all_speakers, _ = select_speakers(conversations, uow.exclusions)
        llm = LLMSettings(chat_model=_select_local_model(uow, all_speakers), base_url="http://127.0.0.1")
    if options.conversation is not None:
        selected = find_conversation(uow, options.conversation)
        conversations = [conversation for conversation in conversations if conversation.id == selected.id]
    speakers, omitted = select_speakers(conversations, uow.exclusions)
    if options.conversation is not None and omitted and not speakers and not options.reset:
        raise UserError(f'"{omitted[0].title}" is never sent to the model: {omitted[0].reason}.')
    authors = {speaker.author_key for speaker in speakers}
    plan = Plan(
        llm=llm,
        options=options,
        conversation_ids=[conversation.id for conversation in conversations],
        speakers=speakers,
        omitted=omitted,
        last_message_id=uow.messages.get_last_id(),
        withheld_ids=set(),
        due_check_count=uow.facts.verdicts.count_due_checks(authors, include_checked=options.recheck),
        has_due_comparisons=bool(uow.facts.verdicts.list_contacts_to_compare(authors)),
    )
    if options.local or ENCODER.is_installed():
        plan.has_undescribed_facts = bool(uow.facts.list_undescribed(plan.contact_ids))
    if plan.due_check_count:
        plan.withheld_ids = find_withheld_message_ids(uow, {speaker.conversation.id for speaker in speakers})
    if not options.recheck:
        _add_backlogs(uow, plan)
    return plan


def _add_backlogs(uow: UnitOfWork, plan: Plan) -> None:
    stored_cursors = {} if plan.options.reset else uow.facts.extraction.get_cursors()
    cursors = {
        speaker.key: cursor
        for speaker in plan.speakers
        if (cursor := _find_resume_point(uow, plan.llm, speaker, stored_cursors.get(speaker.key)))
    }
    backlogs = {s.key: Backlog(speaker=s, has_cursor=s.key in cursors) for s in plan.speakers}
    for conversation_id, sender, failure, message in uow.facts.extraction.list_queued(ENCODER.version):
        key = get_speaker_key(backlogs, conversation_id, sender)
        if key in cursors and message.id <= cursors[key].message_id:
            if failure is None or plan.options.retry_skipped:
                backlogs[key].messages.append(message)
            else:
                plan.skipped_count += 1

    unchanged = _find_unchanged(uow, plan.speakers, cursors)
    plan.outdated_check_keys = [
        key for key in unchanged if cursors[key].checked_through < plan.last_message_id
    ]
    _add_new_messages(uow, plan, {key: backlogs[key] for key in backlogs.keys() - unchanged}, cursors)

    if not plan.due_check_count:  # otherwise all conversations have been scanned
        unread_ids = {backlog.speaker.conversation.id for backlog in backlogs.values() if backlog.messages}
        plan.withheld_ids = find_withheld_message_ids(uow, unread_ids)
    for backlog in backlogs.values():
        backlog.messages = [message for message in backlog.messages if message.id not in plan.withheld_ids]
        if backlog.messages or backlog.new_cursor:
            plan.backlogs.append(backlog)
        elif backlog.has_cursor:
            plan.up_to_date.append(backlog.speaker)
        else:
            plan.omitted.append(
                OmittedSpeaker(conversation=backlog.speaker.conversation, reason="no messages with text")
            )


def _add_new_messages(
    uow: UnitOfWork, plan: Plan, backlogs: Mapping[SpeakerKey, Backlog], cursors: Mapping[SpeakerKey, Cursor]
) -> None:
    """Add the messages after each speaker's cursor to `backlogs`, and set where each cursor will move."""
    if not backlogs:
        return
    after_ids = {key: cursors[key].message_id if key in cursors else 0 for key in backlogs}
    lowest_ids: dict[int, int] = {}  # the members of a group share one pass over its messages
    for (conversation_id, _), after_id in after_ids.items():
        lowest_ids[conversation_id] = min(after_id, lowest_ids.get(conversation_id, after_id))
    for conversation_id, sender, message in uow.facts.extraction.iter_unread(lowest_ids, ENCODER.version):
        key = get_speaker_key(backlogs, conversation_id, sender)
        if key in backlogs and message.id > after_ids[key]:
            backlogs[key].messages.append(message)
            backlogs[key].new_ids.append(message.id)
    # A member's cursor is their own last message, and any other is the last of either side.
    direct_last_ids = uow.facts.extraction.get_last_real_ids(id_ for id_, member in backlogs if not member)
    last_ids = {key: max(backlog.new_ids, default=after_ids[key]) for key, backlog in backlogs.items()}
    last_ids |= {(conversation_id, ""): message_id for conversation_id, message_id in direct_last_ids.items()}
    hashes = uow.facts.extraction.get_hashes(last_ids.values())
    for key, message_id in last_ids.items():
        if message_id in hashes:
            backlogs[key].new_cursor = Cursor(
                message_id=message_id,
                message_hash=hashes[message_id],
                messages_read=backlogs[key].speaker.conversation.message_count,
                checked_through=plan.last_message_id,
            )


def get_speaker_key(keys: Container[SpeakerKey], conversation_id: int, sender: str | None) -> SpeakerKey:
    """Return the key of a message's writer: that of the whole conversation if it is in `keys`, else a member's."""
    return (conversation_id, "") if (conversation_id, "") in keys else (conversation_id, sender or "")


def _find_resume_point(
    uow: UnitOfWork, llm: LLMSettings, speaker: Speaker, stored: StoredCursor | None
) -> Cursor | None:
    """Return the cursor to resume from, or None after a model change or when its message is gone."""
    if stored is None or (llm.chat_model and stored.model != llm.chat_model):
        return None
    if stored.is_intact:
        return stored.cursor
    message_hash = stored.cursor.message_hash
    if message_id := uow.facts.extraction.find_message_id(speaker.conversation.id, message_hash):
        return Cursor(
            message_id=message_id, message_hash=message_hash, messages_read=0, checked_through=message_id
        )
    return None


def _find_unchanged(
    uow: UnitOfWork, speakers: Collection[Speaker], cursors: Mapping[SpeakerKey, Cursor]
) -> set[SpeakerKey]:
    """Return the speakers with nothing after their cursor, without scanning what was checked before.

    Equal message counts alone are not sufficient: a prune and an import can cancel out.
    """
    checked_through = {
        speaker.key: cursor.checked_through
        for speaker in speakers
        if (cursor := cursors.get(speaker.key)) and cursor.messages_read == speaker.conversation.message_count
    }
    newest_ids = uow.facts.extraction.get_newest_ids(min(checked_through.values())) if checked_through else {}
    return {
        (conversation_id, member)
        for (conversation_id, member), message_id in checked_through.items()
        if newest_ids.get(conversation_id, 0) <= message_id
    }


def _select_local_model(uow: UnitOfWork, speakers: Sequence[Speaker]) -> str:
    """Return llm.local_model if it is set, or else the default for the language that `speakers` mostly write in.

    The built-in extractor finds few facts outside English, so other archives get a slower general model. Once the
    extractor has read an archive it stays, because a change of model reads everything again.
    """
    if uow.settings.llm.local_model:
        return uow.settings.llm.local_model
    if any(cursor.model == BUILTIN_MODEL_NAME for cursor in uow.facts.extraction.get_cursors().values()):
        return BUILTIN_MODEL_NAME
    direct = [speaker for speaker in speakers if not speaker.member]
    by_size = sorted(direct or speakers, key=lambda speaker: speaker.conversation.message_count, reverse=True)
    other_language_lead = 0
    for speaker in by_size[:_SAMPLED_CONVERSATIONS]:
        bodies = uow.facts.extraction.list_latest_bodies(speaker.key, _SAMPLED_MESSAGES)
        sign = 1 if is_other_than_english(" ".join(bodies)) else -1
        other_language_lead += sign * speaker.conversation.message_count
    return MULTILINGUAL_MODEL_NAME if other_language_lead > 0 else BUILTIN_MODEL_NAME
