"""The manual's set-up for Neovim, in a real Neovim."""

import os
import re
import shutil
import sys

import pytest

from tests.builders import tensor_cache
from tests.support import ROOT, edited, succeed, write

SESSION = """
local function count_becomes(count)
  assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == count end), "timed out")
end
vim.cmd.edit("tensor-cache.json")
count_becomes(1)
local found = vim.diagnostic.get(0)[1]
vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
io.write(found.code, " ", vim.api.nvim_get_current_line():sub(found.col + 1, found.end_col))
vim.lsp.buf.code_action({ apply = true })
count_becomes(0)
vim.cmd.write()
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="nvim is not on the PATH")
def test_a_finding_is_shown_and_fixed():
    (setup,) = re.findall(
        r"```lua\n(.*?)```", (ROOT / "docs/integrations.md").read_text(), re.DOTALL
    )
    healthy = {"é😀": 1, **tensor_cache(2)}

    def saved(data):
        return str(data).replace("'", '"') + "\n"

    write({"tensor-cache.json": saved(edited(healthy, {"/records/1/records/0/nbytes": 77}))})
    write({"init.lua": setup, "session.lua": SESSION})
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = {"PATH": path, "XDG_STATE_HOME": os.path.abspath("state")}
    shown = succeed("nvim", "--headless", "-u", "init.lua", "-l", "session.lua", env=env)
    with open("tensor-cache.json", encoding="utf-8") as file:
        assert (shown, file.read()) == ("nbytes-mismatch 77", saved(healthy))
