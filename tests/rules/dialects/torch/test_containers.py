"""The zip, the legacy stream and the pickle inside them."""

import pickle
import sys
import zipfile
from pathlib import Path

import pytest

from tests.builders import safetensors_file, tensor_cache
from tests.rules.dialects.torch.builder import Raw, Saved, call, legacy_file, zip_file
from tests.support import found, lfs_pointer, lint, skipped, succeed, write

BIN, PT = "pytorch_model.bin", "model.pt"
CONFIG = {"config.json": {"model_type": "acme"}}
W = {"w": Saved((2, 3))}
each_container = pytest.mark.parametrize("save", [zip_file, legacy_file])


def faults(name, content, **options):
    write({name: content, **CONFIG})
    return [each.replace(f" {name}#", " ").strip() for each in found(name, **options)]


@each_container
def test_healthy_oddities(save):
    flat = b"\1" * 400
    saved = {
        "a.weight": Saved((4, 5), data=flat, key="flat"),
        "tied.weight": Saved((4, 5), key="flat"),
        "transposed": Saved((5, 4), key="flat", strides=(1, 5), offset=80),
        "sliced": Saved((2, 2), key="flat", strides=(50, 2)),
        "expanded": Saved((1000, 1000), key="flat", strides=(0, 0), offset=99),
        "scalar": Saved(()),
        "empty": Saved((0, 3), offset=7),
        "step": 3,
    }
    assert faults(BIN, save(saved), deep=True) == []


@each_container
def test_every_cut_is_one_finding(save):
    whole = save(W)
    for length in range(0, len(whole), 11):
        (fault,) = faults(BIN, whole[:length])
        assert fault in ("E syntax-error", "E payload-size-mismatch /end")


@each_container
def test_padding(save):
    assert faults(BIN, save(W) + bytes(9)) == ["W payload-size-mismatch /end"]


@pytest.mark.parametrize(
    ("content", "for_loader", "otherwise"),
    [
        (zip_file(W, {"version": None}), "E syntax-error", "E"),
        (zip_file(W, top=""), "E syntax-error", "E"),
        (zip_file(W, {"data.pkl": b"\x80\2h\7."}), "E syntax-error", "E"),
        (zip_file(W, {"data.pkl": b"\x80\2R."}), "E syntax-error", "E"),
        (zip_file(W, {"data.pkl": None}), "E syntax-error", None),
        (zip_file(W, {"data/0": None}), "E payload-missing /tensors/w", "E"),
        (zip_file(W, {"data/0": bytes(20)}), "E nbytes-mismatch /tensors/w", "E"),
        (zip_file(W, {"data/0": bytes(28)}), "E nbytes-mismatch /tensors/w", "E"),
        (zip_file({"w": Saved((2, 3), offset=1)}), "E view-out-of-range /tensors/w", "E"),
        (legacy_file({"w": Saved((2, 3), strides=(4, 1))}), "E view-out-of-range /tensors/w", "E"),
        (zip_file({"w": Saved((2,), offset=-1)}), "E schema-violation /tensors/w/offset", "E"),
        (legacy_file(W)[:-32] + bytes(32), "E syntax-error", "E"),
        (zip_file(W, method=zipfile.ZIP_DEFLATED), "E storage-compressed /storages", "W"),
        (zip_file({"w": Saved((2, 3), is_meta=True)}), "E weight-empty /tensors/w", "W"),
        (zip_file({**W, "a": call("argparse.Namespace")}), "E needs-full-unpickling /refused", "N"),
        (zip_file({**W, "a": Raw(b"\x8c\1a")}), "E needs-full-unpickling /refused", "N"),
        (zip_file({"state_dict": W, "epoch": 1}), "E tensor-name-wrapped /wrapper", None),
        (safetensors_file({}), "E syntax-error", None),
        (b"<!DOCTYPE html>", "E syntax-error", "W"),
        (b"", "E syntax-error", "W"),
        (b"other", "E syntax-error", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_by_who_loads_the_file(content, for_loader, otherwise):
    assert faults(BIN, content) == [for_loader]
    milder = [otherwise + for_loader[1:]] if otherwise else []
    assert faults(PT, content) == milder
    write({"model.safetensors": lfs_pointer(99)})
    assert [each for each in faults(BIN, content) if "lfs-pointer" not in each] == milder


def test_another_library_may_use_the_name():
    write({BIN: zip_file({"state_dict": W, "task": call("acme.Task")})})
    assert found(strict=True) == [f"N needs-full-unpickling {BIN}#/refused"]


def test_a_tensor_inside_an_object_is_held_to_its_storage():
    saved = [Raw(call("acme.Net").opcodes), Saved((2,), offset=1), Raw(b"b")]
    assert faults(PT, zip_file(saved), ignore=["needs-full-unpickling"]) == [
        "E view-out-of-range /unnamed/0"
    ]
    assert skipped(PT) == {PT: ["objects"]}


def test_the_crc():
    whole = zip_file(W)
    flipped = whole.replace(b"\1" * 24, b"\1" * 23 + b"\2")
    assert faults(PT, flipped) == []
    assert faults(PT, flipped, deep=True) == ["E checksum-mismatch /tensors/w"]
    renamed = whole.replace(b"\0\0\0w", b"\0\0\0v")
    assert faults(PT, renamed, deep=True) == ["E checksum-mismatch /is_pickle_intact"]
    crc = zipfile.crc32(b"\1" * 24).to_bytes(4, "little")
    assert faults(PT, flipped.replace(crc, bytes(4)), deep=True) == []


@each_container
@pytest.mark.parametrize("strides", [None, (1, 2)])
@pytest.mark.parametrize("deep", [False, True])
def test_the_values_are_scanned(save, strides, deep):
    weight = Saved((2, 2), data=b"\1" * 12 + b"\0\0\xc0\x7f", strides=strides)
    expected = ["E payload-non-finite /tensors/fc.weight"]
    assert faults(PT, save({"fc.weight": weight}), deep=deep) == expected


def test_nothing_is_imported_or_called():
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    content = zip_file({}, {"data.pkl": pickle.dumps([Touch()], 2)})
    assert faults(PT, content) == ["N needs-full-unpickling /refused"]
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("limit", "opcodes"),
    [
        ("opcodes.MAX_OPCODES", b"N" + b"q\0" * 60),
        ("opcodes.MAX_MEMO", b"N" + b"\x94" * 60),
        ("opcodes.MAX_STACK", b"(" * 60 + b"N"),
        ("listing.MAX_DEPTH", b"]" * 60 + b"a" * 59),
        ("listing.MAX_NAME", b"}U\x3c" + b"k" * 60 + b"]s"),
        ("listing.MAX_LEAVES", b"(" + b"NNR" * 60 + b"t"),
        ("reading.MAX_PICKLE_BYTES", b"U\x3c" + bytes(60)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(monkeypatch, limit, opcodes):
    content = zip_file(Raw(opcodes))
    assert "E input-too-large" not in faults(BIN, content)
    monkeypatch.setattr(f"qlint.rules.dialects.checkpoints.torch.{limit}", 50)
    assert faults(BIN, content) == ["E input-too-large"]
    assert (faults(PT, content), skipped(PT)) == ([], {PT: ["format"]})


def test_cycles_and_shared_branches_are_entered_once():
    branch = []
    branch.append(branch)
    for _ in range(50):
        branch = [branch, branch]
    assert faults(PT, zip_file({}, {"data.pkl": pickle.dumps(branch, 2)})) == []


def test_a_legacy_pickle_that_is_longer_than_the_first_read():
    assert faults(PT, legacy_file({"notes": "x" * 300_000, **W}), strict=True) == []


def test_torchscript_is_a_skipped_check():
    assert (faults(PT, zip_file(W, {"constants.pkl": b""})), skipped(PT)) == ([], {PT: ["format"]})


def test_a_training_folder():
    state = {"state": {0: {"exp_avg": Saved((2, 2), data=bytes(16))}}, "args": call("acme.Args")}
    names = ["optimizer.pt", "scheduler.pt", "rng_state_0.pth", "training_args.bin"]
    write(dict.fromkeys(names, zip_file(state)))
    assert found(strict=True, deep=True) == found(names, strict=True, deep=True) == []
    write(dict.fromkeys(names, lfs_pointer(99)))
    assert found(strict=True) == []


def test_other_files_with_these_suffixes_stay_silent():
    write({"site.pth": "import os", "weights.bin": b"PK\3\4", BIN: b"\1" * 9})
    write({"pytorch_model.xml": "<notes/>", "w.pt": zip_file(W)})
    assert ([each.path for each in lint().files], found(strict=True)) == (["w.pt"], [])


def test_a_named_file_is_known_by_its_content():
    assert faults("w.dat", zip_file(W, {"data/0": None})) == ["E payload-missing /tensors/w"]


def test_pointers():
    assert faults(BIN, lfs_pointer(99)) == ["W lfs-pointer"]
    assert faults(PT, lfs_pointer(99), strict=True) == ["N check-skipped"]


def test_a_run_without_pickles_does_not_import_their_reader():
    write({"a.json": tensor_cache(), "w.safetensors": safetensors_file({}), "a.bin": b"PK"})
    script = "import sys, qlint.cli.main as m; m.main(['.']); print(*sys.modules)"
    assert "pickletools" not in succeed(sys.executable, "-c", script).split()
