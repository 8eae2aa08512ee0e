import pytest

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.services.contacts.naming import rename_contact
from tests.factories import ConversationFactory


@pytest.fixture
def calls():
    return []


@pytest.fixture
def get_name(calls):
    @cache_until_write
    def get_name(uow, contact_id):
        calls.append(contact_id)
        return uow.contacts.get_contact(contact_id).display_name

    return get_name


@pytest.fixture
def read_name(uow_factory, get_name):
    def read_name(contact_id):
        with uow_factory.begin_read() as uow:
            return get_name(uow, contact_id)

    return read_name


@pytest.fixture
def ada_id(uow_factory):
    return ConversationFactory(name="Ada").contact_id


def test_a_result_is_reused_for_equal_arguments(ada_id, read_name, calls):
    ben_id = ConversationFactory(name="Ben").contact_id
    assert [read_name(id_) for id_ in (ada_id, ben_id, ada_id, ben_id)] == ["Ada", "Ben", "Ada", "Ben"]
    assert calls == [ada_id, ben_id]


def test_a_write_by_another_program_discards_the_results(ada_id, read_name, sql):
    assert read_name(ada_id) == "Ada"
    sql("UPDATE contacts SET display_name = 'Adele'")
    assert read_name(ada_id) == "Adele"


def test_a_write_on_the_same_connection_discards_the_results(ada_id, read_name, uow_factory):
    assert read_name(ada_id) == "Ada"
    with uow_factory.begin_write() as uow:
        rename_contact(uow, ada_id, "Adele")
    assert read_name(ada_id) == "Adele"


def test_a_result_from_an_old_snapshot_is_not_reused(ada_id, read_name, get_name, uow_factory, sql):
    with uow_factory.begin_read() as uow:
        uow.contacts.list_names()
        sql("UPDATE contacts SET display_name = 'Adele'")
        assert get_name(uow, ada_id) == "Ada"
    assert read_name(ada_id) == "Adele"


def test_a_result_from_a_rolled_back_write_is_not_reused(ada_id, read_name, get_name, uow_factory):
    with uow_factory.begin_write() as uow:
        uow.contacts.get_contact(ada_id).display_name = "Adele"
        uow.session.flush()
        assert get_name(uow, ada_id) == "Adele"
    assert read_name(ada_id) == "Ada"


def test_changed_settings_discard_the_results(ada_id, read_name, calls, configure):
    read_name(ada_id)
    configure("owner_names: [Robin]")
    read_name(ada_id)
    assert calls == [ada_id, ada_id]
