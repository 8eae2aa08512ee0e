"""Builders for the tests of the home page and the pages around it."""

import html
import re
from datetime import date, timedelta

from sqlalchemy import select

from msgbrowse.models import Citation, Fact
from tests.factories import (
    ConversationFactory,
    FactFactory,
    ParsedMessageFactory,
    active_fixtures,
    list_stored_messages,
)


def format_days_ago(day_count):
    return f"{date.today() - timedelta(day_count)}T10:00:00"


def import_exchange(name, days_ago, *, is_answered=True, **fields):
    """Import a direct conversation with a message, and the owner's answer, on each of `days_ago`."""
    messages = []
    for day_count in sorted(days_ago, reverse=True):
        ts = format_days_ago(day_count)
        messages.append(ParsedMessageFactory(ts=ts, sender=name))
        messages.append(
            ParsedMessageFactory(ts=ts, from_owner=True)
            if is_answered
            else ParsedMessageFactory(ts=ts, sender=name)
        )
    return ConversationFactory(name=name, messages=messages, **fields)


def import_group(name, senders, *, days_ago=1, **fields):
    messages = [ParsedMessageFactory(ts=format_days_ago(days_ago), sender=sender) for sender in senders]
    return ConversationFactory(name=name, group=True, messages=messages, **fields)


def store_fact(conversation, text, topic="pet", *, message_index=0, **citation_columns):
    """Store a verified fact that cites a message of `conversation`, and return its ID."""
    FactFactory(message=list_stored_messages(conversation)[message_index], text=text)
    with active_fixtures["uow_factory"].begin_write() as uow:
        fact = uow.session.scalars(select(Fact).filter_by(fact=text).order_by(Fact.id.desc())).first()
        fact.topic, fact_id = topic, fact.id
        citation = uow.session.scalars(select(Citation).filter_by(fact_id=fact_id)).one()
        for name, value in ({"checked_by": "scripted"} | citation_columns).items():
            setattr(citation, name, value)
        uow.commit()
    return fact_id


def extract_section(page, section_id):
    """Return the HTML of the <section> with this ID, or "" if the page has none."""
    match = re.search(rf'<section id="{section_id}".*?</section>', page, re.DOTALL)
    return match[0] if match else ""


def list_link_texts(fragment, class_name):
    return [html.unescape(text) for text in re.findall(rf'<a class="{class_name}"[^>]*>([^<]*)', fragment)]


def list_row_names(page):
    return [html.unescape(name) for name in re.findall(r'<b dir="auto">([^<]*)</b>', page)]


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())
