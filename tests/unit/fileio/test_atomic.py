from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from grl_framework.fileio.atomic import replacing

WRITERS = {
    "bytes": lambda path: path.write_bytes(b"a"),
    "image": lambda path: Image.new("RGB", (999, 999)).save(path, "BMP"),
    "array": lambda path: np.save(path, np.zeros(99_999)),
}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("kind", WRITERS)
def test_replacing_names_the_path_and_keeps_the_old_file_on_a_full_disk(tmp_path, kind):
    target = tmp_path / "result.npy"
    target.write_bytes(b"old")
    with pytest.raises(OSError) as raised, replacing(target) as temporary_path:
        temporary_path.symlink_to("/dev/full")
        WRITERS[kind](temporary_path)
    assert (raised.value.filename, bool(raised.value.strerror)) == (str(target), True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
