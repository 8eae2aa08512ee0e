"""A repeated import never loses or duplicates a message."""

from datetime import datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from msgbrowse.domain.records import ConversationKind, ParsedMessage
from msgbrowse.domain.timestamps import truncate_to_minute
from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, list_stored_messages

START = datetime(2024, 3, 30, 22)


def make_message(minutes, body, is_owner=False, sender="Ada", **extras):
    ts = (START + timedelta(minutes=minutes)).isoformat()
    return ParsedMessage(ts, "Me" if is_owner else sender, is_owner, False, body, extras or None)


def shift_timestamps(records, minutes):
    return [
        r._replace(ts=(datetime.fromisoformat(r.ts) + timedelta(minutes=minutes)).isoformat())
        for r in records
    ]


def import_exports(*exports, **chat):
    """Import each message list as an export of one conversation, and return the stored messages."""
    chat.setdefault("native_id", "ada")
    for records in exports:
        conversation = ConversationFactory(name="Ada", messages=records, **chat)
    return list_stored_messages(conversation)


def import_and_list_bodies(*exports, **chat):
    return [message.body for message in import_exports(*exports, **chat)]


HISTORY = [
    make_message(0, "I start at the observatory in May"),
    make_message(3, "ok", is_owner=True),
    make_message(63, "ok", is_owner=True),
    make_message(200, "The night shifts pay better"),
    make_message(201, "ok"),
]
pytestmark = pytest.mark.usefixtures("uow_factory")


def test_a_shorter_export_deletes_nothing_and_ids_stay():
    first = [(m.id, m.hash) for m in import_exports(HISTORY)]
    assert [(m.id, m.hash) for m in import_exports(HISTORY[2:4], HISTORY)] == first


def test_identical_messages_in_one_second_stay_apart():
    twice = [make_message(0, "ok"), make_message(0, "ok")]
    messages = import_exports(twice, twice, [*twice, make_message(0, "ok")], twice)
    assert len({message.hash for message in messages}) == len(messages) == 3


def test_older_history_is_read_first_but_arrives_last():
    messages = import_exports(HISTORY[3:], HISTORY[:4])
    assert [m.body for m in messages] == [r.body for r in HISTORY]
    assert [m.id for m in messages] == [3, 4, 5, 1, 2]
    assert [m.position for m in messages] == [0, 1, 2, 3, 4]


def test_file_order_holds_when_the_clock_steps_back():
    night = [
        make_message(50, "before"),
        make_message(10, "after the clocks changed"),
        make_message(20, "later"),
    ]
    assert import_and_list_bodies(night[:1], night) == ["before", "after the clocks changed", "later"]


@pytest.mark.parametrize("minutes", [60, -60, 345, -600, 1380])
def test_an_export_from_another_zone_adds_only_what_is_new(minutes):
    moved = shift_timestamps([*HISTORY, make_message(300, "New shoes for the night shift")], minutes)
    assert import_and_list_bodies(HISTORY, moved, moved, HISTORY) == [record.body for record in moved]


def test_zones_with_different_summer_times():
    summer = shift_timestamps(HISTORY, 200 * 24 * 60)
    assert (
        len(
            import_exports(HISTORY + summer, shift_timestamps(HISTORY, -420) + shift_timestamps(summer, -480))
        )
        == 10
    )
    assert len(import_exports(HISTORY + shift_timestamps(summer, 60))) == 10


def test_a_chat_of_one_message_survives_a_change_of_zone():
    assert import_and_list_bodies(
        [make_message(0, "Landed safely")], [make_message(120, "Landed safely")]
    ) == ["Landed safely"]


def test_the_same_short_word_an_hour_later_is_new():
    assert import_and_list_bodies(
        [make_message(0, "Are you coming tonight?"), make_message(1, "ok")],
        [make_message(61, "ok"), make_message(70, "Left")],
    ) == [
        "Are you coming tonight?",
        "ok",
        "ok",
        "Left",
    ]


def test_one_greeting_at_nearly_the_same_time_next_day_is_new():
    monday, tuesday = (make_message(minutes, "Good morning sweetheart") for minutes in (0, 1425))
    assert (
        len(
            import_exports(
                [monday._replace(ts=truncate_to_minute(monday.ts))],
                [tuesday._replace(ts=truncate_to_minute(tuesday.ts))],
            )
        )
        == 2
    )


def test_a_short_word_in_the_weeks_when_summer_times_differ():
    lone = [make_message(20_000, "ok")]
    assert (
        len(import_exports(HISTORY + lone, shift_timestamps(HISTORY, -300) + shift_timestamps(lone, -240)))
        == 6
    )


def test_an_older_export_does_not_undo_a_later_edit():
    newer = [make_message(0, "Born in July", edited=True), make_message(5, "Sorry")]
    assert import_and_list_bodies(newer, [make_message(0, "Born in June", edited=True)]) == [
        "Born in July",
        "Sorry",
    ]


def test_a_daily_greeting_is_not_a_time_zone_shift():
    def make_day(number, chatter):
        start = number * 23 * 60
        repeats = [
            make_message(start + 9, "Good night, sleep well"),
            make_message(start + 10, "You too, good night", is_owner=True),
        ]
        return [make_message(start + n, f"{chatter} {n}") for n in range(5)] + repeats

    assert len(import_exports(make_day(0, "Monday"), make_day(1, "Tuesday"))) == 14


def test_an_export_without_seconds_matches_one_with_them():
    exact = [record._replace(ts=f"{truncate_to_minute(record.ts)}:41") for record in HISTORY]
    assert (
        len(import_exports([record._replace(ts=truncate_to_minute(record.ts)) for record in HISTORY], exact))
        == 5
    )


def test_dropped_blank_lines_make_no_new_message():
    assert import_and_list_bodies([make_message(0, "one\n\ntwo")], [make_message(0, "one\ntwo")]) == [
        "one\n\ntwo"
    ]


def test_two_members_saying_the_same_at_once_stay_two():
    ada, ben = make_message(5, "Congratulations"), make_message(5, "Congratulations", sender="Ben")
    messages = import_exports(
        [make_message(0, "News", sender="Ben"), ada],
        [ben, make_message(9, "Thanks")],
        group=True,
        native_id="g",
    )
    assert [m.sender for m in messages] == ["Ben", "Ada", "Ben", "Ada"]


def test_a_reaction_updates_the_message_and_an_older_export_keeps_it():
    liked = make_message(0, HISTORY[0].body, reactions=[["Me", "👍"]], attachments=["a.png"])
    [message] = import_exports([HISTORY[0]], [liked], [make_message(0, HISTORY[0].body, attachments=[None])])
    assert (message.id, message.extras) == (1, liked.extras)


@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_keeps_both_wordings_in_one_message(order, sql):
    versions = [
        [make_message(0, "My birthday is in June")],
        [make_message(0, "My birthday is in July", edited=True)],
    ][::order]
    [message] = import_exports(*versions, *versions)
    assert message.body == "My birthday is in July"
    assert message.extras["earlier"] == ["My birthday is in June"]
    assert [len(sql("SELECT rowid FROM message_search(?)", word)) for word in ("june", "july")] == [0, 1]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("partial", "complete"),
    [
        (make_message(0, "", attachments=[None]), make_message(0, "My kiln", attachments=["kiln.jpg"])),
        (
            make_message(0, "https://example.org", preview="My shop"),
            make_message(0, "https://example.org\nMy shop"),
        ),
    ],
)
def test_an_export_that_left_out_a_part_makes_no_second_message(partial, complete, order):
    assert import_and_list_bodies(*[[partial], [complete]][::order]) == [complete.body]


def test_an_edit_rejects_its_citations_and_is_requeued(sql):
    [message] = import_exports([make_message(0, "My birthday is in June")])
    FactFactory(message=message)
    sql("INSERT INTO fact_state (conversation_id, last_message_hash, model, last_message_id, messages_read) "
        "VALUES (1, ?, 'm', 1, 1)", message.hash)  # fmt: skip
    import_exports([make_message(0, "My birthday is in July", edited=True)])
    assert sql("SELECT doubt FROM fact_sightings") == [("edited",)]
    assert sql("SELECT message_id, failure FROM fact_skips") == [(1, None)]


def test_correcting_the_owner_creates_no_duplicate():
    [message] = import_exports(
        [make_message(0, "I keep bees", sender="Robin")],
        [make_message(0, "I keep bees", is_owner=True)._replace(sender="Robin")],
    )
    assert message.is_owner


def test_months_and_counts_follow_the_messages(sql):
    import_exports(
        [ParsedMessageFactory(ts="2024-02-01T10:00:00")],
        [ParsedMessageFactory(ts=f"2024-01-0{d}T10:00:00") for d in (1, 2)],
    )
    assert sql("SELECT month, message_count, first_position FROM conversation_months") == [
        ("2024-01", 2, 0),
        ("2024-02", 1, 2),
    ]
    assert sql("SELECT message_count, last_ts FROM conversations") == [(3, "2024-02-01T10:00:00")]


_steps = st.tuples(
    st.sampled_from([1, 7, 60, 1440]), st.sampled_from(["ok", "yes", "See you there"]), st.booleans()
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(_steps, min_size=4, max_size=25), data=st.data())
def test_overlapping_exports_in_any_order_give_the_same_archive(steps, data, sql):
    history, minutes = [], 0
    for number, (gap, body, is_owner) in enumerate(steps):
        minutes += gap
        history += [make_message(minutes, body, is_owner), make_message(minutes, f"note {number}")][
            : 1 + (number % 2)
        ]
    cuts = sorted(data.draw(st.lists(st.integers(1, len(history) - 2), min_size=1, max_size=3)))
    exports = [history[max(0, a - 2) : b + 2] for a, b in zip([0, *cuts], [*cuts, len(history)], strict=True)]
    source = str(sql("SELECT count(*) FROM conversations"))  # examples share the database
    messages = import_exports(*data.draw(st.permutations(exports)), source=source, native_id=source)
    assert [(m.ts, m.body, m.is_owner) for m in messages] == [(r.ts, r.body, r.is_owner) for r in history]


def make_daily_repeats(days):
    return [
        record
        for half_day in days
        for record in (
            make_message(720 * half_day, "Taken your pills?"),
            make_message(720 * half_day + 1, "Yes", is_owner=True),
        )
    ]


@pytest.mark.parametrize("start", [14, 13, 10])
def test_daily_repeats_are_not_a_time_zone_shift(start):
    assert len(import_exports(make_daily_repeats(range(14)), make_daily_repeats(range(start, 28)))) == 56


def test_daily_repeats_match_across_a_time_zone_shift():
    assert (
        len(
            import_exports(make_daily_repeats(range(14)), shift_timestamps(make_daily_repeats(range(16)), 60))
        )
        == 32
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("cut", ["The night sh", "The night shifts pay better\n[2024-03-3", ""])
def test_a_truncated_message_is_stored_once(cut, order):
    exports = [[*HISTORY[:3], HISTORY[3]._replace(body=cut)], HISTORY][::order]
    assert import_and_list_bodies(*exports, native_id=None) == [record.body for record in HISTORY]


@pytest.mark.parametrize("length", [1, 2, 5])
def test_an_unmarked_edit_is_one_message(length):
    edited = [HISTORY[0]._replace(body="I start at the observatory in June"), *HISTORY[1:length]]
    messages = import_exports(HISTORY[:length], edited, HISTORY[:length], native_id=None)
    assert [m.body for m in messages] == [r.body for r in edited]
    assert (messages[0].id, messages[0].extras["earlier"]) == (1, [HISTORY[0].body])


def test_times_stored_half_a_day_early_are_corrected(sql):
    correct = [
        make_message(660, "Off to the observatory"),
        make_message(1260, "ok"),
        make_message(1270, "The night shift was calm"),
    ]
    before = import_exports([correct[0], *shift_timestamps(correct[1:], -720)])
    FactFactory(message=before[2])
    assert [(m.id, m.hash, m.ts) for m in import_exports(correct)] == [
        (m.id, m.hash, r.ts) for m, r in zip(before, correct, strict=True)
    ]
    assert sql("SELECT ts FROM fact_sightings UNION SELECT source_ts FROM contact_facts") == [
        (correct[2].ts,)
    ]


@pytest.mark.parametrize(
    ("misparsed", "expected"),
    [
        (make_message(5, "a.pdf (Datei angehängt)"), make_message(5, "", attachments=["a.pdf"])),
        (
            ParsedMessage(make_message(5, "").ts, None, False, True, "", {"event": "Ada:Hello"}),
            make_message(5, "Hello"),
        ),
        (
            make_message(5, "Message deleted"),
            ParsedMessage(make_message(5, "").ts, "Ada", False, True, "", {"event": "Message deleted"}),
        ),
    ],
)
def test_a_misparsed_entry_is_replaced(misparsed, expected):
    _, message = import_exports([HISTORY[0], misparsed], [HISTORY[0], expected])
    assert (message.id, message.body, message.is_system) == (2, expected.body, expected.is_system)


def test_a_note_to_self_that_was_stored_as_incoming_becomes_the_owners():
    [message] = import_exports(
        [make_message(0, "Buy milk")],
        [make_message(0, "Buy milk", is_owner=True)],
        kind=ConversationKind.SELF,
    )
    assert message.is_owner


def test_chats_that_the_app_says_are_one_are_joined(sql):
    ConversationFactory(name="Band", group=True, native_id="sms", messages=HISTORY[:2])
    ConversationFactory(name="Band", group=True, native_id="rcs", messages=HISTORY[2:])
    assert [m.id for m in import_exports(HISTORY, group=True, native_id="sms", joined_ids=["rcs"])] == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert sql("SELECT count(*) FROM conversations") == [(1,)]


CREATED = ParsedMessage(make_message(-1, "").ts, None, False, True, "", {"event": "Ada skapade gruppen"})


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ((ConversationKind.DIRECT, HISTORY), (ConversationKind.UNSURE, HISTORY), ConversationKind.UNSURE),
        ((ConversationKind.DIRECT, HISTORY), (ConversationKind.JUNK, HISTORY), ConversationKind.JUNK),
        (
            (ConversationKind.DIRECT, HISTORY),
            (ConversationKind.UNSURE, HISTORY[1:3]),
            ConversationKind.DIRECT,
        ),
        (
            (ConversationKind.UNSURE, HISTORY[1:3]),
            (ConversationKind.DIRECT, HISTORY),
            ConversationKind.DIRECT,
        ),
        ((ConversationKind.UNSURE, HISTORY), (ConversationKind.DIRECT, HISTORY), ConversationKind.DIRECT),
        (
            (ConversationKind.UNSURE, [CREATED, *HISTORY]),
            (ConversationKind.DIRECT, HISTORY),
            ConversationKind.UNSURE,
        ),
    ],
)
def test_the_kind_follows_the_more_complete_export(first, second, kind):
    for parsed_kind, records in (first, second):
        conversation = ConversationFactory(name="Ada", kind=parsed_kind, messages=records, native_id="ada")
    assert conversation.kind == kind
