import io
import zipfile
import zlib

import pytest

from qlint.rules.readers import zip as zips

FILES = {"a/one": b"first", "two": b"second" * 20_000}


def zipped(files=FILES, method=zipfile.ZIP_STORED, before=b""):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return before + stream.getvalue()


def opened(data):
    return zips.Archive(lambda start, length: data[start : start + length], len(data))


@pytest.mark.parametrize("before", [b"", b"a model"])
@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 1])
def test_members_are_found_with_and_without_zip64(before, limit, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    data = zipped(before=before)
    assert (b"PK\x06\x06" in data) == (limit == 1)
    archive = opened(data + b"\0\0")
    assert archive.end == len(data)
    assert {m.name: data[archive.data_start(m) :][: m.size] for m in archive.members} == FILES
    assert [m.crc for m in archive.members] == [zlib.crc32(each) for each in FILES.values()]


def test_a_compressed_member_has_two_sizes():
    member = opened(zipped(method=zipfile.ZIP_DEFLATED)).members[1]
    assert member.method != zips.STORED
    assert member.stored_size < member.size == len(FILES["two"])


def test_every_cut_loses_the_directory():
    data = zipped({"one": b"first"})
    for size in range(len(data)):
        with pytest.raises(zips.NoDirectory):
            opened(data[:size])


def test_a_cut_end_record_is_no_directory_though_a_member_has_one():
    with pytest.raises(zips.NoDirectory):
        opened(zipped({"inner.zip": zipped()})[:-1])


def test_a_damaged_byte_raises_nothing_else():
    data = zipped({"one": b"first"})
    messages = set()
    for position in range(len(data)):
        try:
            archive = opened(data[:position] + b"\xff" + data[position + 1 :])
            for member in archive.members:
                archive.data_start(member)
        except zips.BadZip as failure:
            messages.add(str(failure))
    assert messages == {
        "has no directory at its end",
        "has a damaged directory",
        "does not have one where its directory says",
        "ends before one does",
    }


def test_a_large_directory_is_refused_unread(monkeypatch):
    monkeypatch.setattr(zips, "MAX_DIRECTORY_BYTES", 1000)
    with pytest.raises(zips.DirectoryTooLarge):
        opened(zipped({str(number): b"" for number in range(100)}))
