from datetime import date, timedelta

import pytest

from msgbrowse.domain.activity import combine_day_masks, detect_silence, encode_day_mask


def encode_days_ago(days_ago):
    return encode_day_mask(f"{date(2026, 6, 1) - timedelta(n)}T10:00" for n in days_ago)


def test_day_mask_counts_each_day_once_and_covers_one_year():
    assert int.from_bytes(encode_days_ago([3, 0, 0, 364, 365, 900])) == 1 | 1 << 3 | 1 << 364
    assert encode_day_mask([]) == b""


def test_masks_are_aligned_when_they_are_combined():
    masks = [(0, encode_days_ago([0, 2])), (1, encode_days_ago([0, 1, 364])), (4000, encode_days_ago([0]))]
    assert combine_day_masks(masks) == 0b111


@pytest.mark.parametrize(
    ("days_ago", "silent_day_count", "is_expected"),
    [
        pytest.param(range(200), 21, True, id="daily contact, three weeks"),
        pytest.param(range(200), 20, False, id="daily contact, a holiday"),
        pytest.param(range(0, 365, 30), 90, False, id="monthly contact, three months"),
        pytest.param(range(0, 365, 30), 125, True, id="monthly contact, four months"),
        pytest.param([*range(40), *range(140, 200)], 60, False, id="a longer gap happened before"),
        pytest.param(range(30), 200, False, id="one busy month"),
        pytest.param(range(0, 365, 90), 700, False, id="never close"),
        pytest.param(range(200), 731, False, id="ended years ago"),
    ],
)
def test_silence_is_measured_against_the_earlier_frequency(days_ago, silent_day_count, is_expected):
    silence = detect_silence(int.from_bytes(encode_days_ago(days_ago)), silent_day_count)
    assert (silence is not None) == is_expected
