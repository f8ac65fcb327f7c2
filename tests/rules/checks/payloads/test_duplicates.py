from itertools import permutations

import pytest

from tests.builders import mx_dump
from tests.support import edited, found_in


@pytest.mark.parametrize(("copy", "owner"), list(permutations(range(4), 2)))
def test_the_shard_that_breaks_the_series_is_blamed(copy, owner):
    numbers = [owner if number == copy else number for number in range(4)]
    shards = [
        {"dataPath": f"params_shard_{n}.bin", "format": "raw-shard", "nbytes": 0, "records": []}
        for n in numbers
    ]
    assert found_in("ndarray-cache.json", {"records": shards}) == [
        f"E duplicate-payload-path /records/{copy}/dataPath"
    ]


@pytest.mark.parametrize(("copy", "owner"), [("input", "output"), ("output", "input")])
def test_the_entry_that_the_file_is_not_named_after_is_blamed(copy, owner):
    place = f"/layers.0.add.{copy}/hex"
    dump = edited(mx_dump(), {place: f"saved/layers.0.add.{owner}.npy"})
    assert found_in("dump.json", dump) == [f"W duplicate-payload-path {place}"]
