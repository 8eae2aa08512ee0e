import re

import pytest

from msgbrowse.domain.records import CATEGORIES, FactRelation, RejectionReason
from tests.factories import FactFactory, store_fact_link


@pytest.fixture
def ada(import_conversation):
    return import_conversation("Ada", ["I am in Denver now", "We got a puppy", "Settled into Austin"])[1]


def find_fact_texts(page):
    return re.findall(r'class="fact[ "].*?<bdi>(.*?)</bdi>', page)


def find_current_texts(page):
    return find_fact_texts(page.partition('class="apart"')[0])


def test_a_fact_shows_its_category_date_words_and_link(ada, get_page):
    assert "AI-generated" not in get_page("/c/1")
    FactFactory(message=ada[1], text="Has a puppy", category="relationships")
    panel = get_page("/c/1").partition("<aside")[2]
    for words in (
        "AI-generated",
        "possibly wrong",
        "Relationships",
        "Has a puppy",
        "We got a puppy",
        " 2024",
    ):
        assert words in panel
    assert f'href="/c/1/at/{ada[1].id}"' in panel


def test_a_fact_links_to_a_message_that_still_exists_or_to_none(ada, get_page, sql):
    for message in ada[:2]:
        FactFactory(message=message, text="Has a puppy")
    sql("DELETE FROM messages WHERE id = ?", ada[1].id)
    assert re.findall(r"/at/(\d+)", get_page("/c/1")) == [str(ada[0].id)]
    sql("DELETE FROM messages WHERE id = ?", ada[0].id)
    assert find_fact_texts(get_page("/c/1")) == ["Has a puppy"]
    assert "/at/" not in get_page("/c/1")


def test_plans_show_their_age(ada, get_page):
    FactFactory(message=ada[0], category="plans")
    assert re.search(r"said \d+ years? ago", get_page("/c/1"))


def test_a_doubtful_fact_is_listed_separately_with_its_reason_until_confirmed(ada, get_page, post_form):
    FactFactory(message=ada[0], text="Plays the oboe", rejection_reason=RejectionReason.CLAMPED)
    page = get_page("/c/1")
    assert (find_fact_texts(page), find_current_texts(page)) == (["Plays the oboe"], [])
    assert "The model named no message" in page
    assert find_current_texts(post_form("/fact/1/confirm", "/c/1", next="/c/1")) == ["Plays the oboe"]


def test_a_dismissed_fact_leaves_the_panel_and_can_be_restored(ada, get_page, post_form):
    FactFactory(message=ada[1], text="Has a puppy")
    page = post_form("/fact/1/dismiss", "/c/1", next="/c/1")
    assert "<aside" not in page
    assert 'action="/fact/1/restore"' in page
    assert (find_fact_texts(get_page("/contact/1")), find_current_texts(get_page("/contact/1"))) == (
        ["Has a puppy"],
        [],
    )
    assert find_current_texts(post_form("/fact/1/restore", "/contact/1", next="/c/1")) == ["Has a puppy"]
    assert "nothing to restore" in post_form("/fact/1/restore", "/c/1", 400)


def test_editing_and_pinning(ada, get_page, post_form):
    FactFactory(message=ada[0], text="Lives in Denver")
    FactFactory(message=ada[1], text="Has a puppy", category="location")
    assert "The model wrote" in post_form("/fact/1", "/fact/1", text="Lived in Denver", category="location")
    assert find_current_texts(get_page("/c/1")) == ["Has a puppy", "Lived in Denver"]
    assert find_current_texts(post_form("/fact/1/pin", "/c/1", next="/c/1")) == [
        "Lived in Denver",
        "Has a puppy",
    ]
    assert "dismiss it" in post_form("/fact/1", "/fact/1", 400, text=" ")
    post_form("/fact/1/explode", "/fact/1", 404)


@pytest.mark.parametrize("relation", list(FactRelation))
def test_a_duplicate_or_superseded_fact_is_restored_from_its_successors_page(
    ada, uow_factory, get_page, post_form, relation
):
    FactFactory(message=ada[0], text="Lives in Denver")
    FactFactory(message=ada[2], text="Lives in Austin, Texas")
    store_fact_link(2, 1, relation)
    assert find_current_texts(get_page("/c/1")) == ["Lives in Austin, Texas"]
    assert 'formaction="/fact/1/restore"' in get_page("/fact/2")
    assert len(find_current_texts(post_form("/fact/1/restore", "/fact/2", next="/c/1"))) == 2


def test_thirty_facts_are_all_on_the_page(ada, get_page):
    FactFactory.create_batch(25, message=ada[0])
    FactFactory.create_batch(5, message=ada[0], rejection_reason=RejectionReason.UNSUPPORTED)
    assert len(find_fact_texts(get_page("/c/1"))) == 30


def test_two_thousand_facts_keep_pages_small_and_are_all_reachable(
    import_conversation, uow_factory, get_page
):
    _, messages = import_conversation("Ada", [f"message {n} " + "with many words " * 20 for n in range(200)])
    uow = uow_factory.begin_write()
    uow.facts.upsert_facts(
        [
            FactFactory.build(message=messages[n % 200], identity_id=1, category=CATEGORIES[n % 8])
            for n in range(2000)
        ]
    )
    uow.commit()
    page = get_page("/c/1")
    assert max(len(page.encode()), len(get_page("/contact/1").encode())) < 100_000
    seen = []
    for url in re.findall(r'class="rest" href="([^"]+)"', page):
        while url:
            page = get_page(url)
            seen += find_fact_texts(page)
            url = "".join(re.findall(r'rel="next" href="([^"]+)"', page))
    assert len(seen) == len(set(seen)) == 2000
    assert 'class="fact cited"' in get_page(f"/c/1/at/{messages[0].id}")


def test_a_new_exclusion_hides_facts_everywhere_and_a_broken_file_keeps_them_hidden(ada, get_page, configure):
    FactFactory(message=ada[1], text="Has a secret puppy")
    pages = ["/c/1", "/contact/1", "/contact/1/facts/personal", "/search?q=puppy"]
    assert all("secret" in get_page(url) for url in pages)
    for text in (
        "journal: {exclude_conversations: [ada]}",
        "journal: {exclude_conversations: [ada",
        "jornal: 1",
    ):
        configure(text)
        for url in pages:
            assert "secret" not in get_page(url)
            assert "AI-generated" not in get_page(url)
        get_page("/fact/1", 404)
    assert "the earlier settings hold" in get_page("/")
    assert "We got a puppy" in get_page("/c/1")
    configure("journal: {exclude_conversations: [Eve]}")
    assert "secret" in get_page("/c/1")
    for url in ("/", *pages, "/contacts", "/topics", "/birthdays", "/fact/1"):
        assert get_page(url).count("so they hide nothing: Eve") == 1, url


def test_only_the_page_of_a_cited_message_highlights_its_fact(ada, get_page):
    FactFactory(message=ada[1], text="Has a puppy")
    urls = ["/c/1", f"/c/1/at/{ada[1].id}", f"/c/1/at/{ada[0].id}", "/c/1"]
    assert ['class="fact cited"' in get_page(url) for url in urls] == [False, True, False, False]
