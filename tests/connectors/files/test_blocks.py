import random

import pytest

from lakehouse.connectors.files import blocks


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_blocks_that_are_kept_stay_whole_while_later_ones_are_read(
    tmp_path, monkeypatch, seed, ending
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    chance = random.Random(seed)
    text = b"\n".join(chance.randbytes(chance.randrange(80)) for _ in range(200)) + ending
    (path := tmp_path / "lines").write_bytes(b"head" + text)
    for reading in (blocks.cut(path, 4), blocks.map_ahead(lambda block: block, path, 4)):
        kept = [block.data for block in reading]
        assert b"".join(kept) == text
        assert len(kept) > 20
        assert all(data.endswith(b"\n") for data in kept[:-1])
