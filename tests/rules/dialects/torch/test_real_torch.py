"""What torch writes is clean and is read as torch reads it, and what it refuses is an error."""

import json
import zipfile

import pytest

from tests.rules.dialects.torch.builder import Saved, legacy_file, zip_file
from tests.support import found, lint, write

torch = pytest.importorskip("torch", reason="needs the torch extra")
W = {"w": Saved((2, 3))}


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
def test_what_it_writes(cli, is_zip, protocol):
    matrix = torch.randn(6, 8)
    saved = {"plain": matrix, "transposed": matrix.T, "sliced": matrix[1::2, 2:]}
    saved |= {"parameter": torch.nn.Parameter(matrix + 1), "expanded": torch.ones(1).expand(3, 3)}
    for dtype in ("bfloat16", "float16", "float64", "int64", "int8", "bool", "uint16"):
        saved[dtype] = matrix.abs().add(1).to(getattr(torch, dtype))
    saved["float8_e4m3fn"] = matrix.to(torch.float8_e4m3fn)
    torch.save(saved, "w.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert found(deep=True) == ["N needs-full-unpickling w.pt#/refused"] * (protocol == 4)
    (shown,) = json.loads(cli("--show", "--format", "json").out)["models"]
    assert {each["name"]: (each["dtype"], each["shape"]) for each in shown["tensors"]} == {
        name: (str(each.dtype).removeprefix("torch."), list(each.shape))
        for name, each in saved.items()
    }


def test_a_training_checkpoint_and_a_whole_module():
    net = torch.nn.Sequential(*(torch.nn.Linear(n + 2, n + 3) for n in range(8)))
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save({"model": net.state_dict(), "optimizer": optimizer.state_dict()}, "last.ckpt")
    torch.save(optimizer.state_dict(), "optimizer.pt")
    torch.save(net, "net.pt")
    assert found(deep=True) == ["N needs-full-unpickling net.pt#/refused"]


@pytest.mark.parametrize(
    ("content", "loads"),
    [
        (zip_file(W), True),
        (zip_file(W, aligned=True), True),
        (zip_file(W) + bytes(9), True),
        (zip_file(W, method=zipfile.ZIP_DEFLATED), True),
        (legacy_file(W), True),
        (legacy_file(W) + bytes(9), True),
        (legacy_file(W)[:-1], False),
        (legacy_file(W)[:-32] + bytes(32), False),
        (zip_file(W)[:-30], False),
        (zip_file(W, top=""), False),
        (zip_file(W, {"version": None}), False),
        (zip_file(W, {"data/0": None}), False),
        (zip_file(W, {"data/0": bytes(20)}), False),
        (zip_file({"w": Saved((2, 3), offset=1)}), False),
    ],
    ids=lambda value: str(value) if isinstance(value, bool) else "",
)
def test_an_error_is_what_it_refuses(content, loads):
    write({"w.pt": content})
    assert lint().failed != loads
    if loads:
        assert torch.load("w.pt")["w"].shape == (2, 3)
    else:
        with pytest.raises(RuntimeError):
            torch.load("w.pt")
