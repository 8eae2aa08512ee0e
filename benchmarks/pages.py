"""Time the web pages over HTTP: python -m benchmarks.pages DATA_DIR [--seed-facts 2000]

The server is a new `msgbrowse serve` process, so the first request for a page includes filling its caches.
"""

import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode

import click
from sqlalchemy import case, delete, insert, select, update

from benchmarks.process import cpu_time_option
from msgbrowse.database.connection import Database, open_database
from msgbrowse.domain.records import CATEGORIES, ConversationKind, NameOrigin, RejectionReason
from msgbrowse.domain.topics import TOPICS
from msgbrowse.models import Citation, Conversation, Fact, FactState, ImportedFile, Message, SkippedMessage
from msgbrowse.repositories.contacts import ContactRepository
from msgbrowse.repositories.facts import FactRepository, NewFact


@dataclass(frozen=True, slots=True, kw_only=True)
class PageTiming:
    page: str
    first_ms: float
    median_ms: float
    after_write_ms: float  # the median of requests that each follow a write, which empties the query cache
    kilobytes: float


def seed_facts(data_dir: Path, count: int = 2000) -> int:
    """Store `count` synthetic facts, every tenth rejected, in the largest conversation. Return the number added."""
    with open_database(data_dir) as database, database.create_write_session() as session:
        largest = _get_largest_conversation(session)
        received = select(Message.id, Message.hash, Message.ts, Message.body).where(
            Message.conversation_id == largest.id, ~Message.is_owner, Message.body != ""
        )
        messages = session.execute(received.order_by(Message.position)).all()
        facts = []
        for n in range(count):
            message = messages[n * len(messages) // count]
            text = f"Said {' '.join(message.body.split()[:8])} ({n})"
            facts.append(_build_fact(largest, message, text, CATEGORIES[n % len(CATEGORIES)], n))
        added = FactRepository(session).upsert_facts(facts)
        for n, topic in enumerate(TOPICS):
            session.execute(update(Fact).where(Fact.id % len(TOPICS) == n).values(topic=topic))
        session.commit()
        return added


def seed_contact_facts(data_dir: Path, count: int) -> None:
    """Store `count` verified synthetic facts for every contact, on every topic."""
    topics = ["birthday", *(topic for topic in TOPICS if topic != "birthday")]
    with open_database(data_dir) as database, database.create_write_session() as session:
        facts, topic_by_text = [], {}
        for chat in session.scalars(select(Conversation).where(Conversation.contact_id.is_not(None))).all():
            query = select(Message.id, Message.hash, Message.ts).filter_by(conversation_id=chat.id)
            messages = session.execute(query.order_by(Message.position.desc()).limit(count)).all()
            birthday = date(2024, 1, 1) + timedelta(chat.id % 366)
            for n, message in zip(range(count), cycle(messages)):
                text = (
                    f"Has a synthetic fact, number {n}" if n else f"Birthday is {birthday.day} {birthday:%B}"
                )
                topic = topics[n % len(topics)] if n < len(topics) else "hobby"
                facts.append(_build_fact(chat, message, text, TOPICS[topic].category, n))
                topic_by_text[text] = topic
        FactRepository(session).upsert_facts(facts)
        session.execute(update(Fact).values(topic=case(topic_by_text, value=Fact.fact, else_=Fact.topic)))
        session.execute(update(Citation).values(checked_by="benchmark"))
        session.commit()


def _build_fact(conversation: Conversation, message, text: str, category: str, index: int) -> NewFact:
    """Return a fact about the conversation's contact that cites `message`. Every tenth `index` is rejected."""
    return NewFact(
        conversation_id=conversation.id,
        identity_id=conversation.identity_id,
        text=text,
        category=category,
        message_id=message.id,
        message_hash=message.hash,
        ts=message.ts,
        model="benchmark",
        rejection_reason=RejectionReason.UNSUPPORTED if index % 10 == 9 else None,
    )


def seed_pending_work(data_dir: Path, pair_count: int) -> None:
    """Queue half of the largest conversation for extraction, and give `pair_count` pairs of contacts one number."""
    with open_database(data_dir) as database, database.create_write_session() as session:
        largest = _get_largest_conversation(session)
        in_largest = Message.conversation_id == largest.id
        last = session.scalars(select(Message).where(in_largest).order_by(Message.id.desc()).limit(1)).one()
        session.merge(
            FactState(
                conversation_id=largest.id,
                member="",
                model="benchmark",
                last_message_id=last.id,
                last_message_hash=last.hash,
                messages_read=largest.message_count,
            )
        )
        queued_ids = select(Message.id).where(in_largest, Message.position % 2 == 0)
        session.execute(
            insert(SkippedMessage).prefix_with("OR IGNORE").from_select(["message_id"], queued_ids)
        )
        peers = select(Conversation.identity_id).where(Conversation.contact_id.is_not(None))
        peer_ids = session.scalars(peers.order_by(Conversation.id).limit(2 * pair_count))
        numbers = [(id_, f"+1202555{index // 2:04}") for index, id_ in enumerate(peer_ids)]
        ContactRepository(session).add_names(numbers, NameOrigin.EXPORT)
        session.commit()


def list_page_urls(data_dir: Path) -> dict[str, str]:
    """Return the URLs to time, by label. Each is a worst case: the largest conversation, the most common word."""
    with open_database(data_dir) as database, database.create_read_session() as session:
        largest = _get_largest_conversation(session)
        is_middle = (Message.conversation_id == largest.id) & (Message.position == largest.message_count // 2)
        smallest_id = session.scalar(select(Conversation.id).order_by(Conversation.message_count))
        group = session.scalar(
            select(Conversation.id).filter_by(kind=ConversationKind.GROUP).order_by(Conversation.id)
        )
        return {
            "home": "/",
            "filter": "/?q=ra",
            "conversation": f"/c/{largest.id}",
            "jump": f"/c/{largest.id}/at/{session.scalar(select(Message.id).where(is_middle))}",
            "new facts": "/new",
            "people": "/contacts",
            "who is read": "/who-is-read",
            "suggested merges": "/contacts/merge",
            "contact": f"/contact/{largest.contact_id}",
            "a category's facts": f"/contact/{largest.contact_id}/facts/work",
            "one fact": "/fact/1",
            "forget": f"/contact/{largest.contact_id}/forget",
            **({"group": f"/c/{group}"} if group else {}),
            "topics": "/topics",
            "one topic": "/topics/home",
            "birthdays": "/birthdays",
            "calendar": "/birthdays.ics",
            "search": "/search?q=the",
            "search, phrase": "/search?q=%22the+garden%22",
            "search, one small chat": f"/search?q=the&in={smallest_id}",
            "search, one person": "/search?" + urlencode({"q": "the", "person": largest.title}),
            "search, question": "/search?"
            + urlencode({"q": "what did they say about the garden and dinner?"}),
            "search, question with name": "/search?"
            + urlencode({"q": f"what food does {largest.title} like?"}),
            "import": "/import",
            "merge with": f"/contact/{largest.contact_id}/merge",
            "media of a chat": f"/c/{largest.id}/media",
            "media": f"/contact/{largest.contact_id}/media",
            "media, files": f"/contact/{largest.contact_id}/media/files",
            "media, links": f"/contact/{largest.contact_id}/media/links",
            "search, only dates": "/search?until=2020-01-01",
        }


@contextmanager
def run_server(data_dir: Path):
    """Run `msgbrowse serve` in a subprocess, and yield its port and its process ID."""
    command = [
        sys.executable,
        "-m",
        "msgbrowse",
        "--data-dir",
        data_dir,
        "serve",
        "--listen-addr",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            started = re.search(r":(\d+)/", server.stdout.readline())
            if not started:
                raise click.ClickException("The server did not start. Run `msgbrowse serve` to see why.")
            yield int(started[1]), server.pid
        finally:
            server.terminate()


def measure_pages(data_dir: Path, repeats: int = 15, cpu_time: bool = False) -> list[PageTiming]:
    """Start a server, and time each page's first request, `repeats` more, and `repeats` that follow a write.

    With `cpu_time`, measure the server's CPU time instead of the elapsed time.
    """
    pages = list_page_urls(data_dir)
    with (
        open_database(data_dir) as database,
        run_server(data_dir) as (port, pid),
        closing(HTTPConnection("127.0.0.1", port)) as connection,
    ):
        read_clock = partial(_read_cpu_seconds, pid) if cpu_time else time.perf_counter

        def time_request(url: str, *, after_write: bool = False) -> float:
            if after_write:
                _write_unrelated_row(database)
            start = read_clock()
            if (status := _fetch_page(connection, url)[0]) != 200:
                raise click.ClickException(f"{url} answered {status}.")
            return 1000 * (read_clock() - start)

        return [
            PageTiming(
                page=page,
                first_ms=time_request(url),
                median_ms=statistics.median(time_request(url) for _ in range(repeats)),
                after_write_ms=statistics.median(time_request(url, after_write=True) for _ in range(repeats)),
                kilobytes=_fetch_page(connection, url)[1] / 1000,
            )
            for page, url in pages.items()
        ]


def _read_cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads of a Linux process. `/proc/PID/stat` has only 10 ms resolution."""
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def _write_unrelated_row(database: Database) -> None:
    """Commit a transaction that leaves every row as it was."""
    with database.create_write_session() as session:
        session.execute(insert(ImportedFile).values(path="", signature="", conversation_ids=[]))
        session.execute(delete(ImportedFile).filter_by(path=""))
        session.commit()


def count_concurrent_statuses(data_dir: Path, client_count: int = 20, rounds: int = 5) -> Counter[int]:
    """Start a server, and count the HTTP statuses that `client_count` concurrent clients get for every page.

    Call this during an import or an extraction.
    """
    pages = [*list_page_urls(data_dir).values()] * rounds

    def fetch_pages(port):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            return Counter(_fetch_page(connection, url)[0] for url in pages)

    with run_server(data_dir) as (port, _), ThreadPoolExecutor(client_count) as pool:
        return sum(pool.map(fetch_pages, [port] * client_count), Counter())


def _get_largest_conversation(session) -> Conversation:
    direct = select(Conversation).where(Conversation.contact_id.is_not(None))
    largest = session.scalar(direct.order_by(Conversation.message_count.desc()).limit(1))
    if largest is None:
        raise click.ClickException("The archive has no contact. Import one that benchmarks.generate wrote.")
    return largest


def _fetch_page(connection: HTTPConnection, url: str) -> tuple[int, int]:
    """Return the HTTP status and the body's size in bytes."""
    connection.request("GET", url)
    response = connection.getresponse()
    return response.status, len(response.read())


@click.command(help=__doc__)
@click.argument("data_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--seed-facts", "facts", default=0, help="First store this many synthetic facts in the archive."
)
@click.option(
    "--seed-contact-facts", "contact_facts", default=0, help="Also store this many for each contact."
)
@click.option(
    "--seed-pairs", "pair_count", default=0, help="Also queue half of a chat, and add pairs to merge."
)
@click.option("--repeats", type=click.IntRange(1), default=15, show_default=True)
@cpu_time_option
@click.option("--readers", default=0, help="Then count the statuses of this many concurrent clients.")
def main(data_dir, facts, contact_facts, pair_count, repeats, cpu_time, readers):
    if facts:
        seed_facts(data_dir, facts)
    if contact_facts:
        seed_contact_facts(data_dir, contact_facts)
    if pair_count:
        seed_pending_work(data_dir, pair_count)
    click.echo(f"{'page':28}{'first ms':>14}{'median ms':>14}{'after a write':>14}{'KB':>14}")
    for timing in measure_pages(data_dir, repeats, cpu_time):
        figures = timing.first_ms, timing.median_ms, timing.after_write_ms, timing.kilobytes
        click.echo(f"{timing.page:28}" + "".join(f"{figure:14.1f}" for figure in figures))
    if readers:
        click.echo(f"Statuses with {readers} readers: {dict(count_concurrent_statuses(data_dir, readers))}")


if __name__ == "__main__":
    main()
