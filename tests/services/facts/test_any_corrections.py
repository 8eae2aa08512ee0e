"""Stateful property test: in any order of runs and corrections, no override hides or changes another fact, and no
run undoes one."""

from dataclasses import dataclass
from itertools import combinations, count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from sqlalchemy import update

from msgbrowse.domain.records import FactRelation, RejectionReason
from msgbrowse.domain.status import FactLinkView
from msgbrowse.errors import UserError
from msgbrowse.models import Citation, Fact
from msgbrowse.services.facts.contact_facts import load_facts_by_contact
from msgbrowse.services.facts.corrections import ACTIONS, apply_correction, edit_fact
from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, list_stored_messages

MESSAGE_COUNT = 5  # few, so that facts often share a message
# Each statement's topic and equivalent wordings. The homes conflict, and "rex" covers "dog".
STATEMENTS = {
    "leeds": ("home", "Lives in Leeds", "Is based in Leeds"),
    "porto": ("home", "Lives in Porto", "Has settled in Porto"),
    "york": ("home", "Lives in York"),
    "peanuts": ("allergy", "Is allergic to peanuts", "Has a peanut allergy"),
    "shellfish": ("allergy", "Is allergic to shellfish"),
    "dog": ("pet", "Has a dog", "Is a dog owner"),
    "rex": ("pet", "Has a dog, Rex"),
}
STATEMENT_BY_TEXT = {text: name for name, (_, *texts) in STATEMENTS.items() for text in texts}
ACCEPTED = {"current", "outdated"}
indexes = st.integers(0, 99)


@dataclass(frozen=True)
class FactState:
    statement: str
    topic: str
    text: str
    status: str
    successor_id: int | None


@dataclass(frozen=True)
class Expectation:
    """What stays true of a corrected fact, whatever a run does."""

    text: str
    statuses: set[str]
    overruled_successor_id: int | None

    def check(self, state):
        assert state.text == self.text and state.status in self.statuses, (self, state)
        assert (
            state.status != "outdated"
            or state.successor_id != self.overruled_successor_id
            or not state.successor_id
        )


def get_expected_statuses(action, old):
    """Return the statuses that a fact in the state `old` may have after `action`, or None for any."""
    if action in ("dismiss", "pin"):
        return {"dismissed" if action == "dismiss" else "current"}
    if action == "retire" and old.topic != "home":  # moving back ends the retirement of a home
        return {"outdated", "repeated"}
    if action == "edit" and old.status != "dismissed":
        return ACCEPTED
    if (action == "confirm" and old.status != "dismissed") or (action, old.status) == ("restore", "outdated"):
        return {*ACCEPTED, "repeated"}
    return None


def get_relation(a, b):
    """Return the link that a faultless model gives two stored facts, or None."""
    names = STATEMENT_BY_TEXT[a.model_text], STATEMENT_BY_TEXT[b.model_text]
    if names[0] == names[1]:
        return FactLinkView(a.id, b.id, FactRelation.SAME)
    if set(names) == {"rex", "dog"}:
        return FactLinkView(*((a.id, b.id) if names[0] == "rex" else (b.id, a.id)), FactRelation.COVERS)
    return FactLinkView(a.id, b.id, FactRelation.CHANGED) if a.topic == b.topic == "home" else None


class CorrectionMachine(RuleBasedStateMachine):
    """State machine that interleaves extraction runs with the user's corrections."""

    def __init__(self, uow_factory, name):
        super().__init__()
        self.uow_factory = uow_factory
        timestamps = [f"{2020 + n}-05-01T10:00:00" for n in range(MESSAGE_COUNT)]
        messages = [ParsedMessageFactory(ts=ts, sender=name, body=f"{name} {ts}") for ts in timestamps]
        self.conversation = ConversationFactory(name=name, messages=messages)
        self.messages = list_stored_messages(self.conversation)
        self.states = {}
        self.expectations = {}  # by fact ID, from its last correction

    def load_facts(self, uow):
        contact_id = self.conversation.contact_id
        return load_facts_by_contact(uow, [contact_id])[contact_id]

    def reload_states(self):
        with self.uow_factory.begin_read() as uow:
            self.states = {
                fact.id: FactState(
                    STATEMENT_BY_TEXT[fact.model_text],
                    fact.topic,
                    fact.text,
                    fact.status,
                    fact.successor and fact.successor.id,
                )
                for fact in self.load_facts(uow)
            }
        for state in self.states.values():
            if state.status in ("repeated", "dismissed") and state.successor_id:
                shown = self.states[state.successor_id]
                is_covered = (state.statement, shown.text) == ("dog", "Has a dog, Rex")
                assert shown.statement == state.statement or (is_covered and state.status == "repeated")

    def extract(self, uow, text, message):
        identity_id, topic = self.conversation.identity_id, STATEMENTS[STATEMENT_BY_TEXT[text]][0]
        uow.facts.upsert_facts([FactFactory.build(message=message, identity_id=identity_id, text=text)])
        uow.session.execute(update(Fact).where(Fact.fact == text, Fact.topic.is_(None)).values(topic=topic))

    def finish_run(self, uow):
        links = [get_relation(a, b) for a, b in combinations(self.load_facts(uow), 2)]
        uow.facts.upsert_links([link for link in links if link])
        uow.commit()
        self.reload_states()
        for fact_id, expectation in self.expectations.items():
            expectation.check(self.states[fact_id])

    @rule(
        extracted=st.lists(st.tuples(st.sampled_from([*STATEMENT_BY_TEXT]), indexes), min_size=1, max_size=4),
        reset=st.sampled_from([False, False, True]),
    )
    def run_extraction(self, extracted, reset):
        with self.uow_factory.begin_write() as uow:
            if reset:
                uow.facts.delete_citations([self.conversation.id])
            for text, index in extracted:
                self.extract(uow, text, self.messages[index % MESSAGE_COUNT])
            self.finish_run(uow)

    @precondition(lambda self: self.states)
    @rule(index=indexes, rejection_reason=st.sampled_from([RejectionReason.UNSUPPORTED, None]))
    def run_recheck(self, index, rejection_reason):
        fact_id = sorted(self.states)[index % len(self.states)]
        with self.uow_factory.begin_write() as uow:
            uow.session.execute(
                update(Citation).where(Citation.fact_id == fact_id).values(rejection_reason=rejection_reason)
            )
            self.finish_run(uow)

    @precondition(lambda self: self.states)
    @rule(
        corrections=st.lists(st.tuples(indexes, st.sampled_from([*ACTIONS, "edit"])), min_size=1, max_size=3)
    )
    def correct_facts(self, corrections):
        for index, action in corrections:
            self.correct_fact(sorted(self.states)[index % len(self.states)], action)

    def correct_fact(self, fact_id, action):
        before = self.states
        try:
            with self.uow_factory.begin_write() as uow:
                if action == "edit":
                    edit_fact(uow, fact_id, f"Something else entirely, number {fact_id}")
                else:
                    apply_correction(uow, fact_id, action)
        except UserError:
            assert action in ("restore", "retire")
            return
        self.reload_states()
        self.check_other_facts(fact_id, action, before)
        self.record_expectation(fact_id, action, before)

    def check_other_facts(self, fact_id, action, before):
        target, new_target = before[fact_id], self.states[fact_id]
        for other_id, old in before.items():
            new = self.states[other_id]
            assert other_id == fact_id or new.text == old.text
            if old.statement == target.statement:
                if action == "dismiss" and other_id == target.successor_id and old.status in ACCEPTED:
                    assert new.status in ACCEPTED
            elif old.topic != target.topic or old.topic == "allergy":
                assert new == old
            elif old.status in ACCEPTED:
                # A fact that becomes accepted may supersede another home, or stand for a fact that it covers.
                is_neutral = {target.status, new_target.status} <= ACCEPTED and action in (
                    "pin",
                    "edit",
                    "retire",
                )
                assert new.status in ({old.status} if is_neutral else {*ACCEPTED, "repeated"}), (old, new)

    def record_expectation(self, fact_id, action, before):
        old, new = before[fact_id], self.states[fact_id]
        # A correction also applies to the duplicates that the fact stands for.
        for other_id, other in before.items():
            if other.statement == old.statement or other.successor_id == fact_id:
                self.expectations.pop(other_id, None)
        if action == "restore":
            assert (new.status, new.successor_id) != (old.status, old.successor_id)
            assert old.status != "outdated" or new.status == "current"
        statuses = get_expected_statuses(action, old)
        if statuses:
            overruled_id = old.successor_id if action == "restore" else None
            self.expectations[fact_id] = Expectation(new.text, statuses, overruled_id)
            self.expectations[fact_id].check(new)


def test_overrides_are_isolated_and_survive_every_run(uow_factory):
    names = (f"Person {n}x" for n in count())
    run_state_machine_as_test(
        lambda: CorrectionMachine(uow_factory, next(names)),
        settings=settings(max_examples=25, stateful_step_count=12),
    )
